"""The connections to the box's port, and the share of the box that strangers have among them.

Behind a proxy everyone comes from one address, and one connection carries many people's requests.
So each request is a stranger's until it proves a key that has a grant. Nobody is turned away,
since the newcomer may be the operator: the stranger who has been here longest makes room.
"""

import asyncio
import logging
import resource
import time
from collections import Counter, deque
from collections.abc import Collection
from math import inf
from typing import Any, cast

from aiohttp import EMPTY_PAYLOAD, StreamReader, web

from agentbox.core.rate import Bucket
from agentbox.errors import RateLimited
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Role
from agentbox.nostr.nip98 import MAX_TOKEN_BYTES

MAX_HEAD_BYTES = MAX_TOKEN_BYTES + 32 * 1024
HEAD_SECONDS = 30
STRANGERS_INPUT_BYTES = 10 * 1024 * 1024
STRANGERS_OUTPUT_BYTES = 128 * 1024 * 1024
SIGNATURES_PER_PLACE = 50
PEER_CONNECTIONS = 64

# Less input than this costs nobody their place, so that a sign-in or a command always fits.
_LIGHT_BYTES = 8 * 1024
# What parsed input takes in memory beyond its bytes. The shortest header has 4 bytes.
_HEADER_OVERHEAD = 360
_FRAME_OVERHEAD = 200
_FRAME_HEADER_BYTES = 6
_MOST_OVERHEAD_PER_BYTE = _HEADER_OVERHEAD // 4
_STRANGERS_PER_TURN = 32
_QUIET_SECONDS = 600
_ROLES_WITHOUT_ACCESS = (Role.BANNED, Role.MUTED, Role.TOKEN)
_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\n\r\n"
    b"A request's headers may take %d bytes in all. Send fewer." % MAX_HEAD_BYTES
)

log = logging.getLogger(__name__)


class Strangers:
    def __init__(self, grants: Grants, most: int) -> None:
        self._grants = grants
        # A request may hold a file open too, and the box needs descriptors for its own work.
        self._places = min(most, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        self._input: dict[Connection, int] = {}
        """The memory that the input of each takes, oldest first."""
        self._input_bytes = 0
        self._signatures = Bucket(SIGNATURES_PER_PLACE * self._places, self._places / 2)
        self._turns = asyncio.Semaphore(_STRANGERS_PER_TURN)
        self._peers: Counter[str] = Counter()
        self._crowded_at = -inf

    @property
    def are_full(self) -> bool:
        return len(self._input) >= self._places

    def __contains__(self, connection: "Connection") -> bool:
        return connection in self._input

    def add(self, connection: "Connection") -> None:
        """As the newest, even if it is here already."""
        if connection not in self._input:
            self.remove(connection)
            if self.are_full:
                self.make_room(f"all {self._places} places (server.max_strangers)")
        self._input[connection] = self._input.pop(connection, 0)

    def remove(self, connection: "Connection") -> None:
        self._input_bytes -= self._input.pop(connection, 0)
        connection.input_bytes = 0
        connection.overhead = 0
        if connection.peer:
            self._peers[connection.peer] -= 1
            connection.peer = ""

    def recognise(self, connection: "Connection", keys: Collection[str]) -> bool:
        """Whether one of the keys has a grant. If so, the connection is no longer a stranger's."""
        now = time.time()
        held = (grant for key in keys for grant in self._grants.of(key) if grant.active(now))
        grant = next((grant for grant in held if grant.role not in _ROLES_WITHOUT_ACCESS), None)
        if grant is None or any(self._grants.holds(key, Role.BANNED) for key in keys):
            return False
        peer = grant.scope if grant.role is Role.PEER else ""
        if connection in self and self._peers[peer] < PEER_CONNECTIONS:
            self.remove(connection)
            connection.peer = peer
            self._peers[peer] += bool(peer)
        return True

    def on_proof(self, request: web.BaseRequest, key: str) -> None:
        """Anyone can make a key, and the replay guard keeps each signature on disk for minutes."""
        if not (self.recognise(connection_of(request), [key]) or self._signatures.take()):
            self._report("all the signed requests that they may make")
            raise RateLimited("Keys with no grant have signed too many requests. Try again soon.")

    def charge(self, connection: "Connection", size: int, overhead: int = 0) -> None:
        """Count input, and what it takes once it is parsed. Negative amounts give memory back."""
        if (before := self._input.get(connection)) is None:
            return
        size += connection.input_bytes
        overhead += connection.overhead
        if size <= 0:
            size = overhead = 0
        elif not 0 <= overhead <= size * _MOST_OVERHEAD_PER_BYTE:
            overhead = 0 if overhead < 0 else size * _MOST_OVERHEAD_PER_BYTE
        connection.input_bytes = size
        connection.overhead = overhead
        self._input[connection] = size + overhead
        growth = size + overhead - before
        self._input_bytes += growth
        if growth > 0 and self._input_bytes > STRANGERS_INPUT_BYTES:
            self._close_oldest(self._input, STRANGERS_INPUT_BYTES, "unfinished input")

    async def wait_for_turn(self) -> None:
        """A few go on in each turn of the event loop, which stays short for everyone else.

        That is a share and not a rate: on a box with nothing else to do, they have all of it.
        """
        await self._turns.acquire()
        asyncio.get_running_loop().call_soon(self._turns.release)

    def make_room(self, taken: str) -> None:
        self._report(taken)
        if oldest := next(iter(self._input), None):
            oldest.drop()

    async def sweep(self) -> None:
        long_ago = time.monotonic() - HEAD_SECONDS
        for connection in [c for c in self._input if c.head_began_at < long_ago]:
            connection.drop()
        unread = {c: c.wire.get_write_buffer_size() for c in self._input}
        self._close_oldest(unread, STRANGERS_OUTPUT_BYTES, "unread output")

    def _close_oldest(self, sizes: dict["Connection", int], limit: int, what: str) -> None:
        """The newest stays, so that a request which is alone meets only its own limits."""
        excess = sum(sizes.values()) - limit
        heavy = [(connection, size) for connection, size in sizes.items() if size > _LIGHT_BYTES]
        for connection, size in heavy[:-1]:
            if excess <= 0:
                break
            self._report(f"{limit >> 20} MiB of {what}")
            connection.drop()
            excess -= size

    def _report(self, taken: str) -> None:
        """Once for each flood."""
        if (now := time.monotonic()) > self._crowded_at + _QUIET_SECONDS:
            log.warning("strangers have taken %s, and give way to keys that have a grant", taken)
        self._crowded_at = now


class Connection(web.RequestHandler):
    """aiohttp bounds each header, but neither a whole head nor the time that it takes."""

    wire: asyncio.Transport
    """`transport` is unset by a close, which lasts for as long as the client does not read."""

    def __init__(self, strangers: Strangers, server: web.Server, **options: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self.strangers = strangers
        self.peer = ""
        self.input_bytes = self.overhead = 0
        self.head_began_at = time.monotonic()
        self.unread_frames: deque[Any] | None = None
        """aiohttp's queue of messages, once this is a WebSocket of the relay."""
        self._head_bytes = 0
        self._body: StreamReader = EMPTY_PAYLOAD
        self._discards_input = False

    @property
    def _awaits_head(self) -> bool:
        return not self._request_count or (self._waiter is not None and not self._waiter.done())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.wire = cast(asyncio.Transport, transport)
        super().connection_made(transport)
        self.strangers.add(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.strangers.remove(self)
        super().connection_lost(exc)
        # Both lead back here, so all would wait for the cycle collector.
        self._data_received_cb = None
        self._body = EMPTY_PAYLOAD
        for message, _ in self._messages:
            _break_cycles(getattr(message, "exc", None))

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        try:
            return super().handle_error(request, status, exc, message)
        finally:
            _break_cycles(exc)

    def data_received(self, data: bytes) -> None:
        if self.unread_frames is None:
            overhead = self._receive_http(data)
        else:
            before = len(self.unread_frames)
            super().data_received(data)
            overhead = (len(self.unread_frames) - before) * _FRAME_OVERHEAD
        if not self._discards_input:
            self.strangers.charge(self, len(data), overhead)

    def _receive_http(self, data: bytes) -> int:
        """Gives the overhead of the heads in this data."""
        if self.head_began_at == inf and self._awaits_head:
            self.strangers.add(self)  # A new request on an old connection is a newcomer too.
        requests_before = self._request_count
        body_before = self._body.total_bytes
        super().data_received(data)
        if self._awaits_head:
            self.head_began_at = min(self.head_began_at, time.monotonic())
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.wire.write(_HEAD_TOO_LARGE)
                self.force_close()
        else:
            self.head_began_at = inf
            self._head_bytes = 0
        body_bytes = self._body.total_bytes - body_before
        if self._request_count > requests_before:
            self._body = self._messages[-1][1]
            body_bytes += self._body.total_bytes
        elif not self._body.is_eof():
            return 0
        return _overhead_of_heads(data, len(data) - body_bytes)

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        if not request.content.is_eof():
            # aiohttp reads the rest of the body for a while, so that the client sees the answer.
            self._discards_input = True
            resp.force_close()
        result = await super().finish_response(request, resp, start_time)
        source = resp if isinstance(resp, web.WebSocketResponse) else request.content
        _break_cycles(source.exception())
        if not self._messages:
            self._body = EMPTY_PAYLOAD
        if not (self._discards_input or self.wire.is_closing()):
            # Not all of the input: the next request may have begun to arrive.
            self.strangers.charge(self, -_size(request))
            self.strangers.add(self)
        return result

    async def wait_for_turn(self) -> None:
        if self in self.strangers:
            await self.strangers.wait_for_turn()

    def become_websocket(self, socket: web.WebSocketResponse[Any]) -> None:
        assert socket._reader is not None
        self.unread_frames = socket._reader._buffer
        self.strangers.charge(self, 0, len(self.unread_frames) * _FRAME_OVERHEAD)

    def release(self, size: int) -> None:
        """This much of the input is no longer in memory."""
        self.strangers.charge(self, -size)

    def release_frame(self, size: int, kept: int) -> None:
        """A message has been handled. `kept` is how much more its subscriptions now take."""
        self.strangers.charge(self, kept - size - _FRAME_HEADER_BYTES, -_FRAME_OVERHEAD)

    def drop(self) -> None:
        self.strangers.remove(self)
        self.wire.abort()
        # Its handler may be waiting for its turn, and the memory is needed now.
        self._message_tail = b""
        if self.unread_frames:
            self.unread_frames.clear()


def connection_of(request: web.BaseRequest) -> Connection:
    return cast(Connection, request.protocol)


def _break_cycles(error: BaseException | None) -> None:
    """A traceback leads back to the input, which would then wait for the cycle collector."""
    if error:
        error.__traceback__ = error.__context__ = None


def _overhead_of_heads(data: bytes, size: int) -> int:
    """Each header is kept as bytes and again as text, which may take 4 bytes for a character."""
    headers = min(data.count(b"\n"), size // 4)
    return headers * _HEADER_OVERHEAD + size * (1 if data.isascii() else 4)


def _size(request: web.BaseRequest) -> int:
    size = len(request.method) + len(request.raw_path) + len("  HTTP/1.1\r\n\r\n")
    for name, value in request.raw_headers:
        size += len(name) + len(value) + 4  # With ": " and the line's end.
    return size + request.content.total_bytes
