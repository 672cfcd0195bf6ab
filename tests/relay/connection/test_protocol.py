"""NIP-01, 09, 11, 40, 45, 50, 62 and 70, on the wire."""

import json
import time

import pytest

from agentbox.api.access import RemoveMember
from agentbox.nostr.keys import SecretKey
from tests.relay.client import Refused, make, wrap_for

NOTES = {"kinds": [1]}


def test_an_event_comes_back_as_it_was_signed(alice, peer):
    texts = ["", 'quote " \\ \n\r\t\b\f \x00\x1f\x7f', "\u2028 é 🌊", "x" * 70_000]
    notes = [make(alice, 1, text, [["t", text[:99]]], at=100 - n) for n, text in enumerate(texts)]
    peer.subscribe('"live" é', NOTES)

    peer.publish(*notes)

    assert peer.live('"live" é') == peer.query(NOTES) == notes


def test_a_repeat_is_acknowledged_but_not_delivered_again(alice, peer):
    peer.publish(note := make(alice))
    peer.subscribe("live", NOTES)

    accepted, reason = peer.offer(note)

    assert accepted and reason.startswith("duplicate:")
    assert peer.live("live") == []


@pytest.mark.parametrize(
    "change",
    [
        {"content": "changed"},
        {"sig": "1" * 128},
        {"sig": "zz"},
        {"pubkey": "f" * 64},
        {"kind": 70000},
        {"created_at": -1},
        {"created_at": 1.5},
        {"tags": [[1]]},
        {"content": None},
        {"content": "\ud800"},
    ],
    ids=ascii,
)
def test_a_forged_or_malformed_event_gets_ok_false(alice, peer, change):
    accepted, reason = peer.offer(make(alice) | change)

    assert not accepted and reason.startswith("invalid:")
    assert peer.query(NOTES) == []


@pytest.mark.parametrize(
    "text",
    ["", "hello", "{}", "[]", '["HI"]', '["EVENT"]', '["REQ"]', '["REQ",1,{}]', "[" * 9999],
    ids=lambda text: text[:12],
)
def test_nonsense_gets_a_notice_and_the_connection_lives_on(peer, text):
    peer.socket.send(text)

    verb, reason = peer.receive()

    assert verb == "NOTICE" and reason.startswith("invalid:")
    assert peer.query(NOTES) == []


@pytest.mark.parametrize(
    ("name", "filters"), [("", [{}]), ("x" * 65, [{}]), ("a", []), ("a", [[]]), ("a", [{"x": 1}])]
)
def test_a_bad_req_is_closed(peer, name, filters):
    with pytest.raises(Refused, match=r"^invalid:"):
        peer.subscribe(name, *filters)


def test_times_beyond_any_calendar_are_compared_correctly(alice, peer):
    peer.publish(note := make(alice, at=0))

    assert peer.query(NOTES | {"since": -(10**30), "until": 10**30, "limit": 10**30}) == [note]
    assert peer.query(NOTES | {"until": -1}) == peer.query(NOTES | {"since": 10**30}) == []


def test_a_req_replaces_the_one_of_its_name_and_close_ends_it(alice, peer):
    peer.subscribe("a", NOTES)
    peer.subscribe("a", {"kinds": [7]})
    peer.subscribe("b", NOTES)
    peer.send("CLOSE", "b")

    peer.publish(make(alice, 1), like := make(alice, 7))

    assert (peer.live("a"), peer.live("b")) == ([like], [])


def test_a_req_sees_what_its_connection_has_just_sent(alice, peer):
    peer.send("EVENT", note := make(alice))

    assert peer.query({"ids": [note["id"]]}) == [note]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", [0, 3, 10002, 30023])
def test_replaceable_events_with_one_timestamp_keep_the_lowest_id(alice, peer, kind, order):
    versions = sorted((make(alice, kind, at=1000) for _ in range(2)), key=lambda e: e["id"])

    peer.offer_all(versions[::order])

    assert peer.query({"kinds": [kind], "authors": [alice.pubkey]}) == versions[:1]


def test_wraps_may_be_dated_two_days_either_way_but_nothing_far_ahead(alice, peer):
    now = int(time.time())

    peer.publish(wrap_for(alice.pubkey, now - 172_800), wrap_for(alice.pubkey, now + 172_800))

    for early in wrap_for(alice.pubkey, now + 259_200), make(alice, at=now + 3600):
        assert peer.offer(early)[1].startswith("invalid: created_at is in the future")


def test_only_its_author_deletes_an_event_and_it_stays_deleted_after_a_restart(box, alice, connect):
    peer, bob = connect(box, alice), SecretKey.generate()
    peer.publish(mine := make(alice), his := make(bob))

    peer.publish(make(alice, 5, tags=[["e", mine["id"]], ["e", his["id"]], ["e", "junk"]]))
    peer = connect(box.restart(), alice)

    assert peer.offer(mine)[1].startswith("blocked:")
    assert peer.query(NOTES) == [his]


def test_an_expired_event_is_neither_taken_nor_served(alice, peer, skip_ahead):
    tags = [["expiration", str(int(time.time()) + 60)]]
    peer.publish(brief := make(alice, tags=tags), lasting := make(alice, tags=[["expiration", ""]]))

    skip_ahead(61)

    assert peer.query(NOTES) == peer.query({"search": "note", **NOTES}) == [lasting]
    assert (peer.query({"ids": [brief["id"]]}), peer.count(NOTES)) == ([], 1)
    assert peer.offer(make(alice, tags=tags)) == (False, "invalid: the event has expired")


def test_a_search_is_complete_at_once_and_puts_the_best_first(alice, peer):
    best = make(alice, 1, "Tide tide TIDE", at=1)
    peer.publish(best, *(make(alice, 1, f"the tide and other words {n}") for n in range(300)))

    assert peer.query({"search": "tide", "limit": 1}) == [best]
    assert peer.count({"search": "TÍDE"}) == 301
    assert peer.query({"search": '" OR * NEAR('}) == peer.query({"search": "?"}) == []


def test_a_former_member_can_vanish_without_auth(box, alice, peer, connect):
    bob = box.member()
    peer.publish(note := make(bob), wrap := wrap_for(bob.pubkey), kept := make(alice))
    box.call(RemoveMember(bob.pubkey))
    outsider = connect(box)

    assert not outsider.offer(make(bob, 62, tags=[["relay", "wss://other.example"]]))[0]
    assert not outsider.offer(make(SecretKey.generate(), 62, tags=[["relay", "ALL_RELAYS"]]))[0]
    outsider.publish(make(bob, 62, tags=[["relay", box.relay]]))

    assert peer.query(NOTES) == [kept]
    assert wrap["id"] not in box.cli("relay", "export")
    assert [peer.offer(event)[0] for event in (note, wrap)] == [False, False]


def test_a_request_to_vanish_from_another_relay_deletes_nothing(alice, peer):
    peer.publish(note := make(alice), make(alice, 62, tags=[["relay", "wss://other.example"]]))

    assert peer.query(NOTES) == [note]


def test_a_protected_event_is_taken_only_from_its_author(box, alice, peer, connect):
    secret, bob = make(alice, tags=[["-"]]), connect(box, box.member())

    assert bob.offer(secret)[1].startswith("restricted:")
    assert bob.offer(make(alice, 6, json.dumps(secret)))[1].startswith("blocked:")
    peer.publish(secret)


def test_the_information_document_is_public_and_states_the_limits(box):
    reply = box.http("GET", "/", headers={"Accept": "application/nostr+json"})

    assert reply.headers["Content-Type"] == "application/nostr+json"
    assert reply.headers["Access-Control-Allow-Origin"] == "*"
    assert reply.json()["supported_nips"] == [1, 9, 11, 17, 40, 42, 45, 50, 59, 62, 70, 77, 86]
    assert reply.json()["limitation"]["auth_required"] is True
    assert "POST" in box.http("OPTIONS", "/").headers["Access-Control-Allow-Methods"]
    assert box.relay in box.http("GET", "/").text
