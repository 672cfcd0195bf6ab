from contextlib import ExitStack

import pytest

from tests.mesh.network import Cable
from tests.mesh.support import CLIENT, connect


@pytest.fixture
def running():
    """Keeps a cable or a relay up until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def start_wired(running, start_box):
    """Starts a box that others reach through `box.cable`, or with `nat` not at all."""

    def start(*, nat=False, relays=(), process=False):
        cable = running(Cable())
        box = start_box(f"{cable.config}{CLIENT}relays = {list(relays)}\n", process=process)
        box.cable, cable.box = cable, None if nat else box
        return box

    return start


@pytest.fixture
def pair(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    connect(alice=alice, bob=bob)
    return alice, bob
