import logging

import pytest

from tests.support.box import ThreadedBox
from tests.support.http_server import serving


def _answer(request):
    """As a model's provider and as a search service."""
    reply = {"choices": [{"message": {"content": "OK"}, "finish_reason": "stop"}]}
    return 200, reply | {"data": [{"id": "a"}], "results": []}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """A box. The only other server that it is ever told of is `mock`, on loopback."""
    with serving(_answer) as mock:
        config = f'[web]\nsearch_url = "{mock.url}"\n'
        box = ThreadedBox(tmp_path_factory.mktemp("target") / "home", config).start()
        box.mock = mock.url
        yield box
        box.stop()


@pytest.fixture(autouse=True)
def no_traceback_is_logged(caplog):
    yield
    failures = [record for record in caplog.get_records("call") if record.exc_info]
    assert not failures, logging.Formatter().format(failures[0])
