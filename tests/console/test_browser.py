"""Signing in and out, in headless Chromium."""

import json

import msgspec
import pytest

from agentbox.api.console import CreateSignInLink
from agentbox.api.devices import ListDevices
from agentbox.api.governance import GetApproval
from agentbox.nostr.event import sign
from tests.console.harness import visit as visit
from tests.governance.test_gate import ask
from tests.support.http_server import serving
from tests.support.long import long

pytestmark = long


def token_of(page):
    return json.loads(page.evaluate("localStorage.session"))["token"]


def sessions(box):
    return box.call(ListDevices(paired=False)).devices


def is_signed_in(page):
    page.get_by_role("navigation", name="Views").wait_for()
    return True


def sign_out(console):
    if console.size == "phone":
        console.page.get_by_role("button", name="More").click()
    console.page.get_by_role("button", name="Sign out").click()


def test_new_tabs_are_signed_in_and_signing_out_ends_them_all(box, console):
    page = console.sign_in(box, "phones")
    assert "code=" not in page.url
    tab = console.new_tab()
    sign_out(console)
    assert console.sees("agentbox open") and console.sees("agentbox open", tab)
    assert sessions(box) == []
    console.check("sign-in")


def test_signing_out_while_the_box_is_down_destroys_the_sessions_key(box, console):
    page = console.sign_in(box, "phones")
    stored = page.evaluate("localStorage.session")
    box.stop()
    sign_out(console)
    assert console.sees("agentbox open")
    box.start()
    page.evaluate("stored => localStorage.session = stored", stored)
    page.reload()
    assert console.sees("no longer signed in")


def test_a_used_link_signs_nobody_out_and_tells_a_new_browser_what_to_do(box, console, new_console):
    first, second = console, new_console(console.size)
    used = box.call(CreateSignInLink()).url
    first.page.goto(used)
    first.page.wait_for_url("**/#/welcome")
    first.sign_in(box, "phones")
    (session,) = sessions(box)
    first.page.goto(used)
    first.page.wait_for_url("**/#/welcome")
    first.visit("Phones")
    assert [each.id for each in sessions(box)] == [session.id]
    second.page.goto(used)
    assert second.sees("has been used") and second.sees("agentbox open")


def test_a_link_whose_answer_was_lost_can_be_tried_again(box, desktop):
    def lose(route):
        route.fetch()
        route.abort()

    desktop.page.route("**/redeem", lose, times=1)
    desktop.page.goto(box.call(CreateSignInLink()).url)
    desktop.page.get_by_role("button", name="Try again").click()
    assert is_signed_in(desktop.page)
    assert len(sessions(box)) == 1


def test_an_address_waits_while_another_tab_signs_in(box, desktop):
    waiting = desktop.context.new_page()
    waiting.goto(f"{box.url}/console/#/phones")
    assert desktop.sees("agentbox open", waiting)
    desktop.sign_in(box)
    assert desktop.sees("No phone is paired yet", waiting)


def test_a_session_outlasts_a_restart_and_a_wrong_clock(box, desktop, skip_ahead):
    desktop.sign_in(box, "phones")
    box.stop()
    assert desktop.sees("Trying again")
    skip_ahead(3600)
    box.start().device()
    assert desktop.sees("npub1")
    assert not desktop.page.get_by_text("Trying again").is_visible()


def test_it_works_by_a_tunnel_from_another_port_and_under_a_sub_path(start_box, desktop):
    def forward(route):
        if route.request.url.endswith("/stream"):  # Playwright cannot pass on an endless answer.
            return route.abort()
        return route.fulfill(response=route.fetch(url=route.request.url.replace(near, box.url)))

    box = start_box('[server]\npublic_urls = ["https://box.example/agents"]')
    near = "http://localhost:8485/home/box"
    desktop.page.route("http://localhost:8485/**", forward)
    desktop.page.goto(box.call(CreateSignInLink()).url.replace(box.url, near))
    desktop.visit("Phones")
    assert desktop.sees("This browser")


def test_the_front_page_leads_to_the_console_where_an_extension_signs_in(box, desktop):
    page, key = desktop.page, box.device()
    page.expose_function("signEvent", lambda draft: msgspec.to_builtins(sign(key, **draft)))
    page.add_init_script("window.nostr = {signEvent: draft => signEvent(draft)}")
    page.goto(box.url)
    page.get_by_text("Sign in with a Nostr key").click()
    page.get_by_role("button", name="Use a Nostr extension").click()
    assert is_signed_in(page)


def test_plain_http_to_another_host_says_why_it_cannot_sign_in(box, desktop):
    def from_the_box(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace(other, box.url)))

    other = "http://box.test:8484"
    desktop.page.route(f"{other}/**", from_the_box)
    desktop.page.goto(box.call(CreateSignInLink()).url.replace(box.url, other))
    assert desktop.sees("This address is not secure") and desktop.sees("ssh -L 8484")
    assert sessions(box) == []
    desktop.problems[:] = [each for each in desktop.problems if not str(each).startswith(other)]


def test_no_copied_token_other_origin_or_stored_page_can_use_the_session(box, desktop):
    asked, html = ask(box), {"Content-Type": "text/html"}
    script = "<script>document.title = 'ran'</script>"
    box.http("PUT", box.pod + "page.html", box.operator, script, html)
    public = """@prefix acl: <http://www.w3.org/ns/auth/acl#> .
    <#all> a acl:Authorization; acl:agentClass <http://xmlns.com/foaf/0.1/Agent>;
        acl:accessTo <page.html>; acl:mode acl:Read .
    <#me> a acl:Authorization; acl:agent <did:nostr:%s>;
        acl:accessTo <page.html>; acl:mode acl:Control ."""
    turtle = {"Content-Type": "text/turtle"}
    box.http("PUT", box.pod + "page.html.acl", box.operator, public % box.operator.pubkey, turtle)
    page = desktop.sign_in(box, "phones")
    copied = {"Authorization": f"Bearer {token_of(page)}"}
    assert box.http("GET", "/v1/status", headers=copied).status_code == 401
    with pytest.raises(Exception, match="not extractable"):
        page.evaluate("""async () => {
            const { privateKey } = await (await import('./browser-key.js')).browserKey()
            await crypto.subtle.exportKey('jwk', privateKey)
        }""")
    attempt = """async url => {
        const found = []
        try { found.push(...Object.keys(localStorage)) } catch {}
        try { found.push(...await indexedDB.databases()) } catch {}
        const body = '{"outcome":"approve"}'
        await fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include', body})
        return found
    }"""
    with serving(lambda _: (200, b"<p>elsewhere", html)) as other:
        for url in (other.url, box.pod + "page.html"):
            assert page.goto(url).status == 200
            assert page.title() != "ran"
            assert page.evaluate(attempt, f"{box.url}/v1/approvals/{asked.code}/decide") == []
    assert box.call(GetApproval(asked.code)).status == "pending"


def test_it_can_be_installed_and_has_a_page_for_when_the_box_is_down(box, new_console):
    console = new_console("phone", service_workers="allow")
    page = console.pair(box, "phones")
    page.evaluate("navigator.serviceWorker.ready.then(() => {})")
    manifest = console.context.new_cdp_session(page).send("Page.getAppManifest")
    assert manifest["errors"] == []
    for icon in json.loads(manifest["data"])["icons"]:
        assert box.http("GET", f"/console/{icon['src']}").status_code == 200
    box.stop()
    page.reload()
    page.get_by_role("heading", name="The box does not answer").wait_for()
    console.check("offline")
    box.start()
    page.get_by_role("heading", name="Phones", exact=True).wait_for()  # By itself, and in place.
