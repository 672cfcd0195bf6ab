"""Authlib's authorization server, told how this box keeps clients, codes and tokens.

Its "user" is a login: the grant that a consent made for one browser, or a script's own.
"""

import secrets
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from aiohttp import web
from authlib.oauth2 import AuthorizationServer, OAuth2Error, OAuth2Request
from authlib.oauth2.rfc6749 import InvalidGrantError, TokenMixin, UnsupportedTokenTypeError, grants
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter
from authlib.oidc.core import OpenIDCode, OpenIDToken, UserInfo
from authlib.oidc.core.models import AuthorizationCodeMixin, AuthorizationSessionMixin
from authlib.oidc.rpinitiated import EndSessionEndpoint
from joserfc.jwk import KeySet
from msgspec import Struct

from agentbox.core.authentication import token_id
from agentbox.core.core import Core
from agentbox.core.responses import json_response
from agentbox.errors import Unauthorized
from agentbox.identity.rights import Grant, Role
from agentbox.pod.access import app_tokens
from agentbox.pod.access.apps import app_behind
from agentbox.solid_apps import clients, names
from agentbox.solid_apps.clients import Client

CODE_SECONDS = 60
TOKEN_SECONDS = 600
"""Other servers cannot learn that a grant has ended, and honour its last token for this long."""
SCRIPT_TOKEN_SECONDS = 3600
"""Inrupt's client does not ask for another."""
MAX_CODES = 1000

_REFRESH = "refresh+jwt"
_SILENT_FAILURES = ("login_required", "consent_required", "interaction_required")


class Request(OAuth2Request[Client, Grant]):
    def __init__(
        self, method: str, uri: str, fields: Mapping[str, str], headers: Mapping[str, str]
    ) -> None:
        super().__init__(method, uri, headers=headers)
        self.payload = BasicOAuth2Payload(fields)

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


@dataclass
class Code(AuthorizationCodeMixin):
    asked: Mapping[str, str]
    scope: str
    login: Grant
    base: str
    ends_at: float
    used: bool = False

    @property
    def code_challenge(self) -> str:
        return self.asked["code_challenge"]

    @property
    def code_challenge_method(self) -> str:
        return self.asked["code_challenge_method"]

    def get_redirect_uri(self) -> str:
        return self.asked["redirect_uri"]

    def get_scope(self) -> str:
        return self.scope

    def get_nonce(self) -> str | None:
        return self.asked.get("nonce")

    def get_auth_time(self) -> int:
        return self.login.issued_at


class _Refresh(Struct):
    sid: str
    client: str
    base: str
    scope: str
    jkt: str | None
    """RFC 9449: bound to the key only if its client has no secret."""


@dataclass
class _RefreshToken(TokenMixin):
    claims: _Refresh

    def check_client(self, client: Client) -> bool:
        return self.claims.client == token_id(client.id)

    def get_scope(self) -> str:
        return self.claims.scope


class Browser(AuthorizationSessionMixin):
    def __init__(self, login: Grant | None, *, just_settled: bool = False) -> None:
        super().__init__()
        self._login, self._just_settled = login, just_settled

    def get_user(self) -> Grant | None:
        return self._login

    def get_interaction_time(self, request: object, interaction: str) -> float | None:
        return self._login.issued_at if self._login else None

    def is_interaction_done(self, request: object, interaction: str) -> bool:
        return self._just_settled

    def can_redirect_error(self, request: object, error: OAuth2Error) -> bool:
        """Anyone can register any URI (RFC 9700, Authorization Server as Open Redirector)."""
        return bool(self._login) or self._just_settled or error.error in _SILENT_FAILURES


class Server(AuthorizationServer[Client, Grant, web.Response]):
    """Serves one request. It does no I/O, and leaves in `ended` the logins to revoke."""

    defer_anonymous_errors = False

    def __init__(
        self,
        core: Core,
        base: str,
        codes: dict[str, Code],
        *,
        fetched: Client | None = None,
        thumbprint: str = "",
    ) -> None:
        super().__init__()
        self.core, self.base, self.codes = core, base, codes
        self.operator = core.signers.operator
        self.fetched = fetched
        self.thumbprint = thumbprint
        """That of the request's DPoP key."""
        self.issued_for: Grant | None = None
        self.ended: list[Grant] = []
        self.register_token_generator("default", self._tokens)
        self.register_grant(_CodeGrant, [_Pkce(), _CodeIdToken(self)])
        self.register_grant(_RefreshGrant, [_IdToken(self)])
        self.register_grant(_ScriptGrant)
        self.register_endpoint(_LogOut())
        self.register_endpoint(_Revocation(self))
        self.register_extension(_Issuer(names.issuer(base)))

    def login(self, term: str) -> Grant | None:
        """If it still stands."""
        if app_behind(self.core.grants, term) is None:
            return None
        return next(self.core.grants.lineage((term,)))

    def query_client(self, client_id: str) -> Client | None:
        if self.fetched and self.fetched.id == client_id:
            return self.fetched
        return clients.known(self.operator, self.core.grants, client_id)

    def resolve_jwks(self) -> KeySet:
        return KeySet([app_tokens.signing_key(self.operator)])

    def create_oauth2_request(self, request: Request) -> Request:
        return request

    def save_token(self, token: dict[str, Any], request: object) -> None:
        """A token is signed, and names the grant with which it ends."""

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""

    def handle_response(
        self, status: int | None, body: object, headers: Iterable[tuple[str, str]]
    ) -> web.Response:
        if isinstance(body, dict):
            return json_response(body, status or 200, **dict(headers))
        return web.Response(status=status or 200, headers=dict(headers))

    def _tokens(
        self, client: Client, user: Grant | None, scope: str | None, **_: object
    ) -> dict[str, Any]:
        login = user or (client.script and self.login(client.script.term))
        if login is None:
            raise InvalidGrantError("The grant has ended.")
        self.issued_for = login
        now = int(time.time())
        seconds = SCRIPT_TOKEN_SECONDS if client.script else TOKEN_SECONDS
        webid = names.webid(self.base, self.core.operator)
        claims = app_tokens.AccessToken(
            iss=names.issuer(self.base),
            sub=webid,
            webid=webid,
            client_id=client.id,
            azp=client.id,
            scope=scope or "",
            iat=now,
            exp=int(min(now + seconds, login.ends_at)),
            jti=secrets.token_urlsafe(12),
            cnf=app_tokens.Confirmation(self.thumbprint),
            sid=login.term,
        )
        tokens = {
            "access_token": app_tokens.sign(self.operator, app_tokens.ACCESS, claims),
            "token_type": "DPoP",
            "expires_in": claims.exp - now,
            "scope": claims.scope,
        }
        if not client.script:
            key = None if client.secret_id else self.thumbprint
            refresh = _Refresh(login.term, token_id(client.id), self.base, claims.scope, key)
            tokens["refresh_token"] = app_tokens.sign(self.operator, _REFRESH, refresh)
        return tokens


class _CodeGrant(grants.AuthorizationCodeGrant[Client, Grant, Code]):
    TOKEN_ENDPOINT_AUTH_METHODS = clients.AUTH_METHODS
    server: Server

    def save_authorization_code(self, code: str, request: OAuth2Request[Client, Grant]) -> None:
        codes = self.server.codes
        if len(codes) >= MAX_CODES:
            del codes[next(iter(codes))]
        ends_at = time.time() + CODE_SECONDS
        scope = request.scope or ""
        codes[code] = Code(request.payload.data, scope, request.user, self.server.base, ends_at)

    def query_authorization_code(self, code: str, client: Client) -> Code | None:
        found = self.server.codes.get(code)
        if found is None or found.asked["client_id"] != client.id or time.time() > found.ends_at:
            return None
        key = self.server.thumbprint
        is_for_us = found.base == self.server.base and found.asked.get("dpop_jkt", key) == key
        return found if is_for_us else None

    def authenticate_user(self, authorization_code: Code) -> Grant | None:
        """After the verifier's check, so that a code from a log is not enough to end a login."""
        if authorization_code.used:  # RFC 6749, Authorization Response.
            self.server.ended.append(authorization_code.login)
            raise InvalidGrantError("The code was used before, so its login is ended.")
        return self.server.login(authorization_code.login.term)

    def delete_authorization_code(self, authorization_code: Code) -> None:
        authorization_code.used = True


class _RefreshGrant(grants.RefreshTokenGrant[Client, Grant, _RefreshToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = clients.AUTH_METHODS
    server: Server

    def authenticate_refresh_token(self, refresh_token: str) -> _RefreshToken | None:
        server = self.server
        try:
            claims = app_tokens.verified(server.operator, _REFRESH, refresh_token, _Refresh)
        except Unauthorized:
            return None
        fits = claims.jkt in (None, server.thumbprint) and claims.base == server.base
        return _RefreshToken(claims) if fits and server.login(claims.sid) else None

    def authenticate_user(self, refresh_token: _RefreshToken) -> Grant | None:
        return self.server.login(refresh_token.claims.sid)

    def revoke_old_credential(self, refresh_token: _RefreshToken) -> None:
        """RFC 9700 asks for rotation only of a token that is bound to no key or secret."""


class _ScriptGrant(grants.ClientCredentialsGrant[Client, Grant]):
    TOKEN_ENDPOINT_AUTH_METHODS = clients.AUTH_METHODS


class _Pkce(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012

    def is_code_challenge_required(self, request: object) -> bool:
        """Of apps with a secret too, since they keep it in a browser."""
        return True


class _IdToken(OpenIDToken[Client, Grant, Code]):
    server: Server

    def __init__(self, server: Server) -> None:
        self.server = server

    def get_client_algorithm(self, client: Client) -> str:
        return app_tokens.ALGORITHM

    def get_client_claims(self, client: Client) -> dict[str, Any]:
        """Solid-OIDC, DPoP-bound OIDC ID Token."""
        login = cast(Grant, self.server.issued_for)
        return {
            "iss": names.issuer(self.server.base),
            "aud": [client.id, "solid"],
            "azp": client.id,
            "exp": int(time.time()) + TOKEN_SECONDS,
            "auth_time": login.issued_at,
            "cnf": {"jkt": self.server.thumbprint},
            "sid": login.term,
        }

    def generate_user_info(self, user: Grant, scope: str, claims: object) -> UserInfo:
        webid = names.webid(self.server.base, self.server.core.operator)
        return UserInfo(sub=webid, webid=webid)


class _CodeIdToken(_IdToken, OpenIDCode[Client, Grant, Code]):
    require_nonce = False

    def exists_nonce(self, nonce: str, request: object) -> bool:
        """The app checks its nonce, and PKCE ties a code to its request."""
        return False


class _Revocation(RevocationEndpoint[Client, Grant, _RefreshToken]):
    def query_token(self, token_string: str, token_type_hint: str) -> _RefreshToken | None:
        """An access token stands for the refresh token of its login."""
        server = cast(Server, self.server)
        operator = server.operator
        with suppress(Unauthorized):
            if token_type_hint == "refresh_token":
                claims = app_tokens.verified(operator, _REFRESH, token_string, _Refresh)
                return _RefreshToken(claims)
            held = app_tokens.access_token(operator, token_string)
            client = token_id(held.client_id)
            return _RefreshToken(_Refresh(held.sid, client, server.base, held.scope, None))
        return None

    def revoke_token(self, token: _RefreshToken, request: OAuth2Request[Client, Grant]) -> None:
        server = cast(Server, self.server)
        if login := server.login(token.claims.sid):
            if login.role is Role.APP:
                raise UnsupportedTokenTypeError("A script ends only by `agentbox app end`.")
            server.ended.append(login)


class _LogOut(EndSessionEndpoint[Client, Grant]):
    def end_session(self, end_session_request: Any) -> None:
        server = cast(Server, self.server)
        claims = end_session_request.id_token_claims or {}
        if login := server.login(claims.get("sid", "")):
            server.ended.append(login)


@dataclass
class _Issuer(IssuerParameter):
    issuer: str

    def get_issuer(self) -> str:
        return self.issuer
