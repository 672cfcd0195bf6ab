import pytest

from agentbox.host import link
from tests.agents.conftest import model as model
from tests.host.support import FakeHost


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setattr(link, "FIRST_WAIT_SECONDS", 0.02)
    with FakeHost() as server:
        yield server
