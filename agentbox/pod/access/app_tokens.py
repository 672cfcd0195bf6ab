"""The key with which the box signs as an identity provider, and the access tokens that it signs.

This loads a JOSE library, so import it at first use.
"""

import time
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec
from joserfc import jws
from joserfc.jwk import ECKey
from msgspec import Struct

from agentbox.core import dpop
from agentbox.nostr.keys import Signer

ALGORITHM = "ES256"
ACCESS = "at+jwt"

_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551

T = TypeVar("T")


class Confirmation(Struct, frozen=True):
    jkt: str


class AccessToken(Struct, frozen=True, kw_only=True):
    iss: str
    aud: str = "solid"
    sub: str
    webid: str
    client_id: str
    azp: str
    scope: str
    iat: int
    exp: int
    jti: str
    cnf: Confirmation
    sid: str
    """The term of the grant with which it ends: a browser's login, or a script's own."""


@lru_cache(maxsize=4)
def signing_key(operator: Signer) -> ECKey:
    """It follows from the operator's key, so whatever keeps or restores that one has this too."""
    secret = int.from_bytes(operator.derive_secret("agentbox-oidc-v1"))
    private = ec.derive_private_key(secret % (_P256_ORDER - 1) + 1, ec.SECP256R1())
    key = ECKey(private, private, {"use": "sig", "alg": ALGORITHM})
    key.ensure_kid()
    return key


def sign(operator: Signer, kind: str, claims: Struct) -> str:
    """`kind` keeps one sort of token from passing for another (RFC 8725, Use Explicit Typing)."""
    key = signing_key(operator)
    header = {"alg": ALGORITHM, "typ": kind, "kid": key.kid}
    return jws.serialize_compact(header, msgspec.json.encode(claims), key, [ALGORITHM])


def verified(operator: Signer, kind: str, token: str, shape: type[T]) -> T:
    """The claims of a token that `sign` made. Whether it still holds is for the caller to say."""

    def verify() -> T:
        signed, claims = dpop.unpack(token, shape)
        is_ours = jws.validate_compact(signed, signing_key(operator), [ALGORITHM])
        if not is_ours or signed.protected.get("typ") != kind:
            raise ValueError("this box did not sign it for this use")
        return claims

    return dpop.refusing("token", verify)


def access_token(operator: Signer, token: str) -> AccessToken:
    def unexpired() -> AccessToken:
        if time.time() >= claims.exp:
            raise ValueError("it has expired")
        return claims

    claims = _verified_once(operator, token)
    return dpop.refusing("access token", unexpired)


def names_our_key(operator: Signer, token: str) -> bool:
    signed, _ = dpop.refusing("access token", lambda: dpop.unpack(token, dict[str, Any]))
    return bool(signed.protected.get("kid") == signing_key(operator).kid)


@lru_cache(maxsize=256)
def _verified_once(operator: Signer, token: str) -> AccessToken:
    return verified(operator, ACCESS, token, AccessToken)
