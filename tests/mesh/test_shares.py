"""A peer has a rate and a share, and loses no mail to either."""

import pytest

from agentbox.api.mesh import Send
from agentbox.relay import limits
from tests.mesh.support import CLIENT, connect, enrol, inbox, peer, send, texts
from tests.relay.client import Peer, wrap_for
from tests.support.box import eventually

QUOTA = 1_000_000


@pytest.fixture
def slow_peers(monkeypatch):
    monkeypatch.setattr(limits, "PEER_BURST_BYTES", 100_000, raising=False)
    monkeypatch.setattr(limits, "PEER_BYTES_PER_SECOND", 100_000, raising=False)


def test_a_peers_mail_stops_at_its_share_and_goes_on_once_some_is_deleted(start_box):
    alice, carol = start_box(CLIENT), start_box(CLIENT)
    bob = start_box(f"{CLIENT}[pod]\nquota_bytes = {QUOTA}\n")
    connect(alice=alice, bob=bob)
    connect(carol=carol, bob=bob)
    letters = [f"{number:<10000}." for number in range(6)]

    for letter in letters:
        alice.call(Send("bob", letter, wait=0))

    eventually(lambda: "its share" in (peer(alice, "bob").last_error or ""))
    kept = inbox(bob)
    assert 0 < len(kept) < len(letters)
    most, plain = "x" * int(0.8 * QUOTA), {"Content-Type": "text/plain"}
    assert bob.http("PUT", f"{bob.pod}large.txt", bob.operator, most, plain).status_code == 201
    assert send(carol, "bob", "mine still comes").state == "admitted"

    def read_and_delete():
        for mail in inbox(bob):
            read.setdefault(mail.id, mail.text)
            bob.http("DELETE", bob.pod + mail.path[1:], bob.operator)
        return len(read) == len(letters) + 1

    read = {mail.id: mail.text for mail in kept}
    eventually(read_and_delete)
    assert [text for text in read.values() if text in letters] == letters


def test_a_peers_share_is_still_full_after_a_restart(start_box):
    alice, bob = start_box(CLIENT), start_box(f"{CLIENT}[pod]\nquota_bytes = {QUOTA}\n")
    connect(alice=alice, bob=bob)
    assert send(alice, "bob", "x" * 40_000).state == "admitted"

    bob.restart()
    alice.call(Send("bob", "more", wait=0))

    eventually(lambda: "its share" in (peer(alice, "bob").last_error or ""))
    assert len(inbox(bob)) == 1


def test_mail_past_a_peers_rate_waits_and_then_arrives_in_order(slow_peers, pair):
    alice, bob = pair
    letters = [f"{number:<5000}." for number in range(16)]

    for letter in letters:
        alice.call(Send("bob", letter, wait=0))

    eventually(lambda: "a peer may send" in (peer(alice, "bob").last_error or ""))
    eventually(lambda: len(inbox(bob)) == len(letters))
    assert texts(bob) == letters


def test_wraps_that_a_peer_only_leaves_on_the_relay_count_against_its_rate(slow_peers, start_box):
    alice, bob = start_box(), start_box()
    enrol(alice=alice, bob=bob)
    wraps = [wrap_for(bob.operator.pubkey) for _ in range(100)]

    answers = Peer(bob.relay, alice.agent()).offer_all(wraps)

    assert {reason.partition(":")[0] for *_, reason in answers} == {"", "rate-limited"}
