"""What the box's own HTTP routes share."""

import msgspec
from aiohttp import web

from agentbox.errors import Invalid, TooLarge

MAX_BODY_BYTES = 16 * 1024 * 1024


def json_response(value: object, status: int = 200, **headers: str) -> web.Response:
    headers = {"Content-Type": "application/json", **headers}
    return web.Response(body=msgspec.json.encode(value), status=status, headers=headers)


async def read_body(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(f"A request may hold {request.client_max_size} bytes. Send less.") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Invalid(
            "The request's body broke off or is wrongly encoded. Send it again."
        ) from None
