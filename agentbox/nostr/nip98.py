"""NIP-98: an HTTP request signed with a Nostr key."""

import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256

from agentbox.errors import Unauthorized
from agentbox.nostr.event import Event, decode, encode, sign, verify
from agentbox.nostr.keys import Signer

HTTP_AUTH = 27235
WINDOW_SECONDS = 60
MAX_TOKEN_BYTES = 64 * 1024
EMPTY_BODY = sha256().hexdigest()


def authorization(
    key: Signer,
    method: str,
    url: str,
    body_sha256: str = EMPTY_BODY,
    tags: Iterable[list[str]] = (),
) -> str:
    """The value of the Authorization header, good for one request."""
    # Without the nonce, two equal requests in one second would share an id and look like a replay.
    signed = [["u", url], ["method", method.upper()], ["nonce", secrets.token_hex(8)], *tags]
    if body_sha256 != EMPTY_BODY:
        signed.append(["payload", body_sha256])
    return "Nostr " + b64encode(encode(sign(key, HTTP_AUTH, "", signed))).decode()


def check(token: str, method: str, urls: Sequence[str], now: float) -> Event:
    """The event in a token that is signed for this request, known by any of `urls`.

    The caller must still check the body with `check_body`, and refuse a second use of the id.
    """
    if len(token) > MAX_TOKEN_BYTES:
        raise Unauthorized(f"The NIP-98 token is over {MAX_TOKEN_BYTES} bytes. Send fewer tags.")
    try:
        event = decode(b64decode(token, validate=True))
        verify(event)
    except ValueError as error:
        raise Unauthorized(f"The NIP-98 token is not a signed event in base64: {error}.") from None
    if event.kind != HTTP_AUTH:
        raise Unauthorized(f"The NIP-98 event has kind {event.kind}. Sign kind {HTTP_AUTH}.")
    if abs(age := now - event.created_at) > WINDOW_SECONDS:
        raise Unauthorized(
            f"The NIP-98 event is dated {abs(age):.0f} s {'ago' if age > 0 else 'ahead'}, and the "
            f"limit is {WINDOW_SECONDS} s. Sign each request afresh, and check both clocks."
        )
    if (url := event.value("u")) not in urls:
        raise Unauthorized(
            f"The NIP-98 event is signed for {url!r:.300}, but this request is for {urls[0]!r}. "
            "Sign the full request URL, query string included; a name by which the box is reached "
            "must be in server.public_urls."
        )
    if (signed := event.value("method") or "").upper() != method:
        raise Unauthorized(f"The NIP-98 event is signed for {signed!r:.20}. Sign {method}.")
    return event


def check_body(event: Event, body_sha256: str) -> None:
    if (event.value("payload") or EMPTY_BODY) != body_sha256:
        raise Unauthorized(
            "The NIP-98 event is not signed for this body. "
            "Give it a payload tag with the body's SHA-256 in lowercase hex."
        )
