import os

import pytest

from tests.console.harness import SIZES, Console, launch
from tests.support.outside import missing


@pytest.fixture(scope="module")
def browser():
    if not os.environ.get("AGENTBOX_CHROMIUM"):
        missing("set AGENTBOX_CHROMIUM to a browser, and install the group `browser`")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield launch(driver)


@pytest.fixture
def new_console(browser):
    """Opens browser profiles. One that has noted a problem fails the test."""
    opened = []

    def open_one(size="desktop", **options):
        opened.append(Console(browser, size, **options))
        return opened[-1]

    yield open_one
    for console in opened:
        console.close()


@pytest.fixture(params=SIZES)
def console(request, new_console):
    """The test runs at desktop width, and at a phone's."""
    return new_console(request.param)


@pytest.fixture
def desktop(new_console):
    return new_console()


@pytest.fixture
def page(desktop):
    return desktop.page


@pytest.fixture
def sign_in(desktop):
    return desktop.sign_in
