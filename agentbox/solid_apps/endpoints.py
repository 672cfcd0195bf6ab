"""The provider's endpoints: those that an app's code calls, and those that a browser visits."""

import hmac
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from urllib.parse import parse_qsl, urlsplit

from aiohttp import web
from authlib.common.security import is_secure_transport
from authlib.oauth2 import OAuth2Error
from msgspec import Struct

from agentbox.core import dpop
from agentbox.core.authentication import token_id
from agentbox.core.core import Core
from agentbox.core.rate import Bucket
from agentbox.core.responses import json_response, read_body
from agentbox.errors import AgentboxError, Forbidden, Invalid, NotFound, RateLimited, Unauthorized
from agentbox.identity.rights import Grant
from agentbox.pod.access import app_tokens, reach
from agentbox.pod.access.apps import app_behind
from agentbox.pod.access.lookups import Lookups
from agentbox.pod.http.headers import for_every_answer, preflight
from agentbox.solid_apps import clients, names, pages
from agentbox.solid_apps.clients import Client
from agentbox.solid_apps.logins import LOGIN_SECONDS, WAIT_SECONDS, Logins, Waiting
from agentbox.solid_apps.oauth import Browser, Code, Request, Server
from agentbox.solid_apps.profile import Profile

MAX_FORM_BYTES = 16 * 1024
MAX_DOCUMENT_BYTES = 64 * 1024
FETCHES_AT_ONCE, FETCHES_PER_SECOND = 30, 2

_RETURNING = "browser+jwt"
_ERRORS = {
    clients.BadRedirect: "invalid_redirect_uri",
    Unauthorized: "invalid_dpop_proof",
}

Fields = Mapping[str, str]
Endpoint = Callable[["Endpoints", web.Request], Awaitable[web.Response]]


class _Returning(Struct):
    """A cookie by which an app logs in again when its page is reloaded, with no new consent."""

    sid: str
    client: str


def _for_programs(usual_error: str) -> Callable[[Endpoint], Endpoint]:
    """Any origin may call these, since no cookie counts there. Failures take OAuth's form."""

    def decorate(serve: Endpoint) -> Endpoint:
        @wraps(serve)
        async def answer(self: "Endpoints", request: web.Request) -> web.Response:
            try:
                if request.method == "OPTIONS":
                    response = web.Response(status=204, headers=preflight(request.headers))
                else:
                    response = await serve(self, request)
            except AgentboxError as error:
                code = _ERRORS.get(type(error), usual_error)
                status = 400 if isinstance(error, Unauthorized) else error.status
                text = str(error).encode(errors="replace").decode()
                response = json_response({"error": code, "error_description": text}, status)
            # As the pod does: some apps send every request with credentials, which `*` refuses.
            response.headers.update(for_every_answer(request.headers))
            response.headers["Cache-Control"] = "no-store"
            return response

        return answer

    return decorate


def _for_browsers(serve: Endpoint) -> Endpoint:
    @wraps(serve)
    async def answer(self: "Endpoints", request: web.Request) -> web.Response:
        try:
            if request.headers.get("Sec-Fetch-Dest", "document") != "document":
                raise Forbidden("A login cannot be inside another page. Open it in a tab.")
            response = await serve(self, request)
        except AgentboxError as error:
            response = pages.failure(str(error), error.status)
        except OAuth2Error as error:
            cause = error.description or error.error
            response = pages.failure(f"The app's request is refused: {cause}", 400)
        response.headers.update(pages.HEADERS)
        return response

    return answer


@dataclass
class Endpoints:
    core: Core
    logins: Logins
    profile: Profile
    lookups: Lookups
    _codes: dict[str, Code] = field(default_factory=dict)
    _fetches: Bucket = field(default_factory=partial(Bucket, FETCHES_AT_ONCE, FETCHES_PER_SECOND))

    @_for_programs("invalid_request")
    async def describe(self, request: web.Request) -> web.Response:
        """OpenID Connect Discovery."""
        base = self.core.addresses.base_for(request.headers)
        return json_response(
            {
                "issuer": names.issuer(base),
                "authorization_endpoint": base + names.AUTHORIZE,
                "token_endpoint": base + names.TOKEN,
                "registration_endpoint": base + names.REGISTER,
                "end_session_endpoint": base + names.LOG_OUT,
                "revocation_endpoint": base + names.REVOKE,
                "jwks_uri": base + names.KEYS,
                "scopes_supported": clients.SCOPES,
                "claims_supported": ["sub", "webid", "azp", "sid"],
                "subject_types_supported": ["public"],
                "response_types_supported": ["code"],
                "response_modes_supported": ["query"],
                "grant_types_supported": [
                    "authorization_code",
                    "refresh_token",
                    "client_credentials",
                ],
                "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
                "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
                "code_challenge_methods_supported": ["S256"],
                "id_token_signing_alg_values_supported": [app_tokens.ALGORITHM],
                "dpop_signing_alg_values_supported": dpop.ALGORITHMS,
                "authorization_response_iss_parameter_supported": True,
                "request_uri_parameter_supported": False,
            }
        )

    @_for_programs("invalid_request")
    async def keys(self, _: web.Request) -> web.Response:
        key = app_tokens.signing_key(self.core.signers.operator)
        return json_response({"keys": [key.as_dict(private=False)]})

    @_for_programs("invalid_client_metadata")
    async def register(self, request: web.Request) -> web.Response:
        body = await read_body(request.clone(client_max_size=MAX_FORM_BYTES))
        return json_response(clients.register(self.core.signers.operator, body), 201)

    @_for_programs("invalid_request")
    async def token(self, request: web.Request) -> web.Response:
        base = self._base(request)
        fields = await _fields(request)
        urls = self.core.addresses.urls(request.headers, names.TOKEN)
        proof = dpop.check(dpop.sent_with(request), "POST", urls, time.time())
        server = Server(self.core, base, self._codes, thumbprint=proof.thumbprint)
        response = server.create_token_response(Request("POST", base, fields, request.headers))
        await self.core.revoke_all(server.ended)
        if response.status == 200:  # Only now, so that a stranger's proofs cost no disk.
            await proof.spend(self.core.replay)
        return response

    @_for_programs("invalid_request")
    async def revoke(self, request: web.Request) -> web.Response:
        """RFC 7009. Either of a login's tokens ends the whole login."""
        base = self._base(request)
        server = Server(self.core, base, self._codes)
        asked = Request("POST", base, await _fields(request), request.headers)
        response = server.create_endpoint_response("revocation", asked)
        await self.core.revoke_all(server.ended)
        return response

    @_for_browsers
    async def authorize(self, request: web.Request) -> web.Response:
        base = self._base(request)
        fields = await _fields(request)
        client = await self._client(fields.get("client_id", ""))
        if not client.check_redirect_uri(redirect_uri := fields.get("redirect_uri", "")):
            raise Invalid(f"The app does not list {redirect_uri!r:.200} as a redirect URI.")
        asker = client.asker(redirect_uri)
        server = Server(self.core, base, self._codes, fetched=client)
        login = self._returning(request, server, client, asker.key)
        asked = Request("GET", base, fields, {})
        try:
            grant = server.get_consent_grant(asked, session=Browser(login))
        except OAuth2Error as error:
            if not error.redirect_uri:
                raise
            return server.handle_error_response(asked, error)
        if not grant.interactions:
            return server.create_authorization_response(asked, login, grant)
        waiting = await self.logins.begin(asker, base, client.only_for(redirect_uri), fields)
        response = web.Response(status=303, headers={"Location": f"wait/{waiting.code}"})
        page = names.WAIT + waiting.code
        _set_cookie(response, base, page, "login", waiting.secret, 2 * WAIT_SECONDS)
        return response

    @_for_browsers
    async def wait(self, request: web.Request) -> web.Response:
        waiting = self._waiting(request)
        if waiting.status == "waiting":
            addresses = self.core.addresses
            is_local = not self.core.settings.server.public_urls
            elsewhere = addresses.local if is_local and waiting.base != addresses.local else ""
            is_public = waiting.base == addresses.public != addresses.local
            return pages.waiting(waiting, console_at=elsewhere, is_public=is_public)
        waiting.is_finished = True
        server = Server(self.core, waiting.base, self._codes, fetched=waiting.client)
        login = server.login(waiting.login)
        if app := app_behind(self.core.grants, waiting.login):
            reads_settings = bool(reach.chosen(reach.from_modes(app.modes), reach.SETTINGS))
            await self.profile.complete(waiting.base, with_settings=reads_settings)
        asked = Request("GET", waiting.base, waiting.fields, {})
        grant = server.get_consent_grant(asked, session=Browser(login, just_settled=True))
        response = server.create_authorization_response(asked, login, grant)
        if login:
            returning = _Returning(login.term, token_id(waiting.client.id))
            value = app_tokens.sign(server.operator, _RETURNING, returning)
            name = _cookie_of(login.key)
            _set_cookie(response, waiting.base, names.AUTHORIZE, name, value, LOGIN_SECONDS)
        return response

    async def status(self, request: web.Request) -> web.Response:
        return json_response(self._waiting(request).status, 200, **{"Cache-Control": "no-store"})

    @_for_browsers
    async def log_out(self, request: web.Request) -> web.Response:
        """OpenID Connect RP-Initiated Logout. The ID token names the login that ends."""
        base = self._base(request)
        fields = await _fields(request)
        if "id_token_hint" not in fields:
            raise Invalid(
                "The app did not say which login to end. End the app under Apps in the console."
            )
        server = Server(self.core, base, self._codes)
        asked = Request("GET", base, fields, {})
        validate = partial(server.validate_endpoint_request, "end_session", asked)
        checked = dpop.refusing("ID token", validate)
        if checked.client and "post_logout_redirect_uri" in fields:
            with suppress(AgentboxError):  # The login ends even if the app cannot be reached.
                server.fetched = await self._client(checked.client.id)
                checked = validate()
        response = server.create_endpoint_response("end_session", checked)
        await self.core.revoke_all(server.ended)
        # Only a listed post_logout_redirect_uri may be redirected to, and Inrupt's library
        # registers none. So another address of the app's own gets a link.
        wanted = fields.get("post_logout_redirect_uri", "")
        is_the_apps = server.fetched is not None and server.fetched.has_origin_of(wanted)
        return response or pages.logged_out(back_to=wanted if is_the_apps else "")

    def _base(self, request: web.Request) -> str:
        if not is_secure_transport(base := self.core.addresses.base_for(request.headers)):
            raise Invalid(
                "A login needs https, unless the box is on localhost. Serve it over TLS, and put "
                "that URL in server.public_urls."
            )
        return base

    async def _client(self, client_id: str) -> Client:
        if clients.is_published(client_id):
            return await self.lookups.remember(("app", client_id), partial(self._fetch, client_id))
        if client := clients.known(self.core.signers.operator, self.core.grants, client_id):
            return client
        raise Invalid("This box does not know the app. Clear the app's data, and log in again.")

    async def _fetch(self, url: str) -> Client:
        if not self._fetches.take():
            raise RateLimited("Too many apps ask to log in at once. Try again in a minute.")
        try:
            reply = await self.lookups.fetch(url, "application/ld+json, application/json;q=0.9")
        except AgentboxError as error:
            raise Invalid(
                f"The app's client identifier document cannot be read: {str(error).rstrip('.')}. "
                "One without https, or on a private network, must be in pod.trusted_issuers."
            ) from None
        if len(reply.body) > MAX_DOCUMENT_BYTES:
            raise Invalid(f"A client identifier document may have {MAX_DOCUMENT_BYTES} bytes.")
        return clients.published(url, reply.body)

    def _waiting(self, request: web.Request) -> Waiting:
        """Only for the browser that began it, so that a link to the page is of no use."""
        waiting = self.logins.find(request.match_info["code"])
        shown = token_id(request.cookies.get("login", ""))
        if waiting.is_finished or not hmac.compare_digest(shown, token_id(waiting.secret)):
            raise NotFound(
                "This login is over, or it began in another browser, or cookies are blocked. "
                "Start it again in the app."
            )
        return waiting

    def _returning(
        self, request: web.Request, server: Server, client: Client, app: str
    ) -> Grant | None:
        cookie = request.cookies.get(_cookie_of(app), "")
        with suppress(Unauthorized):
            shown = app_tokens.verified(server.operator, _RETURNING, cookie, _Returning)
            login = server.login(shown.sid)
            if login and login.key == app and shown.client == token_id(client.id):
                return login
        return None


async def _fields(request: web.Request) -> Fields:
    text = request.rel_url.raw_query_string
    try:
        if request.method == "POST":
            text = (await read_body(request.clone(client_max_size=MAX_FORM_BYTES))).decode("ascii")
        pairs = parse_qsl(text.encode("ascii").decode(), errors="strict", max_num_fields=50)
    except ValueError:
        raise Invalid("Send at most 50 parameters, in UTF-8 and URL-encoded.") from None
    if len(fields := dict(pairs)) != len(pairs):  # RFC 6749, Protocol Endpoints.
        raise Invalid("A parameter is repeated. Send each one once.")
    return fields


def _cookie_of(app: str) -> str:
    return f"app-{app[:16]}"


def _set_cookie(
    response: web.Response, base: str, path: str, name: str, value: str, seconds: int
) -> None:
    response.set_cookie(
        name,
        value,
        max_age=seconds,
        path=urlsplit(base).path + path,
        secure=base.startswith("https:"),
        httponly=True,
        samesite="Lax",
    )
