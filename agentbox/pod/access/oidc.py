"""Solid-OIDC: a WebID from another provider, shown by a DPoP-bound access token (RFC 9449)."""

import base64
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from joserfc import jwk, jws
from joserfc.errors import JoseError
from msgspec import Struct
from yarl import URL

from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unauthorized
from agentbox.pod import paths
from agentbox.pod.access.lookups import RETRY_SECONDS, Lookups

ALGORITHMS = ("ES256", "ES384", "ES512", "PS256", "PS384", "PS512", "RS256", "RS384", "RS512")
WINDOW_SECONDS = 60

_OIDC_ISSUER = "http://www.w3.org/ns/solid/terms#oidcIssuer"
# Providers add header fields of their own, and a proof's header holds a whole RSA key.
_REGISTRY = jws.JWSRegistry(algorithms=list(ALGORITHMS), strict_check_header=False)
_REGISTRY.max_header_length = 8192

T = TypeVar("T")


class _Confirmation(Struct):
    jkt: str


class _Token(Struct):
    iss: str
    aud: str | list[str]
    exp: float
    cnf: _Confirmation
    webid: str = ""
    sub: str = ""
    nbf: float = 0


class _Proof(Struct):
    htm: str
    htu: str
    iat: float
    jti: str
    ath: str | None = None  # Solid clients older than the RFC leave it out.


class _Provider(Struct):
    issuer: str
    jwks_uri: str


class _Keys(Struct):
    keys: list[dict[str, Any]]


async def authenticate(
    core: Core, lookups: Lookups, token: str, proof: str, method: str, urls: Sequence[str]
) -> str:
    """The WebID behind a request that is known by any of `urls`."""
    now = time.time()
    signed, claims = _read("access token", lambda: _open(token, _Token))
    if "solid" not in ([claims.aud] if isinstance(claims.aud, str) else claims.aud):
        raise Unauthorized("The access token's audience lacks 'solid'. Log in with Solid-OIDC.")
    if not claims.nbf - WINDOW_SECONDS <= now < claims.exp:
        raise Unauthorized("The access token has expired, or is not valid yet. Refresh it.")
    shown = _read("DPoP proof", lambda: _check_proof(proof, token, claims, method, urls, now))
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
    # The look-ups took time, and the guard forgets a proof once it is too old to be taken.
    if time.time() > (stale_at := int(shown.iat) + WINDOW_SECONDS):
        raise Unauthorized("The DPoP proof grew too old while it was checked. Sign a new one.")
    await core.replay.spend(sha256(f"{claims.cnf.jkt} {shown.jti}".encode()).hexdigest(), stale_at)
    return webid


def _check_proof(
    proof: str, token: str, claims: _Token, method: str, urls: Sequence[str], now: float
) -> _Proof:
    """RFC 9449, Checking DPoP Proofs."""
    signed, shown = _open(proof, _Proof)
    if signed.protected.get("typ") != "dpop+jwt":
        raise ValueError("its typ is not dpop+jwt")
    key = jwk.import_key(signed.protected["jwk"])
    if key.is_private or key.thumbprint() != claims.cnf.jkt:
        raise ValueError("its key is not the public key that the access token is bound to")
    if not jws.validate_compact(signed, key, registry=_REGISTRY):
        raise ValueError("its signature is wrong")
    if shown.htm != method or _resource(shown.htu) not in map(_resource, urls):
        raise ValueError(f"it is for {shown.htm:.9} {shown.htu!r:.300}, not {method} {urls[0]!r}")
    if abs(now - shown.iat) > WINDOW_SECONDS:
        raise ValueError(f"it is dated more than {WINDOW_SECONDS} s from the box's clock")
    digest = base64.urlsafe_b64encode(sha256(token.encode()).digest()).decode().rstrip("=")
    if shown.ath not in (None, digest):
        raise ValueError("it is for another access token")
    return shown


async def _check_issuer(
    core: Core, lookups: Lookups, signed: jws.CompactSignature, issuer: str, webid: str
) -> None:
    """Solid-OIDC, OIDC Issuer Discovery: only the WebID's own profile says who may speak for it."""
    if paths.locate(webid, core.addresses.bases):
        raise Unauthorized("a WebID on this box stands for a Nostr key, so sign with NIP-98")
    named = await lookups.values(webid, _OIDC_ISSUER)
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
            if jws.validate_compact(signed, jwk.import_key(key), registry=_REGISTRY):
                return True
        except (JoseError, ValueError, TypeError, KeyError):
            continue  # A key of another kind.
    return False


def _open(compact: str, claims: type[T]) -> tuple[jws.CompactSignature, T]:
    signed = jws.extract_compact(compact.encode(), registry=_REGISTRY)
    return signed, msgspec.json.decode(signed.payload, type=claims)


def _read(what: str, check: Callable[[], T]) -> T:
    try:
        return check()
    except (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Unauthorized(f"The {what} is refused: {error}. Get a new one.") from None


def _decode(url: str, body: bytes, shape: type[T]) -> T:
    return _read(f"document at {url!r:.200}", lambda: msgspec.json.decode(body, type=shape))


def _resource(url: str) -> URL:
    return URL(url).with_query(None).with_fragment(None)
