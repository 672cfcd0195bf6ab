from itertools import count
from types import SimpleNamespace

import pytest

from tests.mesh.support import enrol
from tests.payments.lightning import OPEN_RELAY, Network, l402_seller
from tests.payments.support import fund, selling, spending, wired
from tests.support.box import ThreadedBox
from tests.support.http_server import serving


@pytest.fixture
def upstream():
    """A service whose every answer differs. /status/N answers with that status."""
    numbers = count(1)

    def respond(request):
        status = request.path.partition("/status/")[2]
        return int(status or 200), {"answer": next(numbers), "path": request.path}

    with serving(respond) as server:
        yield server


@pytest.fixture
def seller(start_box, upstream):
    return start_box(selling(upstream.url, maps=12, dear=60, luxury=101, free=0))


@pytest.fixture
def buyer(start_box, seller):
    """An enrolled peer of the seller, whose agent has 500 sats there."""
    buyer = start_box(spending())
    enrol(seller=seller, buyer=buyer)
    fund(seller, buyer.agent(), 500)
    return buyer


@pytest.fixture
def wire():
    with wired() as wire:
        yield wire


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    relay = ThreadedBox(tmp_path_factory.mktemp("relay") / "home", OPEN_RELAY).start()
    yield relay
    relay.stop()


@pytest.fixture
def network(relay):
    yield (network := Network(relay.relay))
    for each in network.wallets:
        if each.socket:
            each.socket.close()


@pytest.fixture
def market(start_box, network):
    with l402_seller(network) as shop:
        box = start_box(spending(shop.url))
        yield SimpleNamespace(box=box, shop=shop, url=f"{shop.url}/a", wallet=network.wallet(box))
