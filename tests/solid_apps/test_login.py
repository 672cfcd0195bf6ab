"""The provider's protocol, and the consent."""

import json
import time

import jwt
import pytest

from agentbox.api.access import ListGrants, UnpairDevice
from agentbox.api.apps import DecideLogin, EndApp, GetLogin, GetWebId, ListApps
from agentbox.api.governance import DecideApproval, GetApproval, ListApprovals
from agentbox.api.notices import ListNotices
from agentbox.errors import Conflict, Forbidden, NotFound
from agentbox.identity.rights import Role
from agentbox.solid_apps import logins
from tests.pod.provider import new_key, public_jwk, thumbprint
from tests.solid_apps.support import REDIRECT, App, claims_of, query_of, reach
from tests.support.box import ThreadedBox
from tests.support.long import long


def publish(site, name, **changed):
    url = f"{site.url}/{name}"
    document = {"client_id": url, "client_name": "Recipes", "redirect_uris": [REDIRECT]}
    site.documents[f"/{name}"] = ("application/ld+json", json.dumps(document | changed))
    return url


def test_a_login_gives_tokens_that_the_published_key_verifies(shared, app):
    """Solid-OIDC, DPoP-bound OIDC ID Token; RFC 9207."""
    provider = shared.http("GET", "/.well-known/openid-configuration").json()
    code = app.begin(nonce="n-1")
    shared.call(DecideApproval(code, "approve"))
    back = app.wait(code)
    assert back.headers["Location"].startswith(f"{REDIRECT}?")
    assert (query_of(back)["iss"], query_of(back)["state"]) == (provider["issuer"], "s 1")
    tokens = app.redeem(query_of(back)["code"]).json()

    [key] = shared.http("GET", provider["jwks_uri"]).json()["keys"]
    assert "d" not in key and tokens["token_type"] == "DPoP"
    identity = shared.call(GetWebId())
    for name, audience in (("access_token", "solid"), ("id_token", app.id)):
        claims = jwt.decode(tokens[name], jwt.PyJWK(key), audience=audience, issuer=identity.issuer)
        assert claims["webid"] == identity.webid == f"{shared.pod}profile/card#me"
        assert claims["cnf"] == {"jkt": thumbprint(public_jwk(app.key))}
    assert claims["nonce"] == "n-1"


def test_a_page_that_sends_credentials_can_read_the_providers_description(shared):
    origin = "https://todo.example"
    answer = shared.http("GET", "/.well-known/openid-configuration", headers={"Origin": origin})
    assert answer.headers["Access-Control-Allow-Origin"] == origin
    assert answer.headers["Access-Control-Allow-Credentials"] == "true"


def test_the_waiting_page_and_the_request_show_one_code_and_the_true_origin(shared):
    app = App(shared, name='<b>Bank</b>\n‮"', redirect="https://other.example:8443/x?y")
    code = app.begin()
    page = app.wait(code).text
    summary = shared.call(GetApproval(code)).summary
    assert code in page and "<b>" not in page and "https://other.example:8443<" in page
    assert 'https://other.example:8443, which calls itself "<b>Bank</b> \\""' in summary
    assert "other people's servers" in summary
    shared.call(DecideLogin(code, True))


def test_a_refusal_returns_to_the_app_with_no_code_and_no_grant(shared, app):
    code = app.begin()
    shared.call(DecideApproval(code, "reject"))
    back = query_of(app.wait(code))
    assert back["error"] == "access_denied" and "code" not in back and "iss" in back
    assert not shared.call(ListApps()).apps
    with pytest.raises(Conflict):
        shared.call(DecideLogin(code, True))


def test_only_the_browser_that_asked_can_finish_and_only_once(shared, app):
    code = app.begin()
    shared.call(DecideLogin(code, True))
    assert [App(shared).wait(code).status_code, app.wait(code).status_code] == [404, 303]
    assert app.wait(code).status_code == 404


def test_a_reused_code_is_refused_and_ends_what_it_gave(app):
    code = app.allowed(reach(write="/a/"))
    assert app.redeem(code).is_success and app.status("GET", "/a/") == 200
    assert app.redeem(code).json()["error"] == "invalid_grant"
    assert app.status("GET", "/a/") == 401


def test_a_code_needs_its_own_verifier_client_redirect_and_key(shared, app):
    code = app.allowed(dpop_jkt=thumbprint(public_jwk(app.key)))
    other = App(shared)
    other.verifier, other.key = app.verifier, app.key
    refused = [
        app.redeem(code, code_verifier="x" * 43),
        app.redeem(code, code_verifier=""),
        app.redeem(code, redirect_uri=f"{REDIRECT}2"),
        app.redeem(code, key=new_key()),
        other.redeem(code),
    ]
    assert [answer.status_code for answer in refused] == [400] * 5
    secret, app.secret = app.secret, None
    assert app.redeem(code).json()["error"] == "invalid_client"
    app.secret = secret
    assert app.redeem(code).is_success


def test_a_code_and_a_token_expire(app, monkeypatch):
    app.log_in()
    code, now = app.allowed(), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 601)
    assert app.redeem(code).json()["error"] == "invalid_grant"
    assert app.status("GET", "/settings/") == 401
    app.tokens |= app.refresh().json()
    assert app.status("GET", "/settings/") == 200


@pytest.mark.parametrize(
    "changed",
    [
        {"redirect_uri": "https://elsewhere.example/back"},
        {"redirect_uri": f"{REDIRECT}/"},
        {"redirect_uri": None},
        {"client_id": "nobody"},
        {"code_challenge": None, "code_challenge_method": None},
        {"code_challenge_method": "plain"},
        {"response_type": "token"},
        {"state": ["a", "b"]},
        {"headers": {"Sec-Fetch-Dest": "iframe"}},
    ],
)
def test_a_bad_request_is_neither_redirected_nor_put_to_the_operator(shared, app, changed):
    before = shared.call(ListApprovals()).count
    answer = app.authorize(**changed)
    assert answer.status_code in (400, 403) and "Location" not in answer.headers
    assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
    assert shared.call(ListApprovals()).count == before


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "http://todo.example/",
        "https://bank.example@evil.example/",
        "https://evil.example\\.bank.example/",
        "https://b\u0430nk.example/",
        "https://todo.example/#x",
        "https://todo.example/\r\nSet-Cookie: a=b",
    ],
)
def test_a_redirect_uri_that_could_mislead_cannot_be_registered(shared, uri):
    answer = shared.http("POST", "/oidc/register", None, json.dumps({"redirect_uris": [uri]}))
    assert (answer.status_code, answer.json()["error"]) == (400, "invalid_redirect_uri")


def test_a_native_app_may_listen_on_any_port(shared):
    """RFC 8252, Loopback Interface Redirection."""
    app = App(shared, redirect="http://127.0.0.1:1/back")
    app.redirect = "http://127.0.0.1:50123/back"
    assert app.log_in().status("GET", "/settings/") == 200


def test_a_token_is_of_no_use_with_another_key_or_with_none(shared, app):
    app.log_in(reach(read="/"))
    used = app.headers("GET", shared.pod)
    as_bearer = {"Authorization": f"Bearer {app.tokens['access_token']}"}
    assert shared.http("GET", shared.pod, headers=used).status_code == 200
    assert shared.http("GET", shared.pod, headers=used).status_code == 401
    assert shared.http("GET", shared.pod, headers=as_bearer).status_code == 401
    assert app.status("GET", "/", key=new_key()) == 401
    unproved = app.browser.post("/oidc/token", data={"grant_type": "refresh_token"})
    assert unproved.json()["error"] == "invalid_dpop_proof"


def test_nothing_else_that_the_box_signed_or_that_names_its_key_is_an_access_token(app):
    app.log_in(reach(read="/"))
    real = app.tokens["access_token"]
    forged = jwt.encode(claims_of(real), new_key(), "ES256", jwt.get_unverified_header(real))
    for token in (app.tokens["id_token"], app.tokens["refresh_token"], app.id, forged):
        app.tokens["access_token"] = token
        assert app.status("GET", "/") == 401


def test_an_app_with_a_client_identifier_document_logs_in_and_refreshes_with_its_key(shared, site):
    app = App(shared, publish(site, "id"))
    code = app.begin()
    assert shared.call(GetLogin(code)).published_at == app.id
    shared.call(DecideLogin(code, True))
    assert (
        claims_of(app.redeem(query_of(app.wait(code))["code"]).json()["id_token"])["azp"] == app.id
    )
    assert app.refresh(new_key()).json()["error"] == "invalid_grant"
    assert {"access_token", "id_token"} <= app.refresh().json().keys()


def test_a_document_for_another_client_or_at_an_unlisted_private_address_is_refused(shared, site):
    copied = publish(site, "copy", client_id="https://todo.example/id")
    assert "another client_id" in App(shared, copied).authorize().text
    unlisted = publish(site, "unlisted").replace("http://127.0.0.1", "https://localhost")
    assert "private network" in App(shared, unlisted).authorize().text
    assert "/unlisted" not in site.asked


def test_a_reloaded_app_logs_in_again_without_asking_but_no_other_does(shared, app):
    assert query_of(app.authorize(prompt="none"))["error"] == "login_required"
    app.log_in()
    assert app.redeem(query_of(app.authorize(prompt="none"))["code"]).is_success
    twin = App(shared)
    twin.browser = app.browser
    assert query_of(twin.authorize(prompt="none"))["error"] == "login_required"
    shared.call(DecideLogin(app.begin(prompt="login"), True))


def test_logging_out_ends_that_browsers_login_and_no_other(shared, app):
    app.log_in()
    elsewhere = App(shared).log_in()
    asked = {"id_token_hint": app.tokens["id_token"], "post_logout_redirect_uri": REDIRECT}
    assert app.browser.get("/oidc/logout", params=asked).headers["Location"] == REDIRECT
    assert [one.status("GET", "/settings/") for one in (app, elsewhere)] == [401, 200]
    assert app.refresh().status_code == 400
    assert query_of(app.authorize(prompt="none"))["error"] == "login_required"
    asked["post_logout_redirect_uri"] = "https://elsewhere.example/"
    assert "Location" not in app.browser.get("/oidc/logout", params=asked).headers


def test_after_a_log_out_an_unlisted_address_gets_a_link_if_it_is_the_apps_own(app):
    app.log_in()
    for wanted, is_linked in [
        ("https://todo.example/bye", True),
        ("https://elsewhere.example/", False),
        ("javascript:alert(1)", False),
    ]:
        asked = {"id_token_hint": app.tokens["id_token"], "post_logout_redirect_uri": wanted}
        page = app.browser.get("/oidc/logout", params=asked)
        assert (page.status_code, f'href="{wanted}"' in page.text) == (200, is_linked)


def test_at_a_public_address_the_page_says_how_to_sign_the_console_in_there(start_box, app):
    assert "open --public" not in app.wait(app.begin()).text
    box = start_box('[server]\npublic_urls = ["https://box.example"]\n')
    app, host = App(box), {"Host": "box.example"}
    begun = app.authorize(headers=host)
    cookie = begun.headers["Set-Cookie"].partition(";")[0]
    page = app.browser.get(f"/oidc/{begun.headers['Location']}", headers=host | {"Cookie": cookie})
    assert "agentbox open --public" in page.text


def test_an_ended_app_stays_out_even_after_a_new_consent(shared, app):
    app.log_in()
    [grant] = shared.call(ListGrants(Role.APP))
    assert (grant.note, grant.scope) == ("Todo", "https://todo.example")
    shared.call(EndApp("todo"))
    App(shared).log_in()
    assert app.status("GET", "/settings/") == 401
    assert app.refresh().json()["error"] == "invalid_grant"
    assert query_of(app.authorize(prompt="none"))["error"] == "login_required"


def test_a_phone_allows_only_what_is_proposed_and_that_ends_with_its_pairing(shared, app):
    App(shared).log_in(reach(control="/shown/"))
    phone, code = shared.device(), app.begin()
    with pytest.raises(Forbidden):
        shared.call(DecideLogin(code, True, reach(write="/")), phone)
    shared.call(DecideApproval(code, "approve"), phone)
    app.redeem(query_of(app.wait(code))["code"])
    assert [app.status("GET", path) for path in ("/shown/", "/shown/.acl")] == [200, 403]
    shared.call(UnpairDevice(phone.pubkey))
    assert App(shared).log_in().status("GET", "/shown/") == 200
    assert app.status("GET", "/shown/") == 401


def test_a_standing_rule_lets_no_login_through(shared, app):
    shared.call(DecideApproval(app.begin(), "approve", always_seconds=600))
    code = App(shared).begin()
    assert shared.call(GetLogin(code)).status == "waiting"
    shared.call(DecideLogin(code, True))


def test_a_script_logs_in_with_its_secret_until_it_is_ended(shared):
    script = App.script(shared, reach(write="/backups"))
    assert script.status("POST", "/backups/") == 201
    assert (
        App(shared, script.id, "wrong").ask_for_tokens(grant_type="client_credentials").status_code
        == 401
    )
    assert App(shared).ask_for_tokens(grant_type="client_credentials").status_code == 400
    shared.call(EndApp(script.id[:8]))
    assert script.status("GET", "/backups/") == 401
    assert script.ask_for_tokens(grant_type="client_credentials").status_code == 401


def test_strangers_cause_few_requests_and_cannot_keep_the_operator_out(box, monkeypatch):
    monkeypatch.setattr(logins, "MAX_WAITING_LOGINS", 8)
    stranger, app = App(box), App(box, name="Mine")
    codes = [stranger.begin() for _ in range(logins.MAX_UNANSWERED_LOGINS)]
    codes += [App(box).begin() for _ in range(6)]
    assert box.call(ListApprovals()).count == logins.MAX_UNANSWERED_LOGINS
    assert len(box.call(ListNotices())) == logins.MAX_UNANSWERED_LOGINS
    assert box.call(GetLogin(codes[0])).status == "waiting"
    with pytest.raises(NotFound):
        box.call(GetLogin(codes[5]))
    assert "agentbox app allow" in app.wait(app.begin()).text
    assert app.log_in().status("GET", "/settings/") == 200


def test_a_restart_keeps_logins_and_withdraws_the_requests_that_waited(box):
    app = App(box).log_in()
    app.begin()
    box.restart()
    assert app.status("GET", "/settings/") == 200 and app.refresh().is_success
    assert box.call(ListApprovals()).count == 0


def test_each_public_url_is_the_issuer_of_its_own_webid(tmp_path):
    urls = ["https://box.example/home", "https://box.test", "http://box.lan"]
    box = ThreadedBox(tmp_path / "home", f"[server]\npublic_urls = {json.dumps(urls)}\n").start()
    try:
        for url in urls[:2]:
            host = {"Host": url.split("/")[2]}
            provider = box.http("GET", "/.well-known/openid-configuration", headers=host).json()
            as_triples = host | {"Accept": "application/n-triples"}
            profile = box.http("GET", f"{box.pod}profile/card", headers=as_triples).text
            assert provider["issuer"] == f"{url}/" and f"#oidcIssuer> <{url}/>" in profile
        app = App(box)
        cookie = app.authorize().headers["Set-Cookie"]
        assert "Path=/home/oidc/wait/" in cookie and "Secure" in cookie and "HttpOnly" in cookie
        assert "needs https" in app.authorize(headers={"Host": "box.lan"}).text
    finally:
        box.stop()


@long
def test_the_commands_allow_list_change_and_end_apps(shared, app):
    code = app.begin()
    assert "write /todo/" in shared.cli("app", "allow", code.upper(), "--write", "todo")
    app.redeem(query_of(app.wait(code))["code"])
    assert "https://todo.example write /todo/ Todo" in shared.cli("grants")
    shared.cli("app", "set", "https://todo.example/", "--read", "/todo/")
    assert [app.status(method, "/todo/") for method in ("GET", "POST")] == [200, 403]
    lines = shared.cli("app", "add", "backup", "--read", "/", "--for", "1h").split()
    script = App(shared, *(line.partition("=")[2] for line in lines[1:]))
    assert script.ask_for_tokens(grant_type="client_credentials").is_success
    assert [one["name"] for one in shared.cli_json("app", "list")] == ["backup", "Todo"]
    shared.cli("app", "end", "Todo")
    assert app.status("GET", "/todo/") == 401


def revoke(app, token):
    url = app.browser.get("/.well-known/openid-configuration").json()["revocation_endpoint"]
    return app.browser.post(url, data={"token": token}, auth=(app.id, app.secret))


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_an_app_ends_its_own_login_by_revoking_either_token(shared, app, kind):
    """RFC 7009, Token Revocation."""
    token = app.log_in().tokens[kind]
    assert revoke(app, "no token of ours").status_code == 200
    assert revoke(App(shared), token).status_code == 400
    assert app.status("GET", "/settings/") == 200

    assert revoke(app, token).status_code == 200
    assert (app.status("GET", "/settings/"), app.refresh().status_code) == (401, 400)


def test_revoking_a_scripts_token_does_not_cost_it_its_credentials(shared):
    script = App.script(shared, reach(read="/"))
    assert revoke(script, script.tokens["access_token"]).json()["error"] == "unsupported_token_type"
    assert script.status("GET", "/") == 200
