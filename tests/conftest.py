import os
import time

import pytest
from hypothesis import HealthCheck, settings

from tests.support.box import BoxHome, BoxProcess, ThreadedBox

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each command would compile every module anew.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture
def start_box(tmp_path):
    """Starts a box from the text of its agentbox.toml, as a thread or as `agentbox up`."""
    boxes = []

    def start(config=None, *, process=False):
        kind = BoxProcess if process else ThreadedBox
        boxes.append(kind(tmp_path / f"home{len(boxes)}", config))
        return boxes[-1].start()

    yield start
    for box in boxes:
        box.stop()


@pytest.fixture
def box(start_box):
    return start_box()


@pytest.fixture
def new_home(tmp_path):
    """A home that does not exist yet."""
    return BoxHome(tmp_path / "home")


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the clock of the test and of its threaded boxes forward."""

    def skip(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return skip
