"""The sending half of a WebSocket: one socket write per loop turn, and a bound on what waits."""

import asyncio
from functools import lru_cache
from struct import Struct
from typing import Any

from aiohttp import WSCloseCode, web

from agentbox.nostr.event import encode
from agentbox.relay import limits

_medium, _long = Struct("!BBH").pack, Struct("!BBQ").pack
_LINGER_SECONDS = 10
SLOW_READER = "error: this connection reads too slowly; reconnect and ask again with `since`"


@lru_cache(maxsize=4096)
def _header(size: int) -> bytes:
    """Of an unmasked, unfragmented text frame (RFC 6455, 5.2)."""
    if size < 126:
        return bytes((0x81, size))
    return _medium(0x81, 126, size) if size < 65536 else _long(0x81, 127, size)


def message_frame(*message: object) -> bytes:
    text = encode(message)
    return _header(len(text)) + text


def event_prefix(name: str) -> bytes:
    return b'["EVENT",%b,' % encode(name)


def event_frame(prefix: bytes, body: bytes) -> bytes:
    return b"".join((_header(len(prefix) + len(body) + 1), prefix, body, b"]"))


def event_frames(prefix: bytes, bodies: list[bytes]) -> bytes:
    extra = len(prefix) + 1
    parts = [b"", prefix, b"", b"]"] * len(bodies)
    parts[0::4] = [_header(size + extra) for size in map(len, bodies)]
    parts[2::4] = bodies
    return b"".join(parts)


class FrameWriter:
    __slots__ = ("_closing", "_parts", "_request", "_socket", "_transport", "open", "reserved")

    def __init__(
        self, request: web.Request, socket: web.WebSocketResponse[Any], transport: asyncio.Transport
    ) -> None:
        self._request, self._socket, self._transport = request, socket, transport
        self._parts: list[bytes] = []
        self._closing: asyncio.Task[None] | None = None
        self.open = True
        self.reserved = 0

    def send(self, *message: object) -> None:
        self.write(message_frame(*message))

    def write(self, frames: bytes) -> None:
        if not self._parts:
            asyncio.get_running_loop().call_soon(self.write_now)
        self._parts.append(frames)

    def write_now(self, *frames: bytes) -> None:
        """After all that is waiting, in one write with it."""
        data = b"".join((*self._parts, *frames))
        self._parts.clear()
        if not data or not self.open or self._socket.closed or self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > limits.UNREAD_BYTES:
            self.close(SLOW_READER)
        else:
            self._transport.write(data)

    def reserve(self, size: int) -> bool:
        """Count a frame that waits elsewhere for this connection."""
        self.reserved += size
        if self.reserved > limits.UNREAD_BYTES:
            self.close(SLOW_READER)
        return self.open

    @property
    def is_backed_up(self) -> bool:
        return self._request.protocol.writing_paused

    async def drain(self) -> None:
        """Let others run, and wait while the client is behind."""
        await asyncio.sleep(0)
        while self.open and self.is_backed_up:
            unread = self._transport.get_write_buffer_size()
            try:
                async with asyncio.timeout(limits.STALL_SECONDS):
                    # A cancelled wait would leave aiohttp's one drain future unusable.
                    await asyncio.shield(self._drained())
            except TimeoutError:
                if self._transport.get_write_buffer_size() >= unread:
                    self.close(SLOW_READER)
        if self._transport.is_closing():
            self.open = False

    async def _drained(self) -> None:
        try:
            await self._request.writer.drain()
        except ConnectionError:
            self.open = False

    def close(self, reason: str, code: int = WSCloseCode.POLICY_VIOLATION) -> None:
        """Say why, after whatever is already on its way, and hang up."""
        if not self.open:
            return
        if reason is SLOW_READER:
            self._parts.clear()
        self.send("NOTICE", reason)
        self.open = False
        if not self._socket.closed and not self._transport.is_closing():
            self._transport.write(b"".join(self._parts))
            self._closing = asyncio.create_task(self._hang_up(reason, code))

    async def _hang_up(self, reason: str, code: int) -> None:
        # RFC 6455, 5.5: a close frame has room for 123 bytes of text.
        await self._socket.close(
            code=code, message=reason.encode("ascii", "replace")[:123], drain=False
        )

    async def finish(self) -> None:
        """A transport closes only once it is empty, which a client that never reads prevents."""
        self.open = False
        if self._closing is not None:
            await self._closing
        if self._transport.get_write_buffer_size():
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._transport.abort)
