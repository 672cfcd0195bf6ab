"""The time from following a link until a view is painted, in Chromium (AGENTBOX_CHROMIUM).

The first opening also loads the view's scripts. Each module gets a fresh box.
"""

import argparse
import pkgutil
from importlib import import_module
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks import console as package
from benchmarks.common import fresh_box
from tests.console.harness import Console, launch

ELSEWHERE = "nowhere"
OPEN = """async ([address, selector]) => {
    const painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)))
    const started = performance.now()
    location.hash = `#/${address}`
    while (!document.querySelector(selector)) {
        if (performance.now() - started > 30_000) throw Error(`${selector} never appeared`)
        await new Promise(done => setTimeout(done, 1))
    }
    await painted()
    return performance.now() - started
}"""


def time_views(browser, module, count, times):
    with fresh_box(getattr(module, "CONFIG", None)) as box:
        pages = module.fill(box, count)
        console = Console(browser)
        console.sign_in(box, ELSEWHERE)
        for address, selector in pages.items():
            waits = []
            for _ in range(1 + times):
                waits.append(console.page.evaluate(OPEN, [address, selector]))
                console.open(ELSEWHERE)
            print(f"{address[:40]:40} {waits[0]:9.0f} {median(waits[1:]):9.0f}", flush=True)
        console.close()


def main():
    known = [one.name for one in pkgutil.iter_modules(package.__path__) if one.name[0] != "_"]
    parser = argparse.ArgumentParser("python -m benchmarks.console", description=__doc__)
    parser.add_argument("views", nargs="*", metavar="VIEW", help=", ".join(known))
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--times", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.views) - set(known):
        parser.error(f"there is no {unknown.pop()!r}; choose from {', '.join(known)}")
    print(f"{f'With {options.items:,} items':40} {'first, ms':>9} {'later, ms':>9}")
    with sync_playwright() as driver:
        browser = launch(driver)
        for name in options.views or known:
            module = import_module(f"{package.__name__}.{name}")
            time_views(browser, module, options.items, options.times)


if __name__ == "__main__":
    main()
