"""Solid-OIDC: who a DPoP-bound access token stands for, be it the box's own or another's."""

import time
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from joserfc import jwk, jws
from joserfc.errors import JoseError
from msgspec import Struct

from agentbox.core import dpop
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unauthorized
from agentbox.identity.did import did
from agentbox.pod import paths
from agentbox.pod.access import app_tokens
from agentbox.pod.access.apps import app_behind
from agentbox.pod.access.issuer_guard import OIDC_ISSUER
from agentbox.pod.access.lookups import RETRY_SECONDS, Lookups
from agentbox.pod.access.wac import Caller

T = TypeVar("T")


class _Token(Struct):
    iss: str
    aud: str | list[str]
    exp: float
    cnf: app_tokens.Confirmation
    webid: str = ""
    sub: str = ""
    nbf: float = 0


class _Provider(Struct):
    issuer: str
    jwks_uri: str


class _Keys(Struct):
    keys: list[dict[str, Any]]


async def caller(
    core: Core, lookups: Lookups, request: web.Request, token: str, proof: str, origin: str | None
) -> Caller:
    urls = core.addresses.urls(request.headers, request.raw_path)
    if not app_tokens.names_our_key(core.signers.operator, token):
        core.auth.on_proof(request, "")  # A WebID is no key, so it has no grant.
        return Caller(await _webid(core, lookups, token, proof, request.method, urls), origin)
    claims = app_tokens.access_token(core.signers.operator, token)
    if (app := app_behind(core.grants, claims.sid)) is None:
        raise Unauthorized("This app was logged out, or its grant has ended. Log in again.")
    key = claims.cnf.jkt
    shown = dpop.check(proof, request.method, urls, time.time(), token=token, bound_to=key)
    core.auth.on_proof(request, app.key)
    await shown.spend(core.replay)
    return Caller(did(app.key), origin, app_login=claims.sid)


async def _webid(
    core: Core, lookups: Lookups, token: str, proof: str, method: str, urls: Sequence[str]
) -> str:
    """The WebID behind a request that is known by any of `urls`."""
    now = time.time()
    signed, claims = dpop.refusing("access token", lambda: dpop.unpack(token, _Token))
    if "solid" not in ([claims.aud] if isinstance(claims.aud, str) else claims.aud):
        raise Unauthorized("The access token's audience lacks 'solid'. Log in with Solid-OIDC.")
    if not claims.nbf - dpop.WINDOW_SECONDS <= now < claims.exp:
        raise Unauthorized("The access token has expired, or is not valid yet. Refresh it.")
    shown = dpop.check(proof, method, urls, now, token=token, bound_to=claims.cnf.jkt)
    webid = claims.webid or claims.sub
    try:
        await lookups.remember(
            sha256(token.encode()).digest(),
            lambda: _check_issuer(core, lookups, signed, claims.iss, webid),
        )
    except AgentboxError as error:
        raise Unauthorized(
            f"The access token cannot be accepted: {str(error).rstrip('.')}. A provider without "
            "https, or on a private network, must be listed in pod.trusted_issuers."
        ) from None
    await shown.spend(core.replay)
    return webid


async def _check_issuer(
    core: Core, lookups: Lookups, signed: jws.CompactSignature, issuer: str, webid: str
) -> None:
    """Solid-OIDC, OIDC Issuer Discovery: only the WebID's own profile says who may speak for it."""
    if paths.locate(webid, core.addresses.bases):
        raise Unauthorized("only this box may speak for a WebID on this box")
    named = await lookups.values(webid, OIDC_ISSUER)
    if issuer.rstrip("/") not in {name.rstrip("/") for name in named}:
        raise Unauthorized(f"the profile of {webid!r:.200} does not name its issuer")

    async def load_keys() -> list[dict[str, Any]]:
        url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        provider = _decode(url, (await lookups.fetch(url, "application/json")).body, _Provider)
        if provider.issuer.rstrip("/") != issuer.rstrip("/"):
            raise Unauthorized("its issuer describes itself under another name")
        reply = await lookups.fetch(provider.jwks_uri, "application/json")
        return _decode(provider.jwks_uri, reply.body, _Keys).keys

    if _signed_by(signed, await lookups.remember(("keys", issuer), load_keys)):
        return
    rotated = await lookups.remember(("keys", issuer), load_keys, RETRY_SECONDS)
    if not _signed_by(signed, rotated):
        raise Unauthorized("none of its issuer's keys signed it")


def _signed_by(signed: jws.CompactSignature, keys: list[dict[str, Any]]) -> bool:
    wanted = signed.protected.get("kid")
    for key in [key for key in keys if wanted in (None, key.get("kid"))][:8]:
        try:
            if jws.validate_compact(signed, jwk.import_key(key), registry=dpop.REGISTRY):
                return True
        except (JoseError, ValueError, TypeError, KeyError):
            continue  # A key of another kind.
    return False


def _decode(url: str, body: bytes, shape: type[T]) -> T:
    return dpop.refusing(f"document at {url!r:.200}", lambda: msgspec.json.decode(body, type=shape))
