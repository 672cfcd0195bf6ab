"""Each message once and in order, whatever lies between two boxes."""

import random
import shutil
import time

import msgspec
import pytest

from agentbox.api.mesh import AllowTool, GetSent, ListLinks, Send
from agentbox.api.system import Resume
from agentbox.errors import Forbidden
from agentbox.mesh.inbound.inbox import MailHandler
from agentbox.mesh.outbound import peer_delivery
from agentbox.mesh.protocol.sequence import numbered
from agentbox.nostr import nip59
from agentbox.nostr.event import make_rumor, sign
from agentbox.relay import limits
from tests.mesh.network import PlainRelay, SdkRelay
from tests.mesh.support import connect, enrol, peer, send, texts
from tests.relay.client import Peer
from tests.support.box import eventually
from tests.support.long import long

DAY = 86400


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(peer_delivery, "FIRST_RECEIPT_TIMEOUT", 0.2)


def state(box, sent):
    return box.call(GetSent(sent.id)).state


def queue(box, to, count):
    """Gives the last message, and the texts of all."""
    said = [f"message {number}" for number in range(count)]
    return [box.call(Send(to, text)) for text in said][-1], said


def test_a_box_behind_nat_sends_and_receives_by_dialling_out(start_wired):
    hidden, public = start_wired(nat=True), start_wired()
    connect(hidden=hidden, public=public)
    assert send(public, "hidden", "in").state == send(hidden, "public", "out").state == "admitted"
    assert (texts(hidden), texts(public)) == (["in"], ["out"])
    assert [link.state for link in peer(public, "hidden").links] == ["down"]


def test_two_boxes_behind_nat_meet_through_a_third_which_cannot_read_their_mail(start_wired):
    middle = start_wired()
    alice, bob = start_wired(nat=True), start_wired(nat=True, relays=[middle.cable.url])
    enrol(alice=alice, middle=middle)
    enrol(bob=bob, middle=middle)
    connect(alice=alice, bob=bob)
    assert send(alice, "bob", "there").state == send(bob, "alice", "back").state == "admitted"
    assert (texts(bob), texts(alice), texts(middle)) == (["there"], ["back"], [])


@pytest.mark.parametrize("auth", [False, True])
def test_two_boxes_converse_through_nostr_sdks_relay_and_keep_order(running, start_wired, auth):
    relay = running(SdkRelay(auth))
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    bob.cli("peer", "allow", "alice")
    assert "No model is attached" in send(alice, "bob/assistant", "hi", reply=True).reply.text

    bob.stop()
    last, said = queue(alice, "bob", 60)
    eventually(lambda: state(alice, last) == "accepted")
    alice.stop()
    bob.start()
    eventually(lambda: texts(bob) == ["hi", *said])
    assert alice.start().call(GetSent(last.id, wait=20)).state == "admitted"


@long
def test_stored_mail_is_paged_to_the_end_on_a_relay_with_a_cap_and_late_auth(running, start_wired):
    relay = running(PlainRelay(cap=7))
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    bob.stop()
    last, said = queue(alice, "bob", 50)
    eventually(lambda: state(alice, last) == "accepted")
    eventually(lambda: peer(alice, "bob").state == "waiting")
    alice.stop()
    relay.filters.clear()
    bob.start()
    eventually(lambda: texts(bob) == said)
    resumed = max(filter.get("since", 0) for filter in relay.filters)
    assert 2 * DAY < time.time() - resumed < 3 * DAY

    alice.start()
    relay.hang_up()
    assert send(alice, "bob", "after a new challenge").state == "admitted"


def test_mail_and_receipts_that_a_relay_accepts_and_loses_are_sent_again(running, start_wired):
    relay, luck = running(PlainRelay()), random.Random(1)
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    losses = iter(range(12))
    relay.keeps = lambda event: luck.random() > 0.3 or next(losses, None) is None
    _, said = queue(alice, "bob", 40)
    eventually(lambda: peer(alice, "bob").backlog == 0)
    assert texts(bob) == said


def test_a_message_too_large_for_the_only_relay_is_refused_and_holds_up_no_other(
    running, start_wired
):
    relay = running(PlainRelay())
    relay.verdict = lambda event: "invalid: event too large" * (len(event["content"]) > 65536)
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    large = send(alice, "bob", "x" * 60_000)
    assert large.state == "refused" and "too large" in large.reason
    assert send(alice, "bob", "small").state == "admitted"


def test_a_relay_that_limits_the_rate_only_delays_mail(running, start_wired):
    relay = running(PlainRelay())
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    relay.verdict = lambda event: "rate-limited: slow down"
    last, said = queue(alice, "bob", 3)
    assert "slow down" in eventually(lambda: peer(alice, "bob").last_error)
    assert state(alice, last) == "queued"
    relay.verdict = lambda event: ""
    eventually(lambda: texts(bob) == said)


def test_a_message_for_a_peer_that_is_down_for_three_days_arrives_when_it_returns(pair, skip_ahead):
    alice, bob = pair
    bob.stop()
    eventually(lambda: peer(alice, "bob").state == "down")
    first, brief, last = (
        alice.call(Send("bob", text, seconds=days * DAY))
        for text, days in [("first", 7), ("stale by then", 1), ("last", 7)]
    )
    skip_ahead(3 * DAY)
    alice.restart()
    assert alice.call(GetSent(brief.id, wait=20)).state == "expired"
    assert (state(alice, first), peer(alice, "bob").backlog) == ("queued", 2)

    bob.start()
    assert alice.call(GetSent(last.id, wait=20)).state == "admitted"
    assert texts(bob) == ["first", "last"]


def test_mail_that_waited_three_days_on_a_relay_is_collected(running, start_wired, skip_ahead):
    relay = running(PlainRelay())
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    bob.stop()
    last, said = queue(alice, "bob", 5)
    eventually(lambda: state(alice, last) == "accepted")
    alice.stop()
    skip_ahead(3 * DAY)
    bob.start()
    eventually(lambda: texts(bob) == said)


def test_a_link_that_goes_silent_is_shown_as_down_and_redialled(start_wired, monkeypatch):
    monkeypatch.setattr(limits, "PING_SECONDS", 0.5)
    public = start_wired()
    hidden = start_wired(nat=True, relays=[public.cable.url])
    connect(hidden=hidden, public=public)
    public.cable.is_cut = True
    public.cable.freeze()
    sent = public.call(Send("hidden", "meanwhile"))
    eventually(lambda: hidden.call(ListLinks())[0].state == "down")
    assert eventually(lambda: peer(hidden, "public").last_error)

    public.cable.mend()
    assert public.call(GetSent(sent.id, wait=20)).state == "admitted"


@pytest.mark.parametrize("restored", [0, 1])
@long
def test_mail_flows_again_after_either_box_goes_back_to_an_old_copy(pair, tmp_path, restored):
    alice, bob = pair
    box = pair[restored]
    assert send(alice, "bob", "one").state == "admitted"
    box.stop()
    shutil.copytree(box.home.path, tmp_path / "copy", symlinks=True)
    box.start()
    assert send(alice, "bob", "two").state == "admitted"
    box.stop()
    shutil.rmtree(box.home.path)
    (tmp_path / "copy").rename(box.home.path)
    box.home.hold.touch()
    box.start()
    sent = alice.call(Send("bob", "three"))
    eventually(lambda: "on hold" in (peer(alice, "bob").last_error or ""))
    assert state(alice, sent) == "queued"
    box.call(Resume())
    assert alice.call(GetSent(sent.id, wait=20)).state == "admitted"
    assert (said := texts(bob))[0] == "one" and said.count("three") == 1


def test_a_restored_box_does_not_run_again_a_tool_call_that_a_relay_still_holds(
    running, start_wired, tmp_path, skip_ahead
):
    relay = running(PlainRelay())
    alice, bob = (start_wired(nat=True, relays=[relay.url]) for _ in range(2))
    connect(alice=alice, bob=bob)
    bob.call(AllowTool("assistant", "memory_store", alice.operator.pubkey))
    bob.stop()
    shutil.copytree(bob.home.path, tmp_path / "copy", symlinks=True)
    call = {"tool": "memory_store", "args": {"key": "tide", "value": "noon"}}
    bob.start()
    assert send(alice, "bob/assistant", call, kind="tool_invoke", reply=True).reply
    bob.stop()
    shutil.rmtree(bob.home.path)
    (tmp_path / "copy").rename(bob.home.path)
    bob.home.hold.touch()
    skip_ahead(10)
    bob.start().call(Resume())
    eventually(lambda: "may have acted" in texts(alice)[-1])


def test_any_order_and_any_repeats_of_a_stream_come_out_once_and_in_order(start_box):
    box, bob, luck = start_box(), start_box(), random.Random(7)
    enrol(alice=box, bob=bob)
    link, to, expected = Peer(box.relay, bob.operator), box.operator.pubkey, []
    for stream, length in enumerate([1, 2, 3, 5, 8, 13, 300]):
        said = [f"{stream}.{number}" for number in range(1, length + 1)]
        drafts = [make_rumor(bob.operator.pubkey, 14, text, [["p", to]]) for text in said]
        rumors = [numbered(draft, f"{stream:x}", at) for at, draft in enumerate(drafts, 1)]
        rumors += luck.choices(rumors, k=length // 2 + 1)
        luck.shuffle(rumors)
        link.publish(*(msgspec.to_builtins(nip59.wrap(r, bob.operator, to)) for r in rumors))
        assert texts(box) == (expected := expected + said)


class Recorder(MailHandler):
    def __init__(self, core):
        super().__init__(core)
        self.got = []

    def admit(self, mail):
        if mail.record.content == "unwanted":
            raise Forbidden("not that one")

    async def handle(self, mail):
        return lambda tx: tx.after_commit(lambda: self.got.append((mail.sender, mail.record)))


@pytest.mark.parametrize("to_self", [False, True])
def test_signed_records_go_whole_and_only_if_their_transaction_commits(pair, to_self):
    alice, bob = pair
    target, author = alice if to_self else bob, alice.agent()
    del target.parts.mesh.inbox.handlers["record"]
    recorder = target.parts.mesh.inbox.handlers["record"] = Recorder(target.parts.core)
    records = [sign(bob.operator, 8640, text) for text in ("lost", "one", "unwanted", "two")]

    async def write(records, fail=False):
        def job(tx):
            mailer, to = alice.parts.mesh.mailer, target.operator.pubkey
            ids = [mailer.send_record(tx, author.pubkey, to, record) for record in records]
            assert not fail
            return ids

        return await alice.parts.core.db.write(job)

    with pytest.raises(AssertionError):
        alice.inside(write(records[:1], fail=True))
    forged = msgspec.structs.replace(records[1], content="forged")
    ids = alice.inside(write([forged, *records[1:]]))
    verdicts = [alice.call(GetSent(id, wait=20)) for id in ids]
    assert [sent.state for sent in verdicts] == ["refused", "admitted", "refused", "admitted"]
    assert verdicts[2].reason == "not that one"
    eventually(lambda: recorder.got == [(author.pubkey, record) for record in records[1::2]])
