"""A browser that uses the console as a person does, and the mishaps that befall a person."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from agentbox.api.console import CreateSignInLink
from agentbox.api.devices import InviteBrowser
from tests.support.box import eventually
from tests.support.outside import missing

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 780}}
MISHAPS = ("double click", "second tab", "reload", "cut request", "cut answer")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_REPORT_VIOLATIONS = """addEventListener('securitypolicyviolation', event => {
    if (location.pathname.includes('/console/')) reportError(Error(event.violatedDirective))
})"""
_IS_IDLE = """() => {
    const front = document.querySelector('dialog[open]') ?? document
    return !front.querySelector('button[aria-busy]')
}"""
_AXE = """async () => (await axe.run({resultTypes: ['violations']})).violations
    .filter(fault => ['serious', 'critical'].includes(fault.impact))
    .flatMap(fault => fault.nodes.map(node => `${fault.id}: ${node.html} ${node.failureSummary}`))
"""


def launch(driver):
    return driver.chromium.launch(executable_path=os.environ["AGENTBOX_CHROMIUM"], args=_QUIET)


class Console:
    """One browser profile. It notes uncaught errors, CSP violations and requests to other hosts."""

    def __init__(self, browser, size="desktop", **options):
        self.size, self.problems = size, []
        options = {"service_workers": "block", "has_touch": size == "phone"} | options
        self.context = browser.new_context(viewport=SIZES[size], **options)
        self.context.add_init_script(_REPORT_VIOLATIONS)
        self.context.on("weberror", self._note_error)
        self.context.on("request", self._note_outside_request)
        self.page = self.context.new_page()

    def close(self):
        self.context.close()
        assert not self.problems, self.problems

    def sign_in(self, box, address="now"):
        """As the operator. `box` is a box, or a function that calls its operations."""
        link = getattr(box, "call", box)(CreateSignInLink()).url
        self.url = link.partition("#")[0]
        self.page.goto(link)
        self.page.wait_for_url(lambda url: "#code=" not in url)
        self.page.get_by_role("navigation", name="Views").wait_for()
        return self.open(address)

    def pair(self, box, address="now", name="Ada's phone"):
        """As a paired device."""
        link = getattr(box, "call", box)(InviteBrowser()).url
        self.url = link.partition("#")[0]
        self.page.goto(link)
        self.page.get_by_label("Name").fill(name)
        self.page.keyboard.press("Enter")
        self.page.get_by_role("navigation", name="Views").wait_for()
        return self.open(address)

    def open(self, address, page=None):
        """Go to an address such as `work/ID?tab=diff`, and wait for its heading."""
        page = page or self.page
        page.goto(f"{self.url}#/{address}")
        page.locator(f'main[data-key="{address.partition("?")[0]}"] h1').wait_for(state="attached")
        return page

    def visit(self, view):
        """Go to a view by the navigation."""
        visit(self.page, view)

    def new_tab(self):
        """Another tab at the same address."""
        tab = self.context.new_page()
        tab.goto(self.page.url)
        tab.locator("main h1").wait_for(state="attached")
        return tab

    def sees(self, text, page=None):
        (page or self.page).get_by_text(text).locator("visible=true").first.wait_for()
        return True

    def until(self, probe):
        """Like `eventually`, while the browser's events are handled."""
        return eventually(lambda: self.page.wait_for_timeout(10) or probe())

    def attempt(self, mishap, prepare: Callable, done: Callable, page=None):
        """Do an action while a mishap befalls it. The caller then asserts that it happened once.

        `prepare(page)` does all but the last click, from the page as it is now, and gives that
        button. `done()` says from the box whether the action has happened.
        """
        page = page or self.page
        if mishap == "double click":
            _double_click(page, prepare(page))
        elif mishap == "second tab":
            self._in_two_tabs(page, prepare, done)
        elif mishap == "reload":
            prepare(page)
            page.reload()
            self._interrupted(page, prepare(page), reaches_box=True, reload=True)
        elif mishap == "cut request":
            self._interrupted(page, button := prepare(page), reaches_box=False)
            self.sees(re.compile("does not answer|not sent", re.IGNORECASE), page)
            (button if button.is_visible() else prepare(page)).click()
        else:
            assert mishap == "cut answer", mishap
            self._interrupted(page, prepare(page), reaches_box=True)
        self.until(done)
        page.wait_for_function(_IS_IDLE)

    def check(self, name, page=None):
        """In light and dark, axe-core finds no serious fault, and nothing is wider than the window.

        With AGENTBOX_SHOTS set to a folder, this also saves NAME-SIZE-SCHEME.png there.
        """
        page = page or self.page
        if not page.evaluate("'axe' in window"):
            page.evaluate(_axe_source())
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            if folder := os.environ.get("AGENTBOX_SHOTS"):
                page.screenshot(path=Path(folder, f"{name}-{self.size}-{scheme}.png"))
            faults = page.evaluate(_AXE)
            assert not faults, "\n".join([scheme, *faults])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "too wide"

    def tab_to(self, target):
        """Press Tab until this has the focus."""
        target.wait_for()
        for _ in range(200):
            if target.evaluate("element => element === document.activeElement"):
                return
            target.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    def press(self, target):
        """Reach a button or link by Tab, and press Enter."""
        self.tab_to(target)
        target.page.keyboard.press("Enter")

    def all_rows(self, name):
        """The keys of a list's rows, on this page and all that follow."""
        whole = self.page.get_by_role("group", name=name, exact=True)
        whole.wait_for()
        return whole.evaluate(_READ_ALL_PAGES)

    def _in_two_tabs(self, page, prepare, done):
        """The other tab shows the same button. It is pressed there too, if it stays."""
        tab = self.new_tab()
        stale = prepare(tab)
        stale.wait_for()
        is_form = stale.get_attribute("type") == "submit"
        prepare(page).click()
        self.until(done)
        if not is_form:  # Sending a form again from another tab is a second action.
            with suppress(_errors().TimeoutError):
                stale.click(timeout=1000)
        tab.close()

    def _interrupted(self, page, button, *, reaches_box, reload=False):
        """Click, and lose the first request that would change something, or its answer."""
        lost = []

        def lose(route):
            reads = route.request.method == "GET" or "/v1/render" in route.request.url
            if lost or reads:
                return route.fallback()
            lost.append(route)
            return None

        page.route("**/*", lose)
        button.click()
        (route,) = self.until(lambda: lost)
        if reaches_box:
            route.fetch()
        if reload:
            page.reload()
        route.abort("connectionreset")
        page.unroute("**/*", lose)

    def _note_error(self, error):
        # Playwright's own scripts fail in a pod's sandboxed page.
        if not (error.page and "/pods/" in error.page.url):
            self.problems.append(error.error)

    def _note_outside_request(self, request):
        if not re.match(r"(blob:)?http://(127\.0\.0\.1|localhost):|data:|file:", request.url):
            self.problems.append(request.url)


_CLICK_AGAIN = """button => {
    window.clickedAgain = new Promise(done => addEventListener('pointerup', first => {
        const { clientX, clientY } = first
        const click = {clientX, clientY, detail: 1, bubbles: true, cancelable: true}
        setTimeout(() => {
            const target = document.elementFromPoint(clientX, clientY)
            target.dispatchEvent(new MouseEvent('click', click))
            done()
        }, 200)
    }, {once: true, capture: true}))
}"""
_READ_ALL_PAGES = """async list => {
    const keys = []
    const shown = () => [...list.querySelectorAll('[data-row]')].map(row => row.dataset.key)
    for (;;) {
        const page = shown()
        keys.push(...page)
        const next = list.querySelector('.pager button:last-child:enabled')
        if (!next) return keys
        next.click()
        while (shown()[0] === page[0]) await new Promise(resolve => setTimeout(resolve, 5))
    }
}"""


def visit(page, view):
    views = page.get_by_role("navigation", name="Views")
    views.wait_for()
    entry = page.locator(".nav-link:visible", has_text=re.compile(f"^{view}"))
    if not entry.count():
        views.get_by_role("button", name="More").click()
    entry.click()
    page.locator(f'main[data-key^="{view.lower()}"] h1').wait_for(state="attached")


def _double_click(page, button):
    """Two separate clicks on one spot, as a double tap is.

    The page times the second, since a busy machine would delay one that came from here.
    """
    button.click(trial=True)
    button.evaluate(_CLICK_AGAIN)
    button.click()
    with suppress(_errors().Error):  # The first click may have led to another site.
        page.evaluate("window.clickedAgain")


def _errors():
    """Playwright is installed only where these tests run."""
    return import_module("playwright.sync_api")


def _axe_source():
    path = Path(os.environ.get("AGENTBOX_NODE", ""), "node_modules/axe-core/axe.min.js")
    if not path.exists():
        missing("set AGENTBOX_NODE to a folder where .ci/package.json is installed")
    return path.read_text()
