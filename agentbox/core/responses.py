"""What the box's own HTTP routes share."""

import asyncio
from collections.abc import AsyncIterator

import msgspec
from aiohttp import web

from agentbox.errors import Invalid, TooLarge

MAX_BODY_BYTES = 16 * 1024 * 1024
_ITEMS_AT_ONCE = 1000


def json_response(value: object, status: int = 200, **headers: str) -> web.Response:
    headers = {"Content-Type": "application/json", **headers}
    if isinstance(value, list) and len(value) > _ITEMS_AT_ONCE:
        return web.Response(body=_in_parts(value), status=status, headers=headers)
    return web.Response(body=msgspec.json.encode(value), status=status, headers=headers)


async def _in_parts(items: list[object]) -> AsyncIterator[bytes]:
    """A long list, encoded as the client reads it and with other requests served in between."""
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        part = msgspec.json.encode(items[start : start + _ITEMS_AT_ONCE])
        yield (b"," if start else b"[") + part[1:-1]
        await asyncio.sleep(0)
    yield b"]"


async def read_body(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(f"A request may hold {request.client_max_size} bytes. Send less.") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Invalid(
            "The request's body broke off or is wrongly encoded. Send it again."
        ) from None
