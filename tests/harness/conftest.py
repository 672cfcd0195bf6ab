import pytest

from tests.harness.support import Agent, with_sandbox
from tests.support.box import ThreadedBox


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    """Kernels take a while to start, so a module's tests share a box."""
    config = "[agents.assistant]\n[agents.other]\n[linked_data.code_execution]\nenabled = true"
    box = ThreadedBox(tmp_path_factory.mktemp("shared") / "home", config).start()
    try:
        yield with_sandbox(box)
    finally:
        box.stop()


@pytest.fixture
def agent(shared_box):
    return Agent(shared_box)


@pytest.fixture
def other(shared_box):
    return Agent(shared_box, "other")


@pytest.fixture
def new_agent(start_box):
    """The assistant of a box of its own, with these settings under [harness]."""
    return lambda settings="": Agent(with_sandbox(start_box(f"[harness]\n{settings}")))
