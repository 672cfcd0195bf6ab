"""The Phones view, in headless Chromium."""

import re

from agentbox.api.access import ListGrants
from agentbox.api.devices import (
    ListDevices,
    RenameDevice,
)
from agentbox.api.governance import DecideApproval
from agentbox.identity.rights import Role
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip19 import npub
from tests.governance.test_gate import ask
from tests.support.long import long
from tests.support.phone import Phone

pytestmark = long


def names(box):
    return sorted(device.name for device in box.call(ListDevices(paired=True)).devices)


def paired(box, name):
    box.call(RenameDevice((key := box.device()).pubkey, name))
    return key


def in_row(page, text, button):
    return page.get_by_role("listitem").filter(has_text=text).get_by_role("button", name=button)


def in_dialog(page, opener, button):
    if not page.get_by_role("dialog").is_visible():
        opener.click()
    return page.get_by_role("dialog").get_by_role("button", name=button)


def test_a_browser_and_an_app_pair_and_show_with_names_npub_and_last_use(box, console, new_console):
    page = console.sign_in(box, "phones")
    console.check("phones-empty")
    console.press(page.get_by_role("button", name="Pair a phone"))
    code = page.locator(".phones-code").inner_text()
    console.check("phones-pairing")
    phone = new_console("phone")
    phone.page.goto(box.url)
    phone.page.get_by_text("Pair this device with a code").click()
    phone.page.get_by_label("Pairing code").fill(f" {code.lower()} ")
    phone.page.get_by_label("Name").fill("Ada's <b>Pixel")
    phone.page.get_by_role("button", name="Pair").click()
    assert console.sees("Ada's <b>Pixel is paired")

    console.press(page.get_by_role("link", name="In a Nostr app"))
    console.press(page.get_by_role("button", name="Show a pairing code"))
    app = Phone(box, SecretKey.generate())
    app.send(page.locator(".phones-code").inner_text())
    console.press(page.get_by_role("link", name="Done"))
    row = page.get_by_role("listitem").filter(has_text=npub(app.key.pubkey))
    row.get_by_text("Not used yet").wait_for()
    app.send("/status")
    row.get_by_text("Last used").wait_for()
    box.call(DecideApproval(ask(box).code, "approve", always_seconds=86400))
    assert console.sees("End now") and console.sees("This browser")
    console.check("phones-full")

    phone.visit("Phones")
    assert phone.sees("This device is paired") and phone.sees("End now")
    phone.page.goto(f"{box.url}/console/#/pod")
    assert phone.sees(re.compile("paired device", re.IGNORECASE))
    console.press(in_row(page, "Pixel", "Unpair"))
    console.press(page.get_by_role("dialog").get_by_role("button", name="Unpair"))
    assert phone.sees("no longer signed in")


def test_a_code_that_a_restart_ended_is_no_longer_shown(box, console):
    page = console.sign_in(box)
    for kind in ("browser", "app"):
        console.open(f"phones/pair/{kind}")
        page.get_by_role("button", name="Show a pairing code").click()
        code = page.locator(".phones-code").inner_text()
        page.reload()
        assert console.sees(code)
        box.restart()
        assert console.sees("That code no longer works")
        assert not page.get_by_text(code).count()


def test_revoking_another_browser_signs_it_out_and_leaves_this_one(box, desktop, new_console):
    other = new_console()
    other.sign_in(box, "phones")
    page = desktop.sign_in(box, "phones")
    in_dialog(page, page.get_by_role("button", name="Revoke"), "Revoke").click()
    assert other.sees("no longer signed in")
    assert len({token.proof for token in box.call(ListGrants(Role.TOKEN))}) == 1
