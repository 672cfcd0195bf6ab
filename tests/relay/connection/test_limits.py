"""No client can take more than its share of the relay."""

import socket
import threading

import pytest

from agentbox.identity.rights import Grant, Role
from agentbox.nostr.keys import SecretKey
from agentbox.relay import limits
from agentbox.relay.store import queries
from tests.relay.client import Refused, make
from tests.support.box import eventually

NOTES = {"kinds": [1]}


def connections(box):
    metrics = box.http("GET", "/metrics", box.operator).text.splitlines()
    return float(next(m for m in metrics if m.startswith("agentbox_relay_connections")).split()[1])


@pytest.fixture
def sluggish(box, alice, connect):
    """A connection that takes in next to nothing until it is asked for a message."""
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    narrow.connect(("127.0.0.1", box.port))
    return connect(box, alice, sock=narrow, max_queue=1)


def bulky(key, count):
    return [make(key, 1, f"{n:<400000}", at=1000 - n) for n in range(count)]


def test_an_event_past_a_limit_is_refused_by_its_id(alice, peer):
    many = [["p", f"{n}"] for n in range(limits.EVENT_TAGS)]
    peer.publish(follows := make(alice, 3, tags=many))

    assert "10000 tags" in peer.offer(make(alice, 1, tags=[*many, ["t", "x"]]))[1]
    assert "524288 bytes" in peer.offer(make(alice, 1, "x" * limits.MESSAGE_BYTES))[1]
    assert peer.query({"authors": [alice.pubkey]}) == [follows]


def test_a_huge_message_ends_the_connection_as_too_big(alice, peer):
    peer.socket.socket.sendall(b"\x81\xff" + (2**40).to_bytes(8) + b"mask" + b"x" * 100)

    assert peer.last_words() == []
    assert peer.socket.close_code == 1009


def test_filters_and_subscriptions_are_limited(peer):
    with pytest.raises(Refused, match="from 1 to 50 filters"):
        peer.query(*[NOTES] * 51)
    for n in range(limits.MEMBER.subscriptions):
        peer.subscribe(f"s{n}", NOTES)
    with pytest.raises(Refused, match=r"^rate-limited:"):
        peer.query(NOTES)

    peer.send("CLOSE", "s0")
    assert peer.query(NOTES) == []


def test_a_guest_is_rate_limited_and_a_member_is_not(start_box, connect):
    box, key = start_box('[relay]\nwrite = "anyone"'), SecretKey.generate()
    guest, notes = connect(box), [make(key) for _ in range(2500)]

    answers = guest.offer_all(notes[:1000])
    connect(box, box.operator).publish(*notes[1000:])

    assert {answer[3].partition(":")[0] for answer in answers} == {"", "rate-limited"}
    assert sum(answer[2] for answer in answers) >= limits.GUEST_BURST


def test_a_full_relay_drops_its_oldest_guest_for_a_newcomer(box, alice, peer, connect, monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 2)
    guest = connect(box)

    newcomer = connect(box, alice)

    assert guest.last_words() == [["NOTICE", "rate-limited: the relay is full"]]
    assert peer.query(NOTES) == newcomer.query(NOTES) == []
    with pytest.raises(Exception, match="503"):
        connect(box)


def test_a_slow_subscriber_is_dropped_with_a_reason(box, alice, peer, sluggish):
    sluggish.subscribe("live", NOTES)

    for note in bulky(alice, 60):
        peer.publish(note)

    *events, (verb, reason) = sluggish.last_words()
    assert verb == "NOTICE" and "reads too slowly" in reason
    assert len(events) < 50
    assert eventually(lambda: connections(box) == 1)


def test_stored_results_of_any_size_wait_for_their_reader(alice, peer, sluggish):
    peer.publish(*(notes := bulky(alice, 60)))

    sluggish.send("REQ", "all", NOTES)
    first = sluggish.receive()
    peer.publish(late := make(alice))
    rest = [sluggish.receive() for _ in range(61)]

    assert [message[2] for message in [first, *rest[:59]]] == notes
    assert rest[59:] == [["EOSE", "all"], ["EVENT", "all", late]]


def test_a_reader_that_stalls_in_stored_results_is_dropped(box, alice, peer, sluggish, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.05)
    peer.publish(*bulky(alice, 40))

    sluggish.send("REQ", "all", NOTES)

    assert eventually(lambda: connections(box) == 1)
    assert "reads too slowly" in sluggish.last_words()[-1][1]


def test_a_long_query_holds_up_no_other_client(box, alice, peer, connect, monkeypatch):
    started, may_end, load = threading.Event(), threading.Event(), queries.Records

    def load_slowly(rows):
        started.set()
        may_end.wait(20)
        return load(rows)

    monkeypatch.setattr(queries, "Records", load_slowly)
    (heavy := connect(box, alice)).send("NEG-OPEN", "sync", {}, "61")
    assert started.wait(20)

    peer.publish(note := make(alice, 1, "meanwhile"))
    assert peer.query({"search": "meanwhile"}) == [note]

    may_end.set()
    assert heavy.receive() == ["NEG-MSG", "sync", "61"]


def test_a_sync_that_is_too_big_or_broken_is_refused(alice, peer, monkeypatch):
    monkeypatch.setattr(limits, "MEMBER", limits.Allowance(10, 10_000, sync_records=2))
    peer.publish(*(make(alice) for _ in range(3)))

    for message, prefix in [
        (["NEG-OPEN", "s", NOTES, "61"], "blocked:"),
        (["NEG-OPEN", "s", {"kinds": [7]}, "xyz"], "invalid:"),
        (["NEG-OPEN", "s", {"kinds": [7]}, "6100"], "invalid:"),
        (["NEG-MSG", "s", "61"], "closed:"),
    ]:
        peer.send(*message)
        verb, _, reason = peer.receive()
        assert verb == "NEG-ERR" and reason.startswith(prefix)


def test_a_stopping_box_says_so_to_its_clients(box, peer):
    peer.subscribe("live", NOTES)

    box.stop()

    assert peer.last_words()[0] == ["CLOSED", "live", "error: the relay is stopping"]


def test_events_that_a_peer_uploads_count_against_its_rate(box, connect, monkeypatch):
    monkeypatch.setattr(limits, "PEER_BURST_BYTES", 100_000)
    monkeypatch.setattr(limits, "PEER_BYTES_PER_SECOND", 1)
    key, core = SecretKey.generate(), box.parts.core
    grant = Grant.starting_now(key.pubkey, Role.PEER, "bob", modes=("1",))

    async def add_peer():
        await core.db.write(lambda tx: core.grant(tx, core.operator, grant))

    box.inside(add_peer())
    peer = connect(box, key)

    peer.publish(*(make(key, 1, str(number)) for number in range(50)))
    (answer,) = peer.offer_all([make(key, 1, "x" * 90_000)])
    assert answer[3].startswith("rate-limited:")
