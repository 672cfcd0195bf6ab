"""Chosen kinds, between relays."""

import json
import time

import pytest

from agentbox.api.mesh import ListLinks, Replicate
from agentbox.api.relay import ImportEvents
from agentbox.errors import Invalid, NotFound
from agentbox.relay import limits
from tests.mesh.network import PlainRelay, SdkRelay
from tests.mesh.support import connect, peer, send
from tests.relay.client import Peer, make
from tests.support.box import eventually
from tests.support.long import long


def ids(relay, key, **filter):
    link = Peer(relay, key)
    try:
        return {event["id"] for event in link.query(filter)}
    finally:
        link.socket.close()


def held(box, *kinds):
    return ids(box.relay, box.operator, kinds=kinds)


def load(box, events):
    assert box.call(ImportEvents("\n".join(map(json.dumps, events)))).stored == len(events)
    return {event["id"] for event in events}


def replicate(kinds, **boxes):
    connect(**boxes)
    for name, box in boxes.items():
        for alias in boxes.keys() - {name}:
            box.call(Replicate(alias, kinds))


def test_chosen_kinds_catch_up_and_then_flow_live_both_ways_over_one_link(start_wired):
    public, hidden = start_wired(), start_wired(nat=True)
    notes = load(public, [make(public.operator)]) | load(hidden, [make(hidden.operator)])
    load(public, [make(public.operator, 7)])
    replicate([1], public=public, hidden=hidden)
    eventually(lambda: held(public, 1) == held(hidden, 1) == notes)

    notes |= load(public, [make(public.operator)]) | load(hidden, [make(hidden.operator)])
    eventually(lambda: held(public, 1) == held(hidden, 1) == notes)
    assert held(hidden, 7) == set()

    public.cli("peer", "replicate", "hidden", "none")
    load(public, [make(public.operator)])
    eventually(lambda: "peer replicate" in (peer(hidden, "public").last_error or ""))
    assert send(hidden, "public", "mail goes on").state == "admitted"
    assert held(hidden, 1) == notes


def test_an_event_goes_round_a_ring_and_stops(start_wired):
    a, b, c = ring = [start_wired() for _ in range(3)]
    replicate([1], a=a, b=b)
    replicate([1], b=b, c=c)
    replicate([1], c=c, a=a)
    notes = load(a, [make(a.operator, content="x" * 100_000)])
    eventually(lambda: all(held(box, 1) == notes for box in ring))
    later = load(c, [make(c.operator)])
    eventually(lambda: all(held(box, 1) == notes | later for box in ring))

    def is_quiet():
        before = sum(box.cable.bytes for box in ring)
        time.sleep(0.3)
        return sum(box.cable.bytes for box in ring) == before

    eventually(is_quiet)
    # Each of the six links can carry it at most once each way, and again in a catch-up.
    assert sum(box.cable.bytes for box in ring) < 25 * 100_000


def test_private_and_protected_events_go_to_no_peer_but_their_addressee(start_wired):
    alice, bob = start_wired(), start_wired()
    key, to_bob = alice.operator, [["p", bob.operator.pubkey]]

    def events():
        secret = [
            make(key, 4, tags=[["p", alice.agent().pubkey]]),
            make(key, 30840, tags=[["d", str(time.time())]]),
            make(key, 30078, tags=[["d", str(time.time())], ["t", "agent-mandate"]]),
            make(key, tags=[["-"]]),
        ]
        load(alice, secret)
        return load(alice, [make(key, 4, tags=to_bob), make(key)])

    shared = events()
    replicate(kinds := [1, 4, 30078, 30840], alice=alice, bob=bob)
    eventually(lambda: held(bob, 1, 4) == shared)
    shared |= events()
    eventually(lambda: held(bob, 1, 4) == shared)
    assert ids(bob.relay, bob.operator, kinds=kinds, authors=[key.pubkey]) == shared
    with pytest.raises(Invalid, match="1059"):
        alice.call(Replicate("bob", [1059]))


@long
def test_catching_up_moves_little_more_than_what_is_missing(start_wired):
    public, hidden = start_wired(), start_wired(nat=True)
    now = int(time.time())
    events = [make(public.operator, content=f"{n:400}", at=now - n) for n in range(5000)]
    load(public, events)
    load(hidden, [event for n, event in enumerate(events) if n % 1000])
    connect(public=public, hidden=hidden)
    public.call(Replicate("hidden", [1]))
    public.cable.bytes = 0
    hidden.call(Replicate("public", [1]))
    lacking = [event["id"] for event in events[::1000]]
    eventually(lambda: len(ids(hidden.relay, hidden.operator, ids=lacking)) == 5)
    assert public.cable.bytes < 0.02 * len(json.dumps(events))


def test_events_fetched_from_a_peer_count_against_its_rate_and_none_is_lost(
    start_wired, monkeypatch, caplog
):
    monkeypatch.setattr(limits, "PEER_BURST_BYTES", 200_000)
    monkeypatch.setattr(limits, "PEER_BYTES_PER_SECOND", 200_000)
    public, hidden = start_wired(), start_wired(nat=True)
    replicate([1], public=public, hidden=hidden)
    notes = set()

    def send_one_more():
        notes.update(load(public, [make(public.operator, content=f"{len(notes):150000}")]))
        eventually(lambda: held(hidden, 1) == notes)
        return "taking events from" in caplog.text

    eventually(send_one_more)


def test_a_relay_without_nip77_is_paged_from_a_checkpoint_and_gaps_are_reported(
    running, start_wired
):
    relay, now = running(PlainRelay(cap=10)), int(time.time())
    box = start_wired(relays=[relay.url])
    key = box.member()
    spread = [make(key, at=now - 10 * 86400 - n // 4) for n in range(60)]
    crowded = [make(key, at=now - 5 * 86400) for _ in range(12)]
    relay.events.update({event["id"]: event for event in spread + crowded})
    ours = load(box, [make(key), make(key, at=1000)])
    load(box, [make(key, 4, tags=[["p", key.pubkey]])])
    with pytest.raises(NotFound, match="federation"):
        box.call(Replicate("ws://127.0.0.1:9/", [1]))

    box.call(Replicate(relay.url, [1, 4]))
    eventually(lambda: ours <= relay.events.keys())
    assert held(box, 1) >= {event["id"] for event in spread}
    assert box.call(ListLinks())[0].gaps == [now - 5 * 86400]
    assert "may lack events" in box.cli("peer", "list")

    box.stop()
    missed = make(key, at=now - 86400)
    relay.events[missed["id"]] = missed
    relay.filters.clear()
    box.start()
    eventually(lambda: missed["id"] in held(box, 1))
    assert min(filter.get("since", now) for filter in relay.filters) > now - 3 * 86400
    assert sorted(event["id"] for event in relay.offers) == sorted(ours)


def test_kinds_replicate_through_nostr_sdks_relay(running, start_wired):
    relay = running(SdkRelay())
    alice, bob = (start_wired(relays=[relay.url]) for _ in range(2))
    notes = load(alice, [make(alice.operator) for _ in range(700)])
    for box in (alice, bob):
        box.call(Replicate(relay.url, [1]))
        eventually(lambda: held(box, 1) == notes)  # noqa: B023
    notes |= load(bob, [make(bob.operator)])
    eventually(lambda: held(alice, 1) == held(bob, 1) == notes)
