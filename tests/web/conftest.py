"""Every request is for a listener of the test's own. The box takes 127.0.0.2 to be public."""

import socket

import pytest
import uvloop

from agentbox.core import outbound
from tests.agents.conftest import model  # noqa: F401
from tests.support.http_server import serving
from tests.web.support import PUBLIC, Assistant


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that the box has looked up. None goes to a real resolver."""
    names = []

    async def getaddrinfo(_, host, port, **options):
        names.append(host)
        if host.endswith(".test"):
            host = "127.0.0.1" if host == "inner.test" else PUBLIC
        return socket.getaddrinfo(host, port, **options | {"flags": socket.AI_NUMERICHOST})

    monkeypatch.setattr(uvloop.Loop, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(outbound, "is_public", lambda address: address == PUBLIC)
    return names


@pytest.fixture
def site():
    """Serves `pages` by path under any name that ends in .test. A page may be a function."""

    def respond(request):
        page = server.pages.get(request.path.partition("?")[0], "<p>Nothing much.</p>")
        page = page(request) if callable(page) else page
        is_html = isinstance(page, str)
        return (200, page.encode(), {"Content-Type": "text/html"}) if is_html else page

    with serving(respond, PUBLIC) as server:
        server.pages = {}
        server.at = lambda path, host="site.test": f"http://{host}:{server.server_port}{path}"
        server.paths = lambda: [request.path for request in server.requests]
        yield server


@pytest.fixture
def start(start_box, model):  # noqa: F811
    """A box whose assistant has the scripted model. `config` goes on in the assistant's table."""
    return lambda config="": Assistant(start_box(model.config + config), model)
