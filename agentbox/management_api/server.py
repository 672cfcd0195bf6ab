"""The box's one port, and the HTTP server on it."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from agentbox.agents.network.proxy import Proxy
from agentbox.background import Background, every
from agentbox.core.connections import Connection, Strangers
from agentbox.core.core import Core, Part
from agentbox.core.rate import Bucket
from agentbox.core.responses import MAX_BODY_BYTES
from agentbox.errors import Conflict, Unavailable
from agentbox.management_api import http
from agentbox.nostr.nip98 import MAX_TOKEN_BYTES

SHUTDOWN_SECONDS = 3
REPLACEMENTS_PER_SECOND = 1000
_ACCEPTED_AT_ONCE, _PAUSE_SECONDS = 32, 0.02


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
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
    runner = web.AppRunner(app, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    assert runner.server
    proxy = next((part for part in parts if isinstance(part, Proxy)), None)
    runner.server.request_handler = http.admitting(runner.server.request_handler, proxy)
    strangers = Strangers(core.grants, core.settings.server.max_strangers)
    core.auth.on_proof = strangers.on_proof
    connection = partial(
        Connection,
        strangers,
        runner.server,
        access_log=None,
        logger=http.log,
        auto_decompress=False,  # Signatures cover, and pods store, the bytes that were sent.
        max_field_size=MAX_TOKEN_BYTES + 1024,
    )
    try:
        async with Background() as background:
            background.start(_accept(listener, strangers, connection, background))
            background.start(every(1, strangers.sweep))
            yield
    finally:
        listener.close()
        await runner.cleanup()


async def _accept(
    listener: socket.socket,
    strangers: Strangers,
    connection: Callable[[], Connection],
    background: Background,
) -> None:
    """Once strangers hold every place, newcomers replace them at a pace, and wait in the backlog.

    Otherwise a flood would push a phone out again before it had answered the relay's challenge.
    """
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    replacements = Bucket(_ACCEPTED_AT_ONCE, REPLACEMENTS_PER_SECOND)
    listener.setblocking(False)
    while True:
        readable.clear()
        loop.add_reader(listener.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(listener.fileno())
        for _ in range(_ACCEPTED_AT_ONCE):
            while strangers.are_full and not replacements.take():
                await asyncio.sleep(_PAUSE_SECONDS)
            try:
                client, _ = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                break
            except OSError as error:
                strangers.make_room(f"the last of what the system allows ({error.strerror})")
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                background.start(_connect(connection, client))


async def _connect(connection: Callable[[], Connection], client: socket.socket) -> None:
    """If this were cancelled, uvloop would close the transport without telling its protocol."""
    await asyncio.shield(asyncio.get_running_loop().connect_accepted_socket(connection, client))
