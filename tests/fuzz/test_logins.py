"""Whatever an app or a stranger sends to the identity provider is answered, never with a 500."""

import json
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from agentbox.errors import Invalid
from agentbox.solid_apps.clients import origin_of
from tests.fuzz.support import TEXTS, examples, spliced, spoilt
from tests.pod.provider import digest
from tests.solid_apps.support import REDIRECT, App
from tests.support.long import long

METADATA = {"client_name": "a", "redirect_uris": [REDIRECT], "post_logout_redirect_uris": []}
OPTIONS = ["nonce", "max_age", "claims", "id_token_hint", "request", "response_mode", "ui_locales"]


@pytest.fixture(scope="module")
def app(target):
    return App(target).log_in()


@examples(200)
@given(spliced(b"https://a.example:8/b?c", b"http://[::1]/", pieces=[b"@", b"\\", b"#", b":"]))
def test_a_redirect_uri_is_refused_or_leads_to_the_origin_that_is_shown(data):
    uri = data.decode(errors="surrogateescape")
    try:
        origin = origin_of(uri)
    except Invalid:
        return
    assert uri.isascii() and uri.startswith(origin) and not {"\\", "#", " "} & set(uri)
    if origin.startswith(("http://", "https://")):
        assert URL(uri).origin() == URL(origin)


@long
@examples(100)
@given(spoilt(METADATA | {"token_endpoint_auth_method": "none"}))
def test_any_registration_is_taken_or_refused(target, metadata):
    answer = target.http("POST", "/oidc/register", None, json.dumps(metadata))
    assert answer.status_code in (201, 400, 413)


@long
@pytest.mark.parametrize("endpoint", ["authorize", "token", "refresh", "logout"])
@examples(150)
@given(st.data())
def test_any_parameter_of_a_login_is_taken_or_refused(target, app, endpoint, data):
    """No client id here is a URL, so there is nothing to dial."""
    authorize = {"response_type": "code", "scope": "openid", "state": "a", "prompt": "none"}
    authorize |= {"code_challenge": digest("a"), "code_challenge_method": "S256"}
    sound = {
        "authorize": authorize,
        "token": {"grant_type": "authorization_code", "code": "a", "code_verifier": "a" * 43},
        "refresh": {"grant_type": "refresh_token", "refresh_token": app.tokens["refresh_token"]},
        "logout": {"id_token_hint": app.tokens["access_token"], "post_logout_redirect_uri": "a"},
    }[endpoint] | {"client_id": app.id, "client_secret": app.secret, "redirect_uri": REDIRECT}
    name = data.draw(st.sampled_from([*sound, *OPTIONS, "scope"]))
    odd = [*TEXTS, "e30.e30.", "W10.W10.a", "[" * 3000, '{"id_token": {"sub": 1}}', "-1"]
    form = urlencode(sound | {name: data.draw(st.sampled_from(odd))}, errors="surrogatepass")
    url = f"{target.url}/oidc/{endpoint.replace('refresh', 'token')}"
    answer = app.browser.post(url, content=form, headers={"DPoP": app.proof("POST", url)})
    assert answer.status_code < 500
    assert answer.headers.get("Location", REDIRECT).startswith((REDIRECT, "wait/"))
