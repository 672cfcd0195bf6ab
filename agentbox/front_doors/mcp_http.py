"""`/mcp`: an agent's tools over MCP's Streamable HTTP. Each request stands alone."""

import asyncio
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from aiohttp import web

from agentbox.core.core import Core, Part
from agentbox.core.responses import MAX_BODY_BYTES
from agentbox.core.server_events import until_gone
from agentbox.identity.rights import Right

_SERVER_MODULE = "agentbox.front_doors.mcp_tools"


@dataclass
class McpRoute(Part):
    core: Core
    _imported: asyncio.Future[Any] | None = None

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.post("/mcp", self._serve)]

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        admitted = await self.core.auth.admit(request, Right.ACT)

        # The SDK takes a second to import, which the event loop must not wait for.
        self._imported = self._imported or asyncio.ensure_future(
            asyncio.to_thread(import_module, _SERVER_MODULE)
        )
        await asyncio.shield(self._imported)
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from agentbox.front_doors.mcp_tools import tool_server

        server = tool_server(partial(self.core.operations.call_for, admitted))
        manager = StreamableHTTPSessionManager(
            server, stateless=True, max_request_body_size=MAX_BODY_BYTES
        )
        exchange = _AsgiExchange(request, admitted.body)
        async with manager.run():
            await manager.handle_request(exchange.scope, exchange.receive, exchange.send)
        return exchange.response


@dataclass
class _AsgiExchange:
    """One aiohttp request as ASGI, which is what the SDK serves."""

    request: web.Request
    unread: bytes | None
    response: web.StreamResponse = field(default_factory=web.StreamResponse)

    @property
    def scope(self) -> dict[str, Any]:
        return {
            "type": "http",
            "method": self.request.method,
            "path": self.request.path,
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in self.request.raw_headers],
        }

    async def receive(self) -> dict[str, Any]:
        if self.unread is None:
            await until_gone(self.request)
            return {"type": "http.disconnect"}
        message = {"type": "http.request", "body": self.unread}
        self.unread = None
        return message

    async def send(self, message: MutableMapping[str, Any]) -> None:
        with suppress(ConnectionError):  # `receive` reports that the client has left.
            if message["type"] == "http.response.start":
                self.response.set_status(message["status"])
                for name, value in message["headers"]:
                    self.response.headers.add(name.decode(), value.decode())
                await self.response.prepare(self.request)
            elif message.get("body"):
                await self.response.write(message["body"])
