import gc
import os
import sys
import time

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.box import BoxHome, BoxProcess, ThreadedBox
from tests.support.sandbox import ProbedOnce

# Without saved bytecode, each command and each sandboxed program compiles every module anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are loaded. A test's examples would
# then depend on the tests that ran before it, and a failure could not be repeated.
providers.is_local_module_file = lambda _: False


def pytest_collection_finish():
    gc.freeze()  # Spares every later collection a walk through the imported modules.


@pytest.fixture(scope="session", autouse=True)
def probe_the_sandbox_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agentbox.core.core.Sandbox", ProbedOnce)
        yield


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
