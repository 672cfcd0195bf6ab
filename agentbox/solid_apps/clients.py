"""Who asks for a login: an app with a client identifier document, a registered one, or a script.

A registration is stored nowhere. Its client id is its metadata, signed by the box.
"""

import hmac
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from authlib.oauth2.rfc6749 import ClientMixin
from msgspec import Meta, Struct

from agentbox.core.authentication import token_id
from agentbox.errors import Invalid, Unauthorized
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.keys import Signer
from agentbox.pod.access import app_tokens
from agentbox.solid_apps.apps import SCRIPT, shown_name
from agentbox.solid_apps.logins import Asker

SCOPES = ("openid", "webid", "offline_access")
AUTH_METHODS = ["client_secret_basic", "client_secret_post", "none"]
MAX_REGISTRATION_BYTES = 2048
MAX_URIS = 100

_REGISTRATION = "client+jwt"
_REST = r"(?:[/?][!\"$-\[\]-~]*)?"  # No space, fragment or backslash.
# Narrower than a URL, so that every browser finds the host that the operator is shown.
_WEB = re.compile(rf"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{{1,5}}))?{_REST}")
_NATIVE = re.compile(rf"([a-z][a-z0-9+-]*(?:\.[a-z0-9+-]+)+:)[a-z]*{_REST}")  # RFC 8252.
_LOOPBACK = re.compile(r"127\.0\.0\.1|\[::1\]|(?:.+\.)?localhost")
_ANY_PORT = re.compile(r"^(http://(?:127\.0\.0\.1|\[::1\])):[0-9]{1,5}(?=[/?]|\Z)")


class BadRedirect(Invalid):
    pass


class Metadata(Struct, frozen=True, omit_defaults=True):
    """What the box uses of RFC 7591, Client Metadata."""

    redirect_uris: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_URIS)]
    client_id: str = ""
    client_name: str | None = None
    post_logout_redirect_uris: Annotated[tuple[str, ...], Meta(max_length=MAX_URIS)] = ()
    token_endpoint_auth_method: str = "client_secret_basic"


def origin_of(redirect_uri: str) -> str:
    """Raises for a URI to which no code may be sent."""
    if native := _NATIVE.fullmatch(redirect_uri):
        return native[1]
    if web := _WEB.fullmatch(redirect_uri):
        scheme, host, port = web.groups()
        if (scheme == "https" or _LOOPBACK.fullmatch(host)) and _parses(redirect_uri):
            is_usual = port in (None, "443" if scheme == "https" else "80")
            return f"{scheme}://{host}" if is_usual else f"{scheme}://{host}:{port}"
    raise BadRedirect(
        f"{redirect_uri!r:.200} cannot be a redirect URI. Use https, or http on localhost, in "
        "ASCII with the host in lower case, and with no user name or fragment."
    )


def _parses(url: str) -> bool:
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False


def read_metadata(body: bytes) -> Metadata:
    try:
        return msgspec.json.decode(body.decode("utf-8-sig"), type=Metadata)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"An app's metadata is JSON with its redirect_uris: {error}.") from None


@dataclass
class Client(ClientMixin):
    id: str
    metadata: Metadata
    secret_id: str = ""
    """The hash of its secret, if it has one."""
    script: Grant | None = None

    def asker(self, redirect_uri: str) -> Asker:
        origin = origin_of(redirect_uri)
        name = shown_name(self.metadata.client_name or "") or origin.rpartition("/")[2]
        return Asker(name, origin, self.id if is_published(self.id) else "")

    def only_for(self, redirect_uri: str) -> "Client":
        """All that a login needs to keep of it while it waits."""
        return Client(self.id, Metadata((redirect_uri,)), self.secret_id)

    def has_origin_of(self, uri: str) -> bool:
        origins = set()
        for listed in self.metadata.redirect_uris:
            with suppress(BadRedirect):  # A published document may list anything.
                origins.add(origin_of(listed))
        try:
            return origin_of(uri) in origins
        except BadRedirect:
            return False

    @property
    def client_metadata(self) -> dict[str, object]:
        return {"post_logout_redirect_uris": self.metadata.post_logout_redirect_uris}

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> None:
        return None

    def get_allowed_scope(self, scope: str | None) -> str:
        asked = (scope or "openid webid").split()
        return " ".join(name for name in SCOPES if name in asked)

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        """Exactly, but for a native app's port (RFC 9700, Protecting Redirect-Based Flows)."""
        listed = {_ANY_PORT.sub(r"\1", uri) for uri in self.metadata.redirect_uris}
        return _ANY_PORT.sub(r"\1", redirect_uri) in listed

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(token_id(client_secret), self.secret_id)

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method == "none") == (not self.secret_id)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code" and not self.script

    def check_grant_type(self, grant_type: str) -> bool:
        return (grant_type == "client_credentials") == bool(self.script)


def is_published(client_id: str) -> bool:
    return bool(_WEB.fullmatch(client_id))


def published(client_id: str, document: bytes) -> Client:
    """Solid-OIDC, Client ID Document."""
    metadata = read_metadata(document)
    if metadata.client_id != client_id:
        raise Invalid("The app's client identifier document gives another client_id.")
    return Client(client_id, metadata)


def register(operator: Signer, body: bytes) -> dict[str, object]:
    """RFC 7591, Client Information Response."""
    asked = read_metadata(body)
    for uri in (*asked.redirect_uris, *asked.post_logout_redirect_uris):
        origin_of(uri)
    if asked.token_endpoint_auth_method not in AUTH_METHODS:
        raise Invalid(f"token_endpoint_auth_method is one of {', '.join(AUTH_METHODS)}.")
    name = shown_name(asked.client_name or "") or None
    # The random part gives equal registrations different ids, and so different secrets.
    kept = msgspec.structs.replace(asked, client_id=secrets.token_urlsafe(9), client_name=name)
    if len(msgspec.json.encode(kept)) > MAX_REGISTRATION_BYTES:
        raise Invalid(f"An app's name and URIs may have {MAX_REGISTRATION_BYTES} bytes in all.")
    client_id = app_tokens.sign(operator, _REGISTRATION, kept)
    answer: dict[str, object] = msgspec.to_builtins(kept) | {
        "client_id": client_id,
        "token_endpoint_auth_method": kept.token_endpoint_auth_method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "id_token_signed_response_alg": app_tokens.ALGORITHM,
    }
    if kept.token_endpoint_auth_method != "none":
        answer |= {"client_secret": _secret(operator, client_id), "client_secret_expires_at": 0}
    return answer


def known(operator: Signer, grants: Grants, client_id: str) -> Client | None:
    """With no look-up. A published app then has no URIs, which the token endpoint does not need."""
    if is_published(client_id):
        return Client(client_id, Metadata(()))
    if script := grants.in_force(client_id, Role.APP, SCRIPT):
        return Client(client_id, Metadata(()), script.proof, script)
    try:
        metadata = app_tokens.verified(operator, _REGISTRATION, client_id, Metadata)
    except Unauthorized:
        return None
    if metadata.token_endpoint_auth_method == "none":
        return Client(client_id, metadata)
    return Client(client_id, metadata, token_id(_secret(operator, client_id)))


def _secret(operator: Signer, client_id: str) -> str:
    return operator.derive_secret(f"agentbox-oidc-client-v1 {client_id}").hex()
