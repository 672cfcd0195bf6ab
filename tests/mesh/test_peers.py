"""Cards, enrolment, and what a peer may and may not do."""

import msgspec
import pytest

from agentbox.api.agents import AddAgent, AllowCaller, RemoveAgent
from agentbox.api.mesh import AddPeer, GetCard, GetSent, ListInbox, ListPeers, RemovePeer, Send
from agentbox.api.relay import QueryEvents
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound
from agentbox.nostr.event import sign
from agentbox.nostr.keys import SecretKey
from tests.mesh.support import CLIENT, connect, enrol, peer, send, texts
from tests.relay.client import Peer, Refused, make, wrap_for
from tests.support.box import eventually
from tests.support.long import long


@long
def test_two_operators_connect_their_boxes_and_talk_with_the_commands(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    card = bob.cli("peer", "card")
    folded = "\ufeff" + "\r\n ".join(card[at : at + 72] for at in range(0, len(card), 72))
    assert "Enrolled bob" in alice.cli("peer", "add", "Bob", stdin=folded)
    bob.cli("peer", "add", "alice", stdin=alice.cli("peer", "card"))

    assert "admitted" in alice.cli("send", "bob", "--wait", 20, "Index is\n\x1b[2Jready.")
    shown = bob.cli("inbox")
    assert "alice -> operator" in shown and "    Index is\n    \\u001b[2Jready." in shown
    (listed,) = alice.cli_json("peer", "list")
    assert (listed["alias"], listed["state"], listed["backlog"]) == ("bob", "up", 0)
    assert listed["agents"] == {"assistant": bob.agent().pubkey}
    assert (listed["pod"], listed["relays"]) == (bob.pod, [bob.relay])

    call = '{"tool": "memory_search", "args": {"query": "x"}}'
    invoke = ("send", "bob/assistant", call, "--kind", "tool_invoke", "--reply")
    assert "refused: this key has no grant" in alice.cli(*invoke, fails=True)
    bob.cli("peer", "allow", "alice", "--tool", "memory_search")
    assert alice.cli_json(*invoke)["reply"]["body"]["status"] == "ok"
    assert [sent["state"] for sent in alice.cli_json("outbox")] == [
        "admitted",
        "refused",
        "admitted",
    ]
    assert "holds no card" in alice.cli("peer", "add", "carol", stdin="hello", fails=True)


def test_a_card_is_refused_if_it_was_altered_or_claims_a_key_that_did_not_sign(start_box):
    box, other = start_box(), start_box()
    card = other.call(GetCard())
    with pytest.raises(Invalid, match="not a valid card"):
        box.call(AddPeer("bob", card | {"content": card["content"].replace("127.0.0.1", "::1")}))

    thief = SecretKey.generate()
    stolen = sign(thief, card["kind"], card["content"], card["tags"])
    with pytest.raises(Invalid, match="assistant has not countersigned"):
        box.call(AddPeer("bob", msgspec.to_builtins(stolen)))
    assert box.call(ListPeers()) == []


def test_a_box_is_enrolled_under_one_alias_and_never_with_itself(start_box):
    box, bob, carol = start_box(), start_box(), start_box()
    box.call(AddPeer("bob", bob.call(GetCard())))
    box.call(AddPeer("bob", bob.call(GetCard())))
    for alias, whose, error, words in [
        ("robert", bob, Conflict, "enrolled already, as bob"),
        ("bob", carol, Conflict, "another box"),
        ("me", box, Conflict, "own card"),
        ("assistant", carol, Conflict, "own keys"),
        ("no good", carol, Invalid, "no alias"),
    ]:
        with pytest.raises(error, match=words):
            box.call(AddPeer(alias, whose.call(GetCard())))
    assert [known.alias for known in box.call(ListPeers())] == ["bob"]


def test_a_peer_delivers_mail_and_reads_its_own_and_nothing_else(start_box):
    box, bob = start_box(), start_box()
    enrol(alice=box, bob=bob)
    member, device = box.member(), box.device()
    inside = Peer(box.relay, member)
    note, own, others = make(member), wrap_for(bob.operator.pubkey), wrap_for(member.pubkey)
    inside.publish(note, own, others)

    link = Peer(box.relay, bob.operator)
    assert link.query({"kinds": [1059]}) == [own]
    assert link.query({"ids": [note["id"], own["id"], others["id"]]}) == [own]
    assert link.count({"authors": [member.pubkey]}) == 0
    with pytest.raises(Refused, match="peer replicate"):
        link.query({"kinds": [1]})
    link.subscribe("live", {"authors": [member.pubkey]})
    inside.publish(make(member))
    assert link.live("live") == []

    assert link.offer(make(bob.operator))[1].startswith("restricted: a peer may")
    assert link.offer(wrap_for(device.pubkey))[1].startswith("restricted:")
    for operation in (QueryEvents({}), ListInbox(), ListPeers(), Send("assistant", "hi")):
        with pytest.raises(Forbidden):
            box.call(operation, bob.operator)
    assert box.http("GET", box.pod, bob.operator).status_code == 403


def test_the_peer_of_a_peer_is_a_stranger(start_box):
    alice, bob, carol = (start_box(CLIENT) for _ in range(3))
    connect(alice=alice, bob=bob)
    connect(bob=bob, carol=carol)
    with pytest.raises(NotFound, match="no key of this box or of a peer"):
        send(carol, alice.operator.pubkey, "hello")

    carol.call(AddPeer("alice", alice.call(GetCard())))
    sent = carol.call(Send("alice", "hello"))
    assert "not a member" in eventually(lambda: peer(carol, "alice").last_error)
    assert (peer(carol, "alice").backlog, texts(alice)) == (1, [])

    alice.call(AddPeer("carol", carol.call(GetCard())))
    assert carol.call(GetSent(sent.id, wait=20)).state == "admitted"


def test_removing_a_peer_cuts_its_links_and_grants_and_gives_up_its_mail(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    connect(alice=alice, bob=bob)
    alice.call(AllowCaller("assistant", bob.operator.pubkey))
    assert send(alice, "bob", "one").state == "admitted"
    bob.stop()
    eventually(lambda: peer(alice, "bob").state == "down")
    waiting, link = alice.call(Send("bob", "two")), Peer(alice.relay, bob.agent())

    alice.call(RemovePeer("bob"))
    assert "restricted:" in str(link.last_words())
    assert alice.call(GetSent(waiting.id)).state == "expired"
    assert bob.operator.pubkey not in alice.cli("grants", "--json")

    bob.start()
    connect(alice=alice, bob=bob)
    assert send(alice, "bob", "three").state == "admitted"
    assert texts(bob) == ["one", "three"]


def test_a_peer_learns_of_new_and_removed_agents_but_of_no_new_address(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    connect(alice=alice, bob=bob)
    bob.home.config.write_text(CLIENT + f'relays = ["{alice.relay}"]\n')
    bob.restart()
    bob.call(AddAgent("scout"))
    assert send(bob, "alice", "hello", bob.agent("scout")).state == "admitted"
    assert send(alice, "bob/scout", "welcome").state == "admitted"
    assert peer(alice, "bob").relays == [bob.relay]

    bob.call(RemoveAgent("scout"))
    eventually(lambda: "scout" not in peer(alice, "bob").agents)
    with pytest.raises(NotFound, match="bob has no agent 'scout'"):
        send(alice, "bob/scout", "still there?")


def test_a_standalone_box_opens_no_link_says_what_to_do_and_keeps_its_data(start_box):
    alice, bob = start_box(), start_box()
    enrol(alice=alice, bob=bob)
    assert "federation.mode client" in alice.cli("send", "bob", "hello", fails=True)
    assert peer(alice, "bob").state == "off"
    assert "agentbox_relay_connections 0.0" in bob.http("GET", "/metrics", bob.operator).text

    alice.home.config.write_text(CLIENT)
    assert send(alice.restart(), "bob", "hello").state == "admitted"
    assert send(bob, "alice", "you dialled me").state == "admitted"

    alice.home.config.write_text("")
    assert texts(alice.restart()) == ["you dialled me"]
    assert peer(alice, "bob").state == "off"
