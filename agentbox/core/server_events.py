"""An HTTP answer as server-sent events."""

import asyncio

import msgspec
from aiohttp import web

from agentbox.background import first_to_end

KEEP_ALIVE_SECONDS = 15
"""Proxies end a connection that is silent for a minute."""
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}


class ServerEvents:
    """The status goes out with the first event, so until then the request can still be refused."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        self.response = web.StreamResponse(headers=_HEADERS)

    async def send(self, data: object, name: str | None = None) -> None:
        heading = f"event: {name}\n".encode() if name else b""
        await self.write(b"%sdata: %s\n\n" % (heading, msgspec.json.encode(data)))

    async def write(self, raw: bytes) -> None:
        await self.response.prepare(self._request)
        await self.response.write(raw)

    async def keep_alive(self) -> None:
        """Runs until the client has left."""
        await first_to_end(until_gone(self._request), self._send_comments())

    async def _send_comments(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            await self.write(b":\n\n")


async def until_gone(request: web.Request) -> None:
    """aiohttp does not tell a handler that its client has left."""
    while request.transport and not request.transport.is_closing():
        await asyncio.sleep(0.5)
