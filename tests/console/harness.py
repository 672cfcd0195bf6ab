"""A browser that uses the console as a person does."""

import os
import re
from importlib import import_module
from pathlib import Path

from agentbox.api.console import CreateSignInLink
from agentbox.api.devices import InviteBrowser
from tests.support.box import eventually
from tests.support.outside import missing

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 780}}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_REPORT_VIOLATIONS = """addEventListener('securitypolicyviolation', event => {
    if (location.pathname.includes('/console/')) reportError(Error(event.violatedDirective))
})"""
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

    def resize(self, size):
        self.size = size
        self.page.set_viewport_size(SIZES[size])

    def new_tab(self):
        """Another tab at the same address."""
        tab = self.context.new_page()
        tab.set_viewport_size(SIZES[self.size])
        tab.goto(self.page.url)
        tab.locator("main h1").wait_for(state="attached")
        return tab

    def sees(self, text, page=None):
        (page or self.page).get_by_text(text).locator("visible=true").first.wait_for()
        return True

    def until(self, probe):
        """Like `eventually`, while the browser's events are handled."""
        return eventually(lambda: self.page.wait_for_timeout(10) or probe())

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

    def _note_error(self, error):
        # Playwright's own scripts fail in a pod's sandboxed page.
        if not (error.page and "/pods/" in error.page.url):
            self.problems.append(error.error)

    def _note_outside_request(self, request):
        if not re.match(r"(blob:)?http://(127\.0\.0\.1|localhost):|data:|file:", request.url):
            self.problems.append(request.url)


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


def errors():
    """Playwright is installed only where these tests run."""
    return import_module("playwright.sync_api")


def _axe_source():
    path = Path(os.environ.get("AGENTBOX_NODE", ""), "node_modules/axe-core/axe.min.js")
    if not path.exists():
        missing("set AGENTBOX_NODE to a folder where .ci/package.json is installed")
    return path.read_text()
