"""Blossom's authorization tokens (BUD-11)."""

import time
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Collection
from urllib.parse import urlsplit

from agentbox.errors import Unauthorized
from agentbox.nostr import kinds
from agentbox.nostr.event import Event, decode, encode, sign, verify
from agentbox.nostr.keys import Signer

BLOSSOM_AUTH = 24242
TOKEN_SECONDS = 60
CLOCK_LEAD_SECONDS = 60
"""The specification wants a date in the past, but a phone's clock may be a little ahead."""


def authorization(key: Signer, verb: str, sha256: str, host: str) -> str:
    """The value of an Authorization header, for one action on one blob at one server."""
    until = str(int(time.time()) + TOKEN_SECONDS)
    tags = [["t", verb], ["x", sha256], ["server", host], ["expiration", until]]
    token = sign(key, BLOSSOM_AUTH, f"{verb.capitalize()} a file", tags)
    return "Nostr " + urlsafe_b64encode(encode(token)).decode().rstrip("=")


def check(header: str, verb: str, hosts: Collection[str], now: float) -> Event:
    """The token in an Authorization header, if it allows `verb` on a server with these names.

    The caller must still check which blob it is for, with `check_blob`.
    """
    token = _decode(header)
    if token.kind != BLOSSOM_AUTH:
        raise Unauthorized(f"The token has kind {token.kind}. Sign kind {BLOSSOM_AUTH}.")
    if token.created_at > now + CLOCK_LEAD_SECONDS:
        raise Unauthorized("The token is dated in the future. Check both clocks.")
    if (kinds.expiry(token) or 0) <= now:
        raise Unauthorized("The token has expired, or has no expiration tag. Sign a new one.")
    if verb not in token.values("t"):
        raise Unauthorized(f"The token is for another action. Give it the t tag {verb}.")
    servers = token.values("server")
    if servers and not any(_host(server) in hosts for server in servers):
        raise Unauthorized(
            "The token is for another server. A name by which the box is reached must be in "
            "server.public_urls."
        )
    return token


def check_blob(token: Event, sha256: str) -> None:
    """A token for reading may name the server instead.

    One that names neither would open every file here to any other server that it was shown to.
    """
    blobs = token.values("x")
    covers_all = not blobs and token.values("t") == ["get"] and token.values("server")
    if not (covers_all or sha256 in blobs):
        raise Unauthorized("The token is not for this file. Give it an x tag with its SHA-256.")


def _decode(header: str) -> Event:
    """Apps send base64 in either alphabet, with and without padding."""
    scheme, _, text = header.strip().partition(" ")
    if scheme.lower() != "nostr":
        raise Unauthorized("Sign this request with a Blossom token (kind 24242).")
    text = text.strip().rstrip("=")
    try:
        token = decode(b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True))
        verify(token)
    except ValueError as error:
        raise Unauthorized(f"The token is not a signed event in base64: {error}.") from None
    return token


def _host(server: str) -> str | None:
    """Apps from before BUD-11 give a whole URL."""
    try:
        return urlsplit(server if "://" in server else f"//{server}").hostname
    except ValueError:
        return None
