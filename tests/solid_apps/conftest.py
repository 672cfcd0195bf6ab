import pytest

from agentbox.api.apps import EndApp, ListApps
from tests.pod.provider import Provider
from tests.solid_apps.support import App
from tests.support.box import ThreadedBox


@pytest.fixture(scope="module")
def site():
    """Where apps publish their client identifier documents."""
    with Provider() as site:
        yield site


@pytest.fixture(scope="module")
def module_box(tmp_path_factory, site):
    config = f'[pod]\ntrusted_issuers = ["{site.url}"]\n'
    box = ThreadedBox(tmp_path_factory.mktemp("apps") / "home", config).start()
    yield box
    box.stop()


@pytest.fixture
def shared(module_box):
    """One box for many tests, each of which starts with no app."""
    yield module_box
    for app in module_box.call(ListApps()).apps:
        module_box.call(EndApp(app.id))


@pytest.fixture
def app(shared):
    return App(shared)
