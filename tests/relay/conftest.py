import pytest

from agentbox.relay.server import Relay
from tests.relay.client import Peer


@pytest.fixture
def connect():
    """Opens a connection to a box, and authenticates each key."""
    peers = []

    def open_peer(box, *keys, **options):
        peers.append(Peer(box.relay, *keys, **options))
        return peers[-1]

    yield open_peer
    for peer in peers:
        peer.socket.close()


@pytest.fixture
def alice(box):
    return box.member()


@pytest.fixture
def peer(box, alice, connect):
    """Alice's connection."""
    return connect(box, alice)


@pytest.fixture
def relay(box):
    return next(part for part in box.parts.parts if isinstance(part, Relay))
