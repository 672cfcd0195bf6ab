"""Sound input with a part spoilt: each parser gives a result or one of our errors."""

import gzip
import io
import json
import tarfile
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api import work_records as said
from agentbox.api.mesh import GetCard
from agentbox.backup import restoring, saving
from agentbox.errors import AgentboxError
from agentbox.home import Home
from agentbox.identity.did import did, parse_key
from agentbox.identity.urn import Urn
from agentbox.mesh.protocol import card, message, sequence
from agentbox.nostr import negentropy, nip19, nip47, nip98
from agentbox.nostr.event import Event, make_rumor, sign
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip26 import Delegation
from agentbox.payments import seller_receipt
from agentbox.payments.buying import challenge
from agentbox.work.model import records
from agentbox.work.operations import audit_packet
from tests.fuzz.support import examples, spliced, spoilt, spoilt_tags
from tests.support.long import long
from tests.work.scenes import Scene

KEY, NOW = SecretKey(bytes([7]) * 32), 2_000_000_000
DELEGATION = Delegation.issue(KEY, KEY.pubkey, [14], 1, NOW + 1)


def as_json(value):
    return json.dumps(value).encode()


def as_text(data):
    """As aiohttp reads a header and Python an argument."""
    return data.decode(errors="surrogateescape")


def answers(parse, *arguments):
    """The result, or `None` for a refusal. Either must be fit to send."""
    try:
        return parse(*arguments)
    except AgentboxError as error:
        assert msgspec.json.encode(str(error))
        return None


NAMES = [f"urn:agentbox:bead:{KEY.pubkey}:sha256-12-{'a' * 12}", did(KEY.pubkey)]
NAMES += [nip19.npub(KEY.pubkey), nip19.nprofile(KEY.pubkey, ["ws://a"])]
NAMES += [f"nostr+walletconnect://{KEY.pubkey}?relay=wss://a:1&secret={KEY.secret.hex()}"]


@examples(150)
@given(spliced(*map(str.encode, NAMES), pieces=[b":", b"/", b"[", b"%ff", b"1"]))
def test_any_name_key_or_connection_string_is_read_or_refused(data):
    for parse in (Urn.parse, parse_key, nip47.parse_connection):
        answers(parse, as_text(data))


SIGNED = msgspec.to_builtins(sign(KEY, 27235, "", [["u", "http://a/"], ["method", "GET"]], NOW))


@examples(100)
@given(spoilt(SIGNED))
@long
def test_a_changed_authorisation_event_is_refused(fields):
    event = answers(nip98.check, b64encode(as_json(fields)).decode(), "GET", ["http://a/"], NOW)
    assert event is None or msgspec.to_builtins(event) == SIGNED
    assert (
        seller_receipt.from_header(b64encode(as_json(fields)).decode(), KEY.pubkey, "", "") is None
    )


ENVELOPE = {"v": 1, "to": did(KEY.pubkey), "from": did(KEY.pubkey), "kind": "chat", "ttl": NOW}
ENVELOPE |= {"body": {"text": "a", "more": 1}, "via": [did("ab" * 32)], "hint": {"a": 1}}
ENVELOPE |= {"delegation": msgspec.to_builtins(DELEGATION)}
REPORT = {"admitted": ["a"], "refused": {"a": "b"}, "floors": [["a", "b", "c", 1]], "card": {}}
TAGS = [["hops", "1"], ["seq", "ab", "1"], DELEGATION.tag()]


@examples(200)
@given(spoilt(ENVELOPE, REPORT, SIGNED), st.sampled_from([14, 14, 8631]), spoilt_tags(TAGS))
def test_any_mail_is_refused_or_can_be_stored_and_read_back(content, kind, tags):
    rumor = make_rumor(KEY.pubkey, kind, json.dumps(content), tags, NOW)
    sequence.position_of(rumor, KEY.pubkey)
    answers(sequence.read_report, rumor)
    if read := answers(message.read, rumor, KEY.pubkey, NOW):
        assert msgspec.json.decode(msgspec.json.encode(read[0]), type=message.Mail) == read[0]


@pytest.fixture(scope="module")
def own_card(target):
    return target.call(GetCard())


@examples(100)
@given(data=st.data())
def test_any_card_that_its_operator_signs_is_read_or_refused(target, own_card, data):
    content = json.dumps(data.draw(spoilt(json.loads(own_card["content"]))))
    signed = sign(target.operator, own_card["kind"], content, own_card["tags"])
    answers(card.read, "bob", msgspec.to_builtins(signed))


HELD = negentropy.Records((n, bytes([n]) * 32) for n in range(200, 0, -1))
OPENING = negentropy.initiate(
    negentropy.Records((n * 3, bytes([n * 3]) * 32) for n in range(60, 0, -1))
)


@examples(150)
@given(spliced(OPENING, negentropy.respond(HELD, OPENING), pieces=[b"\xff" * 9 + b"\x7f", b"\0"]))
def test_any_negentropy_message_is_answered_within_the_limit_or_refused(message):
    assert len(answers(negentropy.respond, HELD, message) or b"") <= negentropy.MESSAGE_BYTES
    answers(negentropy.advance, HELD, message)


LEDGER = {"scheme": "agentbox-ledger", "amount": 5, "currency": "sats", "pay_to": "a", "sales": "/"}
X402 = {"scheme": "exact", "network": "base", "asset": "a", "maxAmountRequired": "1"}
CHALLENGES = [
    {"accepts": [LEDGER], "cost_sats": 5, "deposit_endpoint": "/"},
    {"unit": "sat", "cost": 5, "deposit": "/"},
    {"x402Version": 1, "accepts": [X402]},
    {"x402Version": 2, "accepts": [X402]},
]


@examples(200)
@given(spoilt(*CHALLENGES), spliced(b'L402 token="a", invoice="lnbc1"'), st.booleans())
def test_any_challenge_is_classified_and_a_price_is_a_positive_whole_number(body, l402, in_header):
    headers = {"X-Pay-Currency": "sats", "WWW-Authenticate": as_text(l402)}
    headers |= {"Payment-Required": b64encode(as_json(body)).decode()} if in_header else {}
    match challenge.classify(402, headers, b"" if in_header else as_json(body)).offer:
        case challenge.LedgerOffer(amount=amount):
            assert type(amount) is int and 0 < amount <= challenge.MAX_SATS
        case challenge.X402Offer() as offer:
            assert len(offer.price.encode()) < 1000
        case challenge.L402Offer() as offer:
            assert msgspec.json.encode(offer.macaroon)


SCENE = Scene()
SCENE.decide("accept", result := SCENE.complete(SCENE.assign()), SCENE.check(result))
TRACE = SCENE.sign(
    "stranger",
    said.PublishedTrace(
        subject="task",
        heads=(SCENE.records[-1].id,),
        tasks={
            SCENE.task.id: said.Facts(
                status="accepted", completed=True, verified=True, accepted=True, paid=False
            )
        },
        with_artifacts=False,
    ),
)
PACKET = audit_packet.header_line(TRACE.id) + b"".join(map(audit_packet.record_line, SCENE.records))


@examples(60)
@given(spliced(PACKET, pieces=[b"\n", b'"', b"{}", b"[" * 2000]))
def test_a_changed_packet_is_refused_or_says_the_same(data):
    sound = audit_packet.audit(io.BytesIO(PACKET))
    audited = answers(audit_packet.audit, io.BytesIO(data))
    assert audited is None or audited.records.keys() == sound.records.keys()


@examples(200)
@given(st.sampled_from([record.event for record in SCENE.records]), st.data())
def test_any_signed_work_record_is_read_or_refused(event: Event, data):
    content = json.dumps(data.draw(spoilt(json.loads(event.content))))
    answers(records.verify, sign(KEY, event.kind, content, event.tags, event.created_at))


@pytest.fixture(scope="module")
def backup(target, tmp_path_factory):
    saving.save(target.home, file := tmp_path_factory.mktemp("backup") / "b", None, lambda _: None)
    return file


def members(backup):
    with tarfile.open(backup) as opened:
        return [(m, opened.extractfile(m).read() if m.isfile() else b"") for m in opened]


ENTRY_NAMES = ["keys", "keys/a/b", "workspaces/a", "workspaces/a/b", "../a", "/a", "secrets/\udcff"]
ENTRY_NAMES += ["agentbox.toml/a", "blobs/" + "n" * 300, "workspaces/" + "a/" * 3000, "blobs"]
ENTRY_TYPES = [tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE]
LINKS = ["", "..", "a\0b", "n" * 5000]
extra_entries = st.tuples(*map(st.sampled_from, (ENTRY_NAMES, ENTRY_TYPES, LINKS)))


@examples(12)
@given(extras=st.lists(extra_entries, max_size=2), data=st.data())
def test_any_backup_is_restored_or_refused_and_nothing_lands_elsewhere(backup, extras, data):
    archive = members(backup)
    spoil = None if extras else data.draw(st.sampled_from([m for m, body in archive if body]))
    with tarfile.open(fileobj=(raw := io.BytesIO()), mode="w") as made:
        for member, body in archive:
            body = data.draw(spliced(body)) if member is spoil else body
            (entry := tarfile.TarInfo(member.name)).type, entry.size = member.type, len(body)
            made.addfile(entry, io.BytesIO(body))
        for name, kind, link in extras:
            (entry := tarfile.TarInfo(name)).type, entry.linkname = kind, link
            made.addfile(entry)
    with TemporaryDirectory() as folder:
        (file := Path(folder, "backup")).write_bytes(gzip.compress(raw.getvalue(), 1))
        home = Home(Path(folder, "home"))
        try:
            restoring.restore(file, home, str, lambda _: None)
        except AgentboxError:
            assert home.is_new()
        assert {path.name for path in Path(folder).iterdir()} == {"backup", "home"}
