from agentbox.api.mesh import AddPeer, GetCard, ListPeers, RemovePeer
from tests.support.box import eventually


def test_when_a_peer_was_last_heard_outlasts_a_restart_but_not_its_removal(pair):
    alice, bob = pair
    heard = eventually(lambda: alice.call(ListPeers())[0].last_heard)
    card = bob.call(GetCard())
    bob.stop()
    (peer,) = alice.restart().call(ListPeers())
    assert peer.state == "down" and abs(peer.last_heard - heard) <= 60
    alice.call(RemovePeer("bob"))
    alice.call(AddPeer("bob", card))
    assert alice.call(ListPeers())[0].last_heard is None
