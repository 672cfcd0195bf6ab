"""DPoP (RFC 9449): a request shows that its sender holds the key to which a token is bound.

This loads a JOSE library, so import it at first use.
"""

import asyncio
import base64
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import TypeVar

import msgspec
from aiohttp import web
from joserfc import jwk, jws
from joserfc.errors import JoseError
from msgspec import Struct
from yarl import URL

from agentbox.core.replay import ReplayGuard
from agentbox.errors import Unauthorized

ALGORITHMS = ("ES256", "ES384", "ES512", "PS256", "PS384", "PS512", "RS256", "RS384", "RS512")
WINDOW_SECONDS = 60

# Providers add header fields of their own, and a proof's header holds a whole RSA key.
REGISTRY = jws.JWSRegistry(algorithms=list(ALGORITHMS), strict_check_header=False)
REGISTRY.max_header_length = 8192

T = TypeVar("T")


class _Claims(Struct):
    htm: str
    htu: str
    iat: float
    jti: str
    ath: str | None = None  # Solid clients older than the RFC leave it out.


class Checked(Struct, frozen=True):
    """A proof that is right for its request. It counts once it has been spent."""

    thumbprint: str
    """Names its key (RFC 7638)."""
    id: str
    stale_at: int

    def spend(self, replay: ReplayGuard) -> asyncio.Future[None]:
        # The guard forgets a proof once it is too old, which it may have become since its check.
        if time.time() > self.stale_at:
            raise Unauthorized("The DPoP proof grew too old while it was checked. Sign a new one.")
        return replay.spend(self.id, self.stale_at)


def sent_with(request: web.BaseRequest) -> str:
    if len(proofs := request.headers.getall("DPoP", [])) != 1:
        raise Unauthorized("This request needs exactly one DPoP header. Sign a proof for it.")
    return proofs[0]


def check(
    proof: str,
    method: str,
    urls: Sequence[str],
    now: float,
    *,
    token: str | None = None,
    bound_to: str | None = None,
) -> Checked:
    """RFC 9449, Checking DPoP Proofs, for a request that is known by any of `urls`.

    `bound_to` is the thumbprint of the key to which `token` is bound. A request that asks for a
    token gives neither.
    """

    def checked() -> Checked:
        signed, claims = unpack(proof, _Claims)
        thumbprint = _signer(signed, bound_to)
        _check_claims(claims, method, urls, now, token)
        name = sha256(f"{thumbprint} {claims.jti}".encode()).hexdigest()
        return Checked(thumbprint, name, int(claims.iat) + WINDOW_SECONDS)

    return refusing("DPoP proof", checked)


def _signer(signed: jws.CompactSignature, bound_to: str | None) -> str:
    if signed.protected.get("typ") != "dpop+jwt":
        raise ValueError("its typ is not dpop+jwt")
    key = jwk.import_key(signed.protected["jwk"])
    thumbprint = key.thumbprint()
    if key.is_private or bound_to not in (None, thumbprint):
        raise ValueError("its key is not the public key that the access token is bound to")
    if not jws.validate_compact(signed, key, registry=REGISTRY):
        raise ValueError("its signature is wrong")
    return thumbprint


def _check_claims(
    claims: _Claims, method: str, urls: Sequence[str], now: float, token: str | None
) -> None:
    if claims.htm != method or _resource(claims.htu) not in map(_resource, urls):
        signed_for = f"{claims.htm:.9} {claims.htu!r:.300}"
        raise ValueError(f"it is for {signed_for}, not {method} {urls[0]!r}")
    if abs(now - claims.iat) > WINDOW_SECONDS:
        raise ValueError(f"it is dated more than {WINDOW_SECONDS} s from the box's clock")
    if token is not None and claims.ath not in (None, _digest(token)):
        raise ValueError("it is for another access token")


def unpack(compact: str, claims: type[T]) -> tuple[jws.CompactSignature, T]:
    """A JWT and its claims. Its signature is still to be checked."""
    signed = jws.extract_compact(compact.encode(), registry=REGISTRY)
    return signed, msgspec.json.decode(signed.payload, type=claims)


def refusing(what: str, read: Callable[[], T]) -> T:
    """Whatever is wrong with a JWT or a key that `read` meets becomes a 401."""
    try:
        return read()
    except (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Unauthorized(f"The {what} is refused: {error}. Get a new one.") from None


def _digest(token: str) -> str:
    return base64.urlsafe_b64encode(sha256(token.encode()).digest()).decode().rstrip("=")


def _resource(url: str) -> URL:
    return URL(url).with_query(None).with_fragment(None)
