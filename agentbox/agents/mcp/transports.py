"""The ways to a server, for the SDK's client: a sandboxed program's pipes, and HTTP."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Protocol

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from agentbox import __version__
from agentbox.agents.mcp.program import ServerLog, ServerProgram
from agentbox.agents.network.running import RunningProgram
from agentbox.agents.runtimes.program import copy_text
from agentbox.background import Background
from agentbox.config.mcp import McpServerSettings
from agentbox.errors import TooLarge
from agentbox.sandbox.process import MAX_LINE_BYTES

EXIT_SECONDS, CONNECT_SECONDS = 2, 15
_TOO_LARGE = f"it sent a message of over {MAX_LINE_BYTES >> 20} MiB"
_OLDER_TRANSPORT = (400, 404, 405)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
# The last two signs begin the lines of uv's errors.
_CAUSE = re.compile(
    r"(?i)error|denied|refused|cannot|not found|missing|required|must|[\u00d7\u2570]"
)

# Its tracebacks repeat URLs, which may hold keys. Each failure reaches a caller anyway.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


class Transport(Protocol):
    running: RunningProgram | None

    async def connect(self, stack: AsyncExitStack) -> Client:
        """A client that has shaken hands, and that lasts as long as the stack."""

    def diagnosis(self) -> str:
        """Once it has ended: the cause and the cure, if more is known than the client saw."""


def _client(streams: Any, mode: str) -> Client:
    we = types.Implementation(name="agentbox", version=__version__)
    return Client(streams, client_info=we, mode=mode, cache=None, validate_tool_results=False)


class Pipes:
    def __init__(
        self, program: ServerProgram, env: dict[str, str], log: ServerLog, set_command: str
    ) -> None:
        self._program = program
        self._env = env
        self._log = log
        self._set_command = set_command
        self._ending = ""
        self.running: RunningProgram | None = None

    async def connect(self, stack: AsyncExitStack) -> Client:
        """The handshake comes first, since many servers exit on any other first message."""
        stack.push_async_callback(self._program.close)
        try:
            client = await stack.enter_async_context(_client(self._streams(), "legacy"))
        except* MCPError as refusals:
            if refusals.subgroup(_is_closed):
                raise
            client = await stack.enter_async_context(_client(self._streams(), "auto"))
        return client

    def diagnosis(self) -> str:
        lines = [line.strip() for line in self._log.tail.splitlines() if line.strip()]
        if refusal := next((line for line in lines if line.startswith("Refused")), None):
            return f"{self._ending or 'it failed'}. {refusal}"
        if not self._ending:
            return ""
        words = " ".join([line for line in lines[-40:] if _CAUSE.search(line)][:4] or lines[-3:])
        said = f"{self._ending}: {words:.700}".rstrip(": .")
        if re.search(r"EACCES|Permission denied", words):
            return f"{said}. To open a path to it, run `{self._set_command} --read PATH` or --write"
        return said

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        self._ending = ""
        self.running = running = await self._program.start("", self._env)
        self._log.keys.add(running.token)
        process = running.process
        received, from_server = anyio.create_memory_object_stream[SessionMessage]()
        to_server, unsent = anyio.create_memory_object_stream[SessionMessage]()

        async def write() -> None:
            with unsent, suppress(ConnectionError):
                async for item in unsent:
                    if not process.stdin.is_closing():
                        text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                        process.stdin.write(text.encode() + b"\n")

        async def read() -> None:
            with received, suppress(anyio.BrokenResourceError):
                async for message in self._messages(running):
                    await received.send(message)
                await self._note_ending(running, errors)

        async with AsyncExitStack() as stack:
            stack.push_async_callback(process.close)
            background = await stack.enter_async_context(Background())
            errors = background.start(copy_text(process.stderr, self._log.write))
            background.start(write())
            background.start(read())
            with from_server, to_server:
                yield from_server, to_server
            process.stdin.close()  # The protocol's way to ask it to exit.
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_SECONDS)

    async def _messages(self, running: RunningProgram) -> AsyncIterator[SessionMessage]:
        try:
            async for line in running.process.stdout:
                try:
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:  # Many servers print a greeting there.
                    self._log.write(line.decode(errors="replace"))
                    await asyncio.sleep(0)
                else:
                    yield SessionMessage(message)
        except ValueError:
            self._ending = _TOO_LARGE
            running.process.kill()

    async def _note_ending(self, running: RunningProgram, errors: asyncio.Task[None]) -> None:
        process = running.process
        await asyncio.wait([errors], timeout=EXIT_SECONDS)  # For its last words.
        process.kill()
        code = await process.wait()
        self._log.write("\n")
        ending = f"was stopped because {process.stopped}" if process.stopped else None
        self._ending = self._ending or f"it {ending or f'exited with code {code}'}"


def _is_closed(error: BaseException) -> bool:
    return isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED


class Http:
    """The operator named the URL, so it may be private. The SDK follows no redirect elsewhere."""

    running: RunningProgram | None = None

    def __init__(self, settings: McpServerSettings, set_command: str) -> None:
        self._settings = settings
        self._set_command = set_command
        self._status = 200

    async def connect(self, stack: AsyncExitStack) -> Client:
        url = self._settings.url
        http = await stack.enter_async_context(await asyncio.to_thread(self._http_client))
        streams = streamable_http_client(url, http_client=http, max_sse_event_size=MAX_LINE_BYTES)
        try:
            client = await stack.enter_async_context(_client(streams, "auto"))
        except* MCPError:
            if self._status not in _OLDER_TRANSPORT:
                raise
            other = await asyncio.to_thread(self._http_client)
            older = sse_client(
                url, httpx_client_factory=lambda *_, **__: other, max_sse_event_size=MAX_LINE_BYTES
            )
            client = await stack.enter_async_context(_client(older, "legacy"))
        return client

    def diagnosis(self) -> str:
        answered = f"it answered HTTP {self._status}"
        if self._status in (401, 403):
            return (
                f"{answered}, so it wants a key, or another one. Store that with `agentbox secret "
                f"set NAME`, and run `{self._set_command} --header 'Authorization: Bearer "
                "${NAME}'`. The box cannot sign in through a browser"
            )
        if self._status in _OLDER_TRANSPORT:
            return f"{answered}. Check its URL, which usually ends in /mcp or /sse"
        return answered if self._status >= 400 else ""

    def _http_client(self) -> httpx2.AsyncClient:
        """On a thread, since it reads the system's certificates."""
        return httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity", **self._settings.headers},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            trust_env=not _LOOPBACK.fullmatch(httpx2.URL(self._settings.url).host),
            event_hooks={"response": [self._on_response]},
        )

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":  # A server need not offer the others.
            self._status = response.status_code
        is_events = response.headers.get("Content-Type", "").startswith("text/event-stream")
        if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_LINE_BYTES:
                raise TooLarge(_TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
