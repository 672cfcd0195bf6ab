"""The box's one port, and the HTTP server on it."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from agentbox.errors import Conflict, Unavailable
from agentbox.management_api import http
from agentbox.nostr.nip98 import MAX_TOKEN_BYTES
from agentbox.runtime.core import Core, Part
from agentbox.runtime.responses import MAX_BODY_BYTES

SHUTDOWN_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Conflict(
                f"Port {port} is in use by another program. Stop it, or pick another port with "
                "`agentbox up --port N` or `agentbox config set server.port N`."
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise Unavailable(
            f"Cannot listen on {host}, port {port}: {cause}. Check server.host and server.port."
        ) from None


@asynccontextmanager
async def serving(
    core: Core, parts: Sequence[Part], listener: socket.socket
) -> AsyncIterator[None]:
    async def hang_up(_: web.Application) -> None:
        await asyncio.gather(*(part.hang_up() for part in parts))

    app = web.Application(middlewares=[http.failures_as_json], client_max_size=MAX_BODY_BYTES)
    app.add_routes(http.operation_routes(core))
    app.add_routes(route for part in parts for route in part.routes())
    app.on_shutdown.append(hang_up)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=http.log,
        auto_decompress=False,  # Signatures cover, and pods store, the bytes that were sent.
        shutdown_timeout=SHUTDOWN_SECONDS,
        max_field_size=MAX_TOKEN_BYTES + 1024,
    )
    await runner.setup()
    assert runner.server
    runner.server.request_handler = http.checking_handshakes(runner.server.request_handler)
    try:
        await web.SockSite(runner, listener, backlog=1024).start()
        yield
    finally:
        await runner.cleanup()
