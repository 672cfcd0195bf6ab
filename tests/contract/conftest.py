from contextlib import ExitStack

import pytest

from agentbox.adapters import health
from tests.contract.servers import CommunitySolidServer, Postgres
from tests.contract.support import AGENT, config, start_tenant, when_healthy


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(health, "PROBE_SECONDS_WHILE_DOWN", 0.1)


@pytest.fixture(scope="session")
def postgres():
    yield (server := Postgres().start())
    server.remove()


@pytest.fixture(scope="session")
def solid(tmp_path_factory):
    with ExitStack() as stack:
        server = CommunitySolidServer(tmp_path_factory.mktemp("solid"))
        stack.callback(server.stop)
        server.sign_up()
        yield server


@pytest.fixture
def box_with(start_box, request):
    """Starts a box whose slot is local, off, or on another box, a Solid server or PostgreSQL."""

    def start(slot, where):
        if where in ("local", "off"):
            return start_box(config(**{slot: where}) + AGENT)
        if where == "box":
            box = start_tenant(start_box, back_end := start_box(AGENT), [slot])
            box.server = back_end
            return when_healthy(box)
        server = request.getfixturevalue(where)
        if where == "solid":
            settings = {"solid_url": server.container, "solid_issuer": server.url}
            box = start_tenant(start_box, None, [slot], server.secrets, **settings)
        else:
            box = start_tenant(start_box, None, [slot], {"PG": server.url}, postgres_secret="PG")
        box.server = server
        return when_healthy(box)

    return start
