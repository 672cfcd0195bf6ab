import os

import pytest

from agentbox.api.console import CreateSignInLink
from tests.support.outside import missing


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("AGENTBOX_CHROMIUM")):
        missing("set AGENTBOX_CHROMIUM to a browser, and install the group `browser`")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield driver.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """Fails its test on an uncaught error, or a request that leaves this machine."""
    context, problems = browser.new_context(), []
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent.url))
    yield context.new_page()
    context.close()
    assert problems == []


@pytest.fixture
def sign_in(page):
    def enter(call):
        page.goto(call(CreateSignInLink()).url)
        page.get_by_role("heading", name="Now").wait_for()

    return enter
