import secrets

import pytest

from agentbox.nostr.keys import SecretKey
from tests.pod.support import Pod
from tests.support.box import ThreadedBox


@pytest.fixture
def pod(box):
    return Pod(box)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One pod for a whole table of cases, each of which works in its own `folder`."""
    box = ThreadedBox(tmp_path_factory.mktemp("pod") / "home").start()
    yield Pod(box)
    box.stop()


@pytest.fixture
def folder():
    return f"/{secrets.token_hex(6)}/"


@pytest.fixture
def bob():
    return SecretKey.generate()


@pytest.fixture
def carol():
    return SecretKey.generate()
