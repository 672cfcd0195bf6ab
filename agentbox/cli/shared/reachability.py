"""Whether a phone could use the address that the box gives out."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

CURE = (
    "Serve the box over TLS, by a tailnet or a reverse proxy, and name that URL first in "
    "server.public_urls; docs/phone.md shows how."
)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def phone_problem(relay: str) -> str | None:
    url = urlsplit(relay)
    if is_loopback(relay):
        return f"{relay} is reachable from this machine only. {CURE}"
    return f"Phone apps refuse {relay}, which has no TLS. {CURE}" if url.scheme != "wss" else None
