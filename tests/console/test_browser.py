"""The console in headless Chromium."""

import json
import re

import msgspec
import pytest

from agentbox.api import work
from agentbox.api.agents import Chat
from agentbox.api.governance import GetApproval, PublishAcsp
from agentbox.api.knowledge import AddConcept
from agentbox.api.payments import GetBudget, ListReceipts, PayFetch
from agentbox.cli.demo import script
from agentbox.cli.demo.boxes import boxes
from agentbox.nostr.event import sign
from agentbox.nostr.keys import SecretKey
from tests.governance.test_gate import ask
from tests.governance.test_panels import DEFINITION
from tests.relay.client import Peer
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.phone import Phone

MARKUP = "<img src=x onerror=window.hacked=1><b>bold"


@pytest.fixture(scope="module")
def alice(browser):
    """A box with a past."""
    with boxes("alice", "bob") as (alice, bob):
        script.run(alice, bob)
        yield alice


def visit(page, view):
    page.get_by_role("navigation", name="Views").get_by_role(
        "link", name=re.compile(f"^{view}")
    ).click()
    page.get_by_role("heading", name=view, level=1).wait_for()


def sees(page, text):
    page.get_by_text(text).first.wait_for()
    return True


def test_sign_in_chat_by_keyboard_and_sign_out(box, page, sign_in):
    sign_in(box.call)
    assert "code=" not in page.url
    visit(page, "Chat")
    page.get_by_label("Message").fill("/note buy milk")
    page.keyboard.press("Enter")
    assert sees(page, "Noted in /notes/")
    page.keyboard.type("half a thought")
    box.call(Chat("assistant", "/help"))
    assert sees(page, "keep a note in the pod")
    assert page.get_by_label("Message").input_value() == "half a thought"
    token = json.loads(page.evaluate("localStorage.session"))["token"]
    page.get_by_role("button", name="Sign out").click()
    assert sees(page, "agentbox open")
    assert (
        box.http("GET", "/v1/status", headers={"Authorization": f"Bearer {token}"}).status_code
        == 401
    )


def test_a_nip_07_extension_signs_in(box, page):
    key = box.device()
    page.expose_function("signEvent", lambda draft: msgspec.to_builtins(sign(key, **draft)))
    page.add_init_script("window.nostr = {signEvent: draft => signEvent(draft)}")
    page.goto(f"{box.url}/console")
    page.get_by_role("button", name="Use a Nostr extension").click()
    assert sees(page, "Nothing waits for you")


def test_a_payment_appears_by_itself_and_is_approved(alice, page, sign_in):
    sign_in(alice)
    assistant, before = alice.as_agent("assistant"), alice(GetBudget()).spent_sats
    (url,) = {r.memo.split()[-1] for r in alice(ListReceipts()) if r.purpose == "fetch"}
    assistant(purchase := PayFetch(url, key="again", wait_seconds=0))
    assert sees(page, url)
    page.get_by_role("button", name="Approve").click()
    assert sees(page, "Nothing waits for you")
    assert assistant(purchase).receipt.outcome == "paid"
    visit(page, "Spending")
    assert sees(page, f"{before + 60} sats")


def test_a_trace_shows_its_diff_log_and_both_rankings(alice, page, sign_in):
    sign_in(alice)
    visit(page, "Work")
    page.get_by_text("Fix the date parser").click()
    assert sees(page, "+    day, month, year =")
    page.get_by_text("Log", exact=True).first.click()
    assert sees(page, "FAILED")
    assert sees(page, "would be 0.00")
    page.go_back()
    page.get_by_text("Parse time zones").click()
    for matcher, reason in [("speed-first", "other tasks"), ("trust-first", "1 verified task")]:
        page.get_by_role("link", name=matcher).click()
        page.locator("tbody tr:first-child", has_text=reason).wait_for()


def test_every_view_fits_a_phone(alice, page, sign_in):
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(alice)
    shown = {
        "Pod": "notes/",
        "Knowledge": "Limpet",
        "Peers": "coder",
        "Code": "Error",
        "Work": "verifier",
    }
    for view, text in (shown | {"Spending": "paid", "Chat": "buy milk", "Phones": "Pair"}).items():
        visit(page, view)
        assert sees(page, text)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_phone_pairs_by_the_code_that_the_console_shows(box, page, sign_in):
    sign_in(box.call)
    visit(page, "Phones")
    page.get_by_role("button", name="Show a pairing code").click()
    code = page.locator(".qr + ol .figure").inner_text()
    (phone := Phone(box, SecretKey.generate())).send(code)
    assert sees(page, phone.key.pubkey[:12])


def test_a_panels_button_answers_its_definition(box, page, sign_in):
    definition = box.call(PublishAcsp(31400, "jobs", DEFINITION), box.agent())
    sign_in(box.call)
    page.get_by_role("button", name="Go").click()
    (answer,) = eventually(lambda: Peer(box.relay, box.agent()).query({"kinds": [31403]}))
    assert (["e", definition["id"]] in answer["tags"], json.loads(answer["content"])["action"]) == (
        True,
        "go",
    )


def test_markup_shows_as_text_everywhere(box, page, sign_in):
    agent, field = box.agent(), {"name": "n", "field_type": "string", "label": MARKUP}
    box.call(Chat("assistant", MARKUP))
    box.call(work.PostTask(MARKUP))
    box.call(AddConcept(MARKUP, MARKUP))
    box.cli("pod", "put", f"/{MARKUP}.html", stdin=MARKUP)
    box.call(PublishAcsp(31400, "x", DEFINITION | {"title": MARKUP, "fields": [field]}), agent)
    box.call(PublishAcsp(31401, "x", {"n": MARKUP}), agent)
    ask(box, title=MARKUP, what=MARKUP)
    sign_in(box.call)
    for view in ("Now", "Chat", "Work", "Knowledge", "Pod"):
        visit(page, view)
        assert sees(page, MARKUP)
        assert page.locator("main img, main b").count() == 0
    page.get_by_role("link", name=MARKUP).click()
    page.locator("pre", has_text=MARKUP).wait_for()
    assert page.evaluate("window.hacked") is None


def test_neither_another_origin_nor_a_stored_page_can_use_the_login(box, page, sign_in):
    asked, html = ask(box), {"Content-Type": "text/html"}
    box.http(
        "PUT", box.pod + "page.html", box.operator, "<script>document.title = 'ran'</script>", html
    )
    public = """@prefix acl: <http://www.w3.org/ns/auth/acl#> .
    <#all> a acl:Authorization; acl:agentClass <http://xmlns.com/foaf/0.1/Agent>;
        acl:accessTo <page.html>; acl:mode acl:Read .
    <#me> a acl:Authorization; acl:agent <did:nostr:%s>;
        acl:accessTo <page.html>; acl:mode acl:Control ."""
    turtle = {"Content-Type": "text/turtle"}
    box.http("PUT", box.pod + "page.html.acl", box.operator, public % box.operator.pubkey, turtle)
    sign_in(box.call)
    attempt = """async url => {
        let token
        try { token = localStorage.session } catch {}
        const body = '{"outcome":"approve"}'
        await fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include', body})
        return token ?? null
    }"""
    with serving(lambda _: (200, b"<p>elsewhere", html)) as other:
        for url in (other.url, box.pod + "page.html"):
            assert page.goto(url).status == 200
            assert page.title() != "ran"
            assert page.evaluate(attempt, f"{box.url}/v1/approvals/{asked.code}/decide") is None
    assert box.call(GetApproval(asked.code)).status == "pending"


def test_a_double_click_on_approve_does_not_approve_the_next_request(box, page, sign_in):
    asked = [ask(box, title, title) for title in ("Read the news", "Wire the savings")]
    sign_in(box.call)
    approve = page.get_by_role("button", name="Approve").first
    approve.click(trial=True)
    spot = approve.bounding_box()
    # The second click comes at the very moment when the next request takes the place of the first.
    page.evaluate(
        """([x, y]) => new MutationObserver((_, observer) => {
            if (document.querySelectorAll('article.attention').length > 1) return
            observer.disconnect()
            window.clicked = document.elementFromPoint(x, y)
            clicked.click()
        }).observe(document.body, { childList: true, subtree: true })""",
        [spot["x"] + 5, spot["y"] + 5],
    )
    approve.click()
    page.wait_for_function("() => window.clicked?.textContent === 'Approve'")
    page.get_by_role("button", name="Deny").click()
    assert sees(page, "Nothing waits for you")
    ended = sorted(box.call(GetApproval(each.request_event_id)).status for each in asked)
    assert ended == ["approved", "rejected"]


def test_a_notice_appears_by_itself_as_text(box, page, sign_in):
    sign_in(box.call)
    box.cli("notify", MARKUP)
    assert sees(page, MARKUP)
    assert page.evaluate("window.hacked") is None
