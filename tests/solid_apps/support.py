"""A Solid app and its browser, written from the specifications. It signs with PyJWT."""

import secrets
import time
from urllib.parse import parse_qsl, urlsplit

import httpx
import jwt

from agentbox.api.apps import AddScript, DecideLogin, Place, Reach
from tests.pod.provider import digest, new_key, public_jwk

REDIRECT = "https://todo.example/back"
TURTLE = {"Content-Type": "text/turtle"}


def reach(new_folders=False, **levels):
    """Each level's paths, with spaces between them."""
    places = [Place(path, level) for level in levels for path in levels[level].split()]
    return Reach(tuple(places), new_folders)


def query_of(response):
    return dict(parse_qsl(urlsplit(response.headers["Location"]).query))


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


class App:
    def __init__(self, box, client_id=None, secret=None, name="Todo", redirect=REDIRECT):
        self.box, self.redirect, self.key = box, redirect, new_key()
        # It makes no TLS connection, and loading the certificates is slow.
        self.browser = httpx.Client(base_url=box.url, trust_env=False, verify=False)
        self.id, self.secret, self.tokens = client_id, secret, {}
        if client_id is None:
            metadata = {"client_name": name, "redirect_uris": [redirect]}
            metadata["post_logout_redirect_uris"] = [redirect]
            registered = self.browser.post("/oidc/register", json=metadata).json()
            self.id, self.secret = registered["client_id"], registered["client_secret"]

    @classmethod
    def script(cls, box, given, name="backup"):
        made = box.call(AddScript(name, given))
        app = cls(box, made.client_id, made.client_secret)
        app.tokens = app.ask_for_tokens(grant_type="client_credentials").json()
        return app

    def proof(self, method, url, key=None):
        key = key or self.key
        claims = {"htm": method, "htu": url, "iat": int(time.time()), "jti": secrets.token_hex(8)}
        return jwt.encode(claims, key, "ES256", {"typ": "dpop+jwt", "jwk": public_jwk(key)})

    def authorize(self, headers=None, **changed):
        self.verifier = secrets.token_urlsafe(40)
        fields = {"client_id": self.id, "redirect_uri": self.redirect, "response_type": "code"}
        fields |= {"scope": "openid offline_access webid", "state": "s 1", "prompt": "consent"}
        fields |= {"code_challenge": digest(self.verifier), "code_challenge_method": "S256"}
        sent = {name: value for name, value in (fields | changed).items() if value is not None}
        return self.browser.get("/oidc/authorize", params=sent, headers=headers)

    def begin(self, **changed):
        """Gives the short code."""
        answer = self.authorize(**changed)
        assert answer.status_code == 303, answer.text
        return answer.headers["Location"].removeprefix("wait/")

    def wait(self, code):
        return self.browser.get(f"/oidc/wait/{code}")

    def allowed(self, given=None, **changed):
        """Gives the authorization code."""
        code = self.begin(**changed)
        self.box.call(DecideLogin(code, True, given))
        return query_of(self.wait(code))["code"]

    def ask_for_tokens(self, key=None, **fields):
        url = f"{self.box.url}/oidc/token"
        auth = (self.id, self.secret) if self.secret else None
        headers = {"DPoP": self.proof("POST", url, key)}
        fields = {"client_id": self.id} | fields
        return self.browser.post(url, data=fields, auth=auth, headers=headers)

    def redeem(self, code, **changed):
        fields = {"grant_type": "authorization_code", "code": code}
        fields |= {"redirect_uri": self.redirect, "code_verifier": self.verifier}
        answer = self.ask_for_tokens(**fields | changed)
        if answer.is_success:
            self.tokens = answer.json()
        return answer

    def refresh(self, key=None):
        token = self.tokens["refresh_token"]
        return self.ask_for_tokens(key, grant_type="refresh_token", refresh_token=token)

    def log_in(self, given=None):
        self.redeem(self.allowed(given)).raise_for_status()
        return self

    def headers(self, method, url, key=None):
        token = self.tokens["access_token"]
        return {"Authorization": f"DPoP {token}", "DPoP": self.proof(method, url, key)}

    def send(self, method, path, body="", headers=TURTLE, key=None):
        """A path is from the root of the operator's pod."""
        url = self.box.pod + path[1:] if path.startswith("/") else path
        return self.box.http(method, url, None, body, self.headers(method, url, key) | headers)

    def status(self, *request, **options):
        return self.send(*request, **options).status_code
