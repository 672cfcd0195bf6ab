"""What befalls a person in the middle of an action.

Each gets the console, the tab in which the action is ready but for its last button, a function that
waits until it has happened, and whether the person would do it again when in doubt.
"""

import re
from contextlib import suppress
from dataclasses import replace

from tests.console.actions.steps import click
from tests.console.harness import errors

_CLICK_AGAIN = """button => {
    window.clickedAgain = new Promise(done => button.addEventListener('click', first => {
        const { clientX, clientY } = first
        const click = {clientX, clientY, detail: 1, bubbles: true, cancelable: true}
        setTimeout(() => {
            const target = document.elementFromPoint(clientX, clientY)
            target.dispatchEvent(new MouseEvent('click', click))
            done()
        }, 200)
    }, {once: true}))
}"""
# Playwright's routes would not do, since they drop a body that is a file.
_CUT = """cuts => {
    const fetch = window.fetch
    const prepares = /v1\\/(render|runtimes\\/models|work\\/artifacts)/
    window.cuts = cuts
    window.fetch = async (url, options) => {
        const acts = (options?.method ?? 'GET') !== 'GET' && !prepares.test(url)
        if (!acts || !cuts.length) return fetch(url, options)
        if (cuts[0] !== 'lose the request') await fetch(url, options)
        if (cuts.shift() === 'hold the answer') await new Promise(() => {})
        throw new TypeError('Failed to fetch')
    }
}"""


def double_click(_, tab, happened, _in_doubt):
    """Two separate clicks on one spot, as a double tap is.

    The page times the second, since a busy machine would delay one that came from here.
    """
    tab.last_button.evaluate(_CLICK_AGAIN)
    click(tab.last_button)
    with suppress(errors().Error):  # The first click may have led to another site.
        tab.page.evaluate("window.clickedAgain")
    happened()


def second_tab(console, tab, happened, in_doubt):
    """It has the same action ready, and its button is pressed too, if that stays."""
    other = replace(tab, page=console.new_tab())
    other.prepare()
    tab.finish()
    happened()
    if in_doubt and other.is_ready:
        other.try_again()
    other.page.close()


def reload(_, tab, happened, in_doubt):
    """After the box has acted, and before its answer comes."""
    tab.page.evaluate(_CUT, ["hold the answer"])
    tab.last_button.press("Enter")
    tab.page.wait_for_function("() => cuts.length === 0")
    tab.page.reload()
    tab.page.locator("main h1").wait_for(state="attached")
    happened()
    if in_doubt:
        tab.start_again()


def cut_connection(console, tab, happened, in_doubt):
    """The first try never arrives, and the second gets no answer."""
    tab.page.evaluate(_CUT, ["lose the request", "lose the answer"])
    tab.finish()
    console.sees(re.compile("does not answer|not sent", re.IGNORECASE))
    tab.try_again()
    tab.page.wait_for_function("() => cuts.length === 0")
    happened()
    if in_doubt:
        tab.try_again()
