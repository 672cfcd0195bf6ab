"""`pay_fetch`: an HTTP call for which the box pays, under its operator's spend policy."""

import secrets
from base64 import b64encode
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import msgspec

from agentbox.api.payments import Fetched, PayFetch
from agentbox.client.blocking import Client
from agentbox.errors import Invalid, Unavailable


def pay_fetch(
    url: str,
    method: str = "GET",
    *,
    headers: Mapping[str, str] | None = None,
    content: bytes | str | None = None,
    json: Any = None,
    key: str | None = None,
    wait_seconds: int = 20,
    box: Client | None = None,
) -> Fetched:
    """Give a `key`, and repeat it on a retry: one key never pays twice.

    `box` defaults to a client with AGENTBOX_TOKEN if that is set, and else to the operator's.
    """
    sent = dict(headers or {})
    if json is not None:
        content, sent = msgspec.json.encode(json), {"content-type": "application/json", **sent}
    body = content.encode() if isinstance(content, str) else content
    fields = {"url": url, "method": method.strip().upper(), "headers": sent}
    fields |= {"base64": b64encode(body).decode()} if body else {}
    key = key or secrets.token_hex(16)
    try:
        asked = msgspec.convert(fields | {"key": key, "wait_seconds": wait_seconds}, PayFetch)
    except msgspec.ValidationError as error:
        raise Invalid(f"{error}.") from None
    with nullcontext(box) if box else Client.from_environment() or Client.local() as client:
        try:
            return client(asked)
        except Unavailable as error:
            raise Unavailable(f"{str(error).rstrip('.')}. Retry with the key {key}.") from None
