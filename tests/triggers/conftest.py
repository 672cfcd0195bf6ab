import time

import pytest

from tests.agents.conftest import model  # noqa: F401

_true_time = time.time


@pytest.fixture
def set_clock(monkeypatch):
    """Sets the clock of the test and of its threaded boxes, and has a box look at it at once."""

    def set_clock(box, to):
        async def look():
            box.parts.core.jobs._time_changed.set()

        offset = to - _true_time()
        monkeypatch.setattr(time, "time", lambda: _true_time() + offset)
        if box:
            box.inside(look())

    return set_clock
