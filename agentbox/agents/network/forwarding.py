"""Carrying a program's bytes to a place that it may reach, and back."""

import asyncio
import socket
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from agentbox.core.connections import connection_of

CHUNK_BYTES = 1 << 16
# RFC 9110, 7.6.1: these describe one connection. The box answers Expect, and the URL gives Host.
# fmt: off
_NOT_FORWARDED = (
    "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
    "TE", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Host",
)
# fmt: on


async def tunnel(request: web.BaseRequest, upstream: socket.socket) -> web.StreamResponse:
    """aiohttp cannot half-close a connection, so the tunnel takes the socket away from it."""
    connection = connection_of(request)
    if not connection.wire.is_closing():
        with connection.wire.get_extra_info("socket").dup() as client, suppress(OSError):
            early = connection._message_tail
            connection.drop()
            client.setblocking(False)
            loop = asyncio.get_running_loop()
            await loop.sock_sendall(client, b"HTTP/1.1 200 Connection established\r\n\r\n")
            await loop.sock_sendall(upstream, early)
            await asyncio.gather(_copy(client, upstream), _copy(upstream, client))
    return web.Response()  # Nobody gets this.


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    try:
        while chunk := await loop.sock_recv(source, CHUNK_BYTES):
            await loop.sock_sendall(sink, chunk)
            await asyncio.sleep(0)  # Neither call yields while its socket is ready.
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, sink):  # This ends the copy in the other direction too.
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


async def forward(
    request: web.BaseRequest, url: URL, session: aiohttp.ClientSession
) -> web.StreamResponse:
    """A redirect goes back to the program, whose next request is judged like any other."""
    if request.headers.get("Expect", "").lower() == "100-continue":
        connection_of(request).wire.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    async with session.request(
        request.method,
        url,
        headers=end_to_end(request.headers),
        data=request.content.iter_any() if request.body_exists else None,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type"),
        allow_redirects=False,
        auto_decompress=False,
    ) as reply:
        response = web.StreamResponse(status=reply.status, headers=end_to_end(reply.headers))
        try:
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            connection_of(request).drop()  # Or half an answer would look whole.
        return response


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for name in (*_NOT_FORWARDED, *headers.get("Connection", "").split(",")):
        kept.popall(name.strip(), None)
    return kept
