from contextlib import closing

import pytest

from tests.access.support import Wire, populate
from tests.solid_apps.support import App, reach
from tests.support.box import ThreadedBox


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A box whose `keys` and `tokens` hold a caller of each standing."""
    folder = tmp_path_factory.mktemp("world")
    box = ThreadedBox(folder / "home").start()
    try:
        box.keys, box.tokens = populate(box, folder)
        box.app = App(box).log_in(reach(write="/app/"))
        box.core = box.parts.core
        yield box
    finally:
        box.stop()


@pytest.fixture
def wire(world):
    with closing(Wire(world)) as wire:
        yield wire
