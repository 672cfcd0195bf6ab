"""A peer has a rate and a share, and loses no mail to either."""

import socket
from contextlib import ExitStack

import msgspec
import pytest

from agentbox.api.mesh import Send
from agentbox.core import connections
from agentbox.mesh.protocol.sequence import numbered
from agentbox.nostr import nip59
from agentbox.nostr.event import make_rumor
from agentbox.relay import limits
from tests.mesh.support import CLIENT, connect, enrol, inbox, peer, send, texts
from tests.relay.client import Peer, wrap_for
from tests.support.box import eventually
from tests.support.long import long

QUOTA = 1_000_000


@pytest.fixture
def slow_peers(monkeypatch):
    monkeypatch.setattr(limits, "PEER_BURST_BYTES", 100_000)
    monkeypatch.setattr(limits, "PEER_BYTES_PER_SECOND", 100_000)


@long
def test_a_peers_mail_stops_at_its_share_and_goes_on_once_some_is_deleted(start_box):
    alice, carol = start_box(CLIENT), start_box(CLIENT)
    bob = start_box(f"{CLIENT}[pod]\nquota_bytes = {QUOTA}\n")
    connect(alice=alice, bob=bob)
    connect(carol=carol, bob=bob)
    messages = [f"{number:<10000}." for number in range(6)]

    for message in messages:
        alice.call(Send("bob", message, wait=0))

    eventually(lambda: "its share" in (peer(alice, "bob").last_error or ""))
    kept = inbox(bob)
    assert 0 < len(kept) < len(messages)
    most, plain = "x" * int(0.8 * QUOTA), {"Content-Type": "text/plain"}
    assert bob.http("PUT", f"{bob.pod}large.txt", bob.operator, most, plain).status_code == 201
    assert send(carol, "bob", "mine still comes").state == "admitted"

    def read_and_delete():
        for mail in inbox(bob):
            read.setdefault(mail.id, mail.text)
            bob.http("DELETE", bob.pod + mail.path[1:], bob.operator)
        return len(read) == len(messages) + 1

    read = {mail.id: mail.text for mail in kept}
    eventually(read_and_delete)
    assert [text for text in read.values() if text in messages] == messages


@long
def test_a_peers_share_is_still_full_after_a_restart(start_box):
    alice, bob = start_box(CLIENT), start_box(f"{CLIENT}[pod]\nquota_bytes = {QUOTA}\n")
    connect(alice=alice, bob=bob)
    assert send(alice, "bob", "x" * 40_000).state == "admitted"

    bob.restart()
    alice.call(Send("bob", "more", wait=0))

    eventually(lambda: "its share" in (peer(alice, "bob").last_error or ""))
    assert len(inbox(bob)) == 1


@long
def test_mail_past_a_peers_rate_waits_and_then_arrives_in_order(slow_peers, pair):
    alice, bob = pair
    messages = [f"{number:<5000}." for number in range(16)]

    for message in messages:
        alice.call(Send("bob", message, wait=0))

    eventually(lambda: "a peer may send" in (peer(alice, "bob").last_error or ""))
    eventually(lambda: len(inbox(bob)) == len(messages))
    assert texts(bob) == messages


def test_wraps_that_a_peer_only_leaves_on_the_relay_count_against_its_rate(slow_peers, start_box):
    alice, bob = start_box(), start_box()
    enrol(alice=alice, bob=bob)
    wraps = [wrap_for(bob.operator.pubkey) for _ in range(100)]

    answers = Peer(bob.relay, alice.agent()).offer_all(wraps)

    assert {reason.partition(":")[0] for *_, reason in answers} == {"", "rate-limited"}


def test_early_mail_that_fills_a_share_is_dropped_so_that_the_awaited_message_fits(start_box):
    alice, bob = start_box(), start_box(f"[pod]\nquota_bytes = {QUOTA}\n")
    enrol(alice=alice, bob=bob)
    link, to = Peer(bob.relay, alice.operator), bob.operator.pubkey

    def offer(number, size):
        draft = make_rumor(alice.operator.pubkey, 14, f"{number:<{size}}", [["p", to]])
        wrap = nip59.wrap(numbered(draft, "a", number), alice.operator, to)
        assert link.offer(msgspec.to_builtins(wrap)) == (True, "")

    offer(2, 25_000)
    offer(1, 1)
    assert texts(bob) == ["1"]

    offer(2, 25_000)  # It had no receipt, so its sender offers it again.
    assert [text.strip() for text in texts(bob)] == ["1", "2"]


def test_a_peers_connections_past_its_cap_give_way_as_strangers_do(start_box, monkeypatch):
    monkeypatch.setattr(connections, "PEER_CONNECTIONS", 2)
    alice, bob = start_box(), start_box("[server]\nmax_strangers = 64\n")
    enrol(alice=alice, bob=bob)
    within = [Peer(bob.relay, key) for key in (alice.operator, alice.agent())]
    past = Peer(bob.relay, alice.operator)

    with ExitStack() as strangers:
        for _ in range(70):
            strangers.enter_context(socket.create_connection(("127.0.0.1", bob.port)))
        assert past.last_words() == []

    for link in within:
        link.publish(wrap_for(alice.operator.pubkey))
