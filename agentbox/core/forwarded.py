"""What a request says of the URL that its sender used. None of it is proof."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Mapping

import msgspec

from agentbox.nostr.event import decode

_ADDED_BY_PROXIES = (
    *("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"),
    *("X-Real-IP", "Via", "CF-Connecting-IP"),
)
_FORWARDED_HOST = re.compile(r'(?:^|;)\s*host="?([^";]+)', re.IGNORECASE)  # RFC 7239.


class _DpopProof(msgspec.Struct):
    htu: str


def signed_url(headers: Mapping[str, str]) -> str | None:
    """The URL in a NIP-98 event or a DPoP proof, which no proxy rewrites."""
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    try:
        if scheme.lower() == "nostr":
            return decode(urlsafe_b64decode(token)).value("u")
        if "DPoP" in headers:
            _, claims, _ = headers["DPoP"].split(".")
            return msgspec.json.decode(urlsafe_b64decode(claims + "=="), type=_DpopProof).htu
    except (ValueError, RecursionError):
        pass  # Authentication says what is wrong with it.
    return None


def hosts(headers: Mapping[str, str]) -> list[str]:
    """In a chain of proxies, the first entry of a header is the one nearest to the sender."""
    standard = _FORWARDED_HOST.findall(_first(headers, "Forwarded"))
    named = [headers.get("Host", ""), _first(headers, "X-Forwarded-Host"), *standard]
    return [host.strip().lower() for host in named if host]


def prefix(headers: Mapping[str, str]) -> str:
    """The path that Traefik stripped."""
    return _first(headers, "X-Forwarded-Prefix").rstrip("/")


def shows_a_proxy(headers: Mapping[str, str]) -> bool:
    return any(name in headers for name in _ADDED_BY_PROXIES)


def _first(headers: Mapping[str, str], name: str) -> str:
    return headers.get(name, "").partition(",")[0].strip()
