"""A page on Inrupt's browser client logs in through the consent page; and the Apps view."""

import json
import os
from pathlib import Path

import pytest

from agentbox.api.apps import AddScript, GetLogin, ListApps
from agentbox.api.governance import DecideApproval
from tests.pod.provider import Provider
from tests.solid_apps.support import TURTLE, App, reach
from tests.support.long import long
from tests.support.outside import missing

pytestmark = long
BUNDLE = "node_modules/@inrupt/solid-client-authn-browser/dist/solid-client-authn.bundle.js"
PAGE = """<!doctype html><title>Todo</title><script src="/inrupt.js"></script><script>
const session = solidClientAuthentication.getDefaultSession()
session.handleIncomingRedirect({restorePreviousSession: true}).then(() => {
  document.title = session.info.isLoggedIn ? session.info.webId : 'logged out'
})
async function send([method, url, body]) {
  const answer = await session.fetch(url, {method, body, headers: {'Content-Type': 'text/plain'}})
  return method === 'GET' && answer.ok ? answer.text() : answer.status
}
</script>"""


@pytest.fixture(scope="module")
def site():
    if not (bundle := Path(os.environ.get("AGENTBOX_NODE", ""), BUNDLE)).exists():
        missing("set AGENTBOX_NODE to a folder where .ci/package.json is installed")
    with Provider() as site:
        # Another site than the box's, so that cookies are treated as they are on the web.
        site.origin = site.url.replace("127.0.0.1", "localhost")
        site.documents["/"] = ("text/html", PAGE)
        site.documents["/inrupt.js"] = ("text/javascript; charset=utf-8", bundle.read_text())
        yield site


def has_title(page, title):
    page.wait_for_function("title => document.title === title", arg=title)
    return True


def begin(page, site, box, **options):
    """Gives the code on the waiting page."""
    page.goto(f"{site.origin}/")
    assert has_title(page, "logged out")
    options |= {"oidcIssuer": box.url, "redirectUrl": f"{site.origin}/", "clientName": "Todo"}
    page.evaluate("options => { session.login(options) }", options)
    return page.locator(".code").inner_text()


def test_a_page_logs_in_works_where_it_was_let_and_is_refused_once_ended(console, box, site):
    for path in ("photos/", "diary/"):
        box.http("PUT", box.pod + path, box.operator, "", TURTLE)
    page, webid = console.sign_in(box, "apps"), f"{box.pod}profile/card#me"
    console.check("apps-empty")
    begin(page, site, box)
    console.check("apps-waiting")
    console.press(page.get_by_role("link", name="Choose in the console"))
    assert console.sees(site.origin) and console.sees("other people\u2019s Solid servers")
    assert not page.get_by_text("someone else would be logged in").count()
    console.check("apps-consent")
    page.get_by_label("Make and use folders of its own").uncheck()
    page.get_by_label("/photos/").select_option("Read")
    page.get_by_label("Another folder").fill("todo")
    page.get_by_label("Access to it").select_option("Read and change")
    console.press(page.get_by_role("button", name="Allow"))
    assert has_title(page, webid)

    def send(method, path, body=None):
        return page.evaluate("send", [method, box.pod + path, body])

    assert [send("PUT", "todo/a.txt", "milk"), send("GET", "todo/a.txt")] == [201, "milk"]
    assert "ldp" in send("GET", "photos/")
    refused = [("PUT", "photos/a", "x"), ("GET", "diary/"), ("GET", "todo/.acl"), ("PUT", "new")]
    assert [send(*request) for request in refused] == [403] * 4
    page.reload()
    assert has_title(page, webid) and send("GET", "todo/a.txt") == "milk"

    box.call(AddScript("Nightly backup", reach(read="/ /sessions/"), 90 * 86400))
    tab = console.open("apps", console.context.new_page())
    console.check("apps-full", tab)
    console.press(tab.get_by_role("button", name="End Todo"))
    console.press(tab.get_by_role("dialog").get_by_role("button", name="End"))
    assert console.sees("Todo is ended", tab)
    assert [send("GET", path) for path in ("todo/a.txt", "photos/", "settings/")] == [401] * 3
    page.reload()
    assert has_title(page, "logged out")


def test_a_page_with_a_client_identifier_is_approved_by_a_phone_and_logs_out(page, start_box, site):
    box = start_box(f'[pod]\ntrusted_issuers = ["{site.origin}"]\n')
    home, client_id = f"{site.origin}/", f"{site.origin}/id"
    document = {"client_id": client_id, "redirect_uris": [home]}
    document["post_logout_redirect_uris"] = [home]
    site.documents["/id"] = ("application/ld+json", json.dumps(document))
    box.call(DecideApproval(begin(page, site, box, clientId=client_id), "approve"), box.device())
    assert has_title(page, f"{box.pod}profile/card#me")
    assert page.evaluate("send", ["PUT", f"{box.pod}todo/a.txt", "milk"]) == 201
    with page.expect_navigation():
        page.evaluate("url => { session.logout({logoutType: 'idp', postLogoutUrl: url}) }", home)
    assert has_title(page, "logged out")
    assert [app.logins for app in box.call(ListApps()).apps] == [0]


def test_neither_the_consent_nor_the_waiting_page_can_be_framed(desktop, box, site):
    page = desktop.sign_in(box)
    code = begin(page, site, box)
    sources = [page.url, f"{desktop.url}#/apps/{code}"]
    frames = "".join(f'<iframe src="{source}"></iframe>' for source in sources)
    site.documents["/framing"] = ("text/html", frames)
    page.goto(f"{site.url}/framing")  # The box's own site, so that its cookies are sent too.
    assert [frame.url for frame in page.frames[1:]] == ["chrome-error://chromewebdata/"] * 2


def test_a_login_from_another_browser_is_shown_with_a_warning_and_a_phone_cannot_choose(
    desktop, box
):
    code = App(box, name="<img src=x>").begin()
    page = desktop.pair(box, "apps")
    page.get_by_role("link", name="Log in to https://todo.example").click()
    assert desktop.sees("someone else would be logged in") and desktop.sees("<img src=x>")
    assert not page.locator("main select").count()
    desktop.check("apps-consent-device")
    page.get_by_role("button", name="Deny").click()
    assert desktop.sees("The login is denied") and box.call(GetLogin(code)).status == "refused"


def test_a_scripts_secret_is_shown_once_and_works(desktop, box):
    page = desktop.sign_in(box, "apps")
    page.get_by_role("button", name="Add a script").click()
    page.get_by_label("Name").fill("backup")
    desktop.check("apps-script")
    page.get_by_role("button", name="Add", exact=True).click()
    lines = page.get_by_role("dialog").locator("pre").inner_text().split()
    script = App(box, *(line.partition("=")[2] for line in lines[1:]))
    assert script.ask_for_tokens(grant_type="client_credentials").is_success
    assert script.secret not in page.evaluate("JSON.stringify(localStorage)")
