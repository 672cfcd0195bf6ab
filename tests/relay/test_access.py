"""Who may read and write what (NIP-17, 42 and 59, and ACSP)."""

import time

import pytest

from agentbox.api.access import AddMember, RemoveMember, UnpairDevice
from agentbox.api.relay import ListRefusals, ManageRelay, QueryEvents
from agentbox.nostr import negentropy
from agentbox.nostr.keys import SecretKey
from tests.relay.client import Refused, make, wrap_for

NOTES = {"kinds": [1]}


def synced_ids(peer, filter):
    nothing = negentropy.Records([])
    peer.send("NEG-OPEN", "sync", filter, negentropy.initiate(nothing).hex())
    verb, _, reply = peer.about("sync")
    if verb == "NEG-ERR":
        raise Refused(reply)
    return [id.hex() for id in negentropy.advance(nothing, bytes.fromhex(reply)).need]


def test_a_request_before_auth_is_refused_and_its_retry_succeeds(box, alice, connect):
    peer, note = connect(box), make(alice)

    assert peer.offer(note)[1].startswith("auth-required:")
    for ask in peer.query, peer.count, lambda filter: synced_ids(peer, filter):
        with pytest.raises(Refused, match=r"^auth-required:"):
            ask(NOTES)
    peer.authenticate(alice)

    peer.publish(note)
    assert peer.query(NOTES) == [note]


def test_a_stranger_is_told_why_and_the_operator_sees_whom(box, connect):
    stranger = SecretKey.generate()
    peer = connect(box, stranger)

    accepted, reason = peer.offer(make(stranger))
    with pytest.raises(Refused, match=r"^restricted:.*not a member"):
        peer.query(NOTES)

    assert not accepted and reason.startswith("restricted:") and "member add" in reason
    assert [(r.key, r.reason, r.times) for r in box.call(ListRefusals())] == [
        (stranger.pubkey, reason, 2)
    ]
    assert stranger.pubkey in box.cli("relay", "refusals")
    box.call(AddMember(stranger.pubkey))
    peer.publish(make(stranger))


@pytest.mark.parametrize(
    "fault",
    [
        {"url": "wss://other.example"},
        {"kind": 1},
        {"at": 1000},
        {"tags": [["relay", "ws://127.0.0.1"], ["challenge", "another connection's"]]},
    ],
)
def test_a_wrong_auth_event_proves_nothing(box, alice, connect, fault):
    peer = connect(box)

    assert peer.authenticate(alice, **fault)[1].startswith("invalid:")
    assert peer.offer(make(alice))[1].startswith("auth-required:")


def test_auth_cannot_be_forged_replayed_or_published(box, alice, peer, connect):
    first, second = connect(box), connect(box)
    proof = make(alice, 22242, tags=[["relay", box.relay], ["challenge", first.challenge]])

    first.send("AUTH", proof | {"sig": "1" * 128})
    second.send("AUTH", proof)

    assert first.receive()[2] is second.receive()[2] is peer.offer(proof)[0] is False


def test_auth_works_under_every_public_url(start_box, connect):
    urls = '["https://box.example.org", "https://other.example:8443/nostr/"]'
    box = start_box(f"[server]\npublic_urls = {urls}")
    alice = box.member()

    def accepted(url):
        return connect(box).authenticate(alice, url)[0]

    assert accepted("wss://box.example.org") and accepted("wss://Box.Example.org:443/")
    assert accepted("wss://other.example:8443/nostr") and accepted(box.relay)
    assert not accepted("wss://other.example:8443/") and not accepted("wss://box.example.org.evil")


def test_each_key_that_a_connection_proves_counts(box, alice, connect):
    peer = connect(box, alice, bob := box.member())

    peer.publish(wrap_for(alice.pubkey), wrap_for(bob.pubkey), wrap_for(box.operator.pubkey))

    assert peer.count({"kinds": [1059]}) == 2


@pytest.mark.parametrize("read", ["members", "anyone"])
def test_one_read_rule_covers_every_way_of_reading(start_box, connect, read):
    box = start_box(f'[relay]\nread = "{read}"')
    keys = {"author": box.agent(), "addressee": box.member(), "bystander": box.member()}
    keys |= {"operator": box.operator, "device": box.device()}
    peers = {name: connect(box, key) for name, key in keys.items()}
    tags = [["p", keys["addressee"].pubkey], ["d", "x"], ["t", "agent-mandate"]]
    parties = set(keys) - {"bystander"}
    audiences = {1: set(keys), 1059: {"addressee"}} | dict.fromkeys(
        [4, 30078, 30840, 31401], parties
    )
    everything = {"#t": ["agent-mandate"]}
    for peer in peers.values():
        peer.subscribe("live", everything)

    events = [make(keys["author"], kind, "word", tags) for kind in audiences]
    peers["author"].publish(*events)

    for name, peer in peers.items():
        readable = [event for event in events if name in audiences[event["kind"]]]
        ids = {event["id"] for event in readable}
        assert peer.live("live") == readable
        for filter in everything, {"ids": [e["id"] for e in events]}, {"#p": [tags[0][1]]}:
            assert {event["id"] for event in peer.query(filter)} == ids
            assert set(synced_ids(peer, filter)) == ids
            assert peer.count(filter) == len(ids)
            assert box.call(QueryEvents(filter), keys[name]).lines.count("\n") == len(ids)
        plaintext = {event["id"] for event in readable if event["kind"] not in (4, 1059)}
        assert {event["id"] for event in peer.query({"search": "word"})} == plaintext


def test_an_ephemeral_wrap_reaches_its_recipient_alone_and_is_not_stored(box, alice, peer, connect):
    bystander = connect(box, box.member())
    for reader in peer, bystander:
        reader.subscribe("live", {"kinds": [21059]})

    bystander.publish(wrap := make(SecretKey.generate(), 21059, tags=[["p", alice.pubkey]]))

    assert (peer.live("live"), bystander.live("live")) == ([wrap], [])
    assert peer.query({"kinds": [21059]}) == []


def test_only_the_agents_cards_are_public(box, alice, peer, connect):
    agent, anyone = box.agent().pubkey, connect(box)
    peer.publish(make(alice, 0), make(box.agent(), 1))

    cards = anyone.query({"authors": [agent], "kinds": [0, 10002, 10050]})
    with pytest.raises(Refused, match=r"^auth-required:") as partly:
        anyone.query({})

    assert sorted(card["kind"] for card in cards) == [0, 10002, 10050]
    assert partly.value.events == cards


def test_a_relay_open_for_reading_still_guards_writes_and_mail(start_box, connect):
    box, stranger = start_box('[relay]\nread = "anyone"'), SecretKey.generate()
    connect(box, box.operator).publish(note := make(stranger), wrap := wrap_for(stranger.pubkey))
    peer = connect(box)

    assert peer.query({"ids": [note["id"], wrap["id"]]}) == [note]
    with pytest.raises(Refused, match=r"^auth-required:"):
        peer.query({"kinds": [1059]})
    peer.authenticate(stranger)
    assert peer.query({"kinds": [1059]}) == [wrap]
    assert peer.offer(make(stranger))[1].startswith("restricted:")


def test_a_relay_open_for_writing_still_guards_reads(start_box, connect):
    box, stranger = start_box('[relay]\nwrite = "anyone"'), SecretKey.generate()
    peer = connect(box)

    peer.publish(make(stranger))

    assert peer.offer(make(stranger, tags=[["-"]]))[1].startswith("auth-required:")
    with pytest.raises(Refused, match=r"^auth-required:"):
        peer.query(NOTES)


@pytest.mark.parametrize(
    ("join", "end", "cause"),
    [
        ("member", RemoveMember, "membership was revoked"),
        ("device", UnpairDevice, "delegation was revoked"),
        ("member", lambda key: ManageRelay("banpubkey", [key]), "is banned"),
    ],
)
def test_losing_a_grant_cuts_open_connections_and_says_why(box, peer, connect, join, end, cause):
    key = getattr(box, join)()
    leaver = connect(box, key)
    leaver.subscribe("live", NOTES)

    box.call(end(key.pubkey))
    peer.publish(make(box.operator))

    closed, notice = leaver.last_words()
    assert closed[:2] == ["CLOSED", "live"] and notice == ["NOTICE", closed[2]]
    assert closed[2].startswith("restricted:") and cause in closed[2]


def test_nothing_reaches_a_device_once_its_pairing_has_expired(box, peer, connect, skip_ahead):
    phone = connect(box, key := box.device(seconds=60))
    phone.subscribe("live", NOTES)

    skip_ahead(61)
    peer.publish(make(box.operator))

    assert [message[0] for message in phone.last_words()] == ["CLOSED", "NOTICE"]
    assert "delegation expired" in connect(box, key).offer(make(key))[1]


def test_an_unpaired_member_loses_sight_of_private_kinds(box, connect):
    box.call(AddMember((key := box.device()).pubkey))
    phone = connect(box, key)
    assert phone.subscribe("live", {"kinds": [31400]})

    box.call(UnpairDevice(key.pubkey))

    assert "delegation was revoked" in phone.last_words()[-1][1]
    assert connect(box, key).query({"kinds": [31400]}) == []


def test_only_agents_publish_panels_and_only_admins_answer(box, alice, peer):
    case = [["d", "case"]]

    for kind in 31400, 31401, 31402, 31404, 31405:
        asking = make(alice, kind, "{}", [*case, ["p", box.agent().pubkey]])
        assert peer.offer(asking) == (False, "blocked: pubkey not in agent registry")
    for key in alice, box.agent():
        refusal = peer.offer(make(key, 31403, "{}", case))
        assert refusal == (False, "blocked: admin-only governance action response")
    assert peer.offer(make(box.agent(), 31401, "{}"))[1].startswith("invalid:")
    peer.publish(make(box.agent(), 31401, "{}", case))


def test_a_wallet_link_uses_the_wallet_kinds_and_nothing_else(start_box, connect):
    service, client, stranger = (SecretKey.generate() for _ in range(3))
    box = start_box(f'[relay]\nwallet_keys = ["{service.pubkey}", "{client.pubkey.upper()}"]')
    wallet, app = connect(box), connect(box)
    wallet.subscribe(
        "requests", {"kinds": [23194], "#p": [service.pubkey], "since": int(time.time())}
    )

    wallet.publish(info := make(service, 13194))
    app.publish(request := make(client, 23194, tags=[["p", service.pubkey]]))

    assert wallet.live("requests") == [request]
    assert app.query({"kinds": [13194], "authors": [service.pubkey]}) == [info]
    assert not app.offer(make(client, 1))[0] and not app.offer(make(stranger, 23194))[0]
    assert (box.call(ListRefusals())[0].key, box.call(ListRefusals())[0].kind) == (
        stranger.pubkey,
        23194,
    )
    for filter in {"kinds": [23194]}, {"authors": [client.pubkey]}:
        with pytest.raises(Refused):
            app.query(filter)
