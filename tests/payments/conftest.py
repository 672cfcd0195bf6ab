from itertools import count

import pytest

from tests.mesh.support import enrol
from tests.payments.support import fund, selling, spending, wired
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
