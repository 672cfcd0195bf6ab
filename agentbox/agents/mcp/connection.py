"""One connection to a server, from its start to its end. No failure of the SDK's gets past it."""

import asyncio
import base64
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

import httpx2
import msgspec
from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import SessionNotFoundError

from agentbox.agents.mcp.keys import hide
from agentbox.agents.mcp.transports import Transport
from agentbox.api.added_tools import McpResult
from agentbox.api.harness import Image
from agentbox.background import Background, first_to_end
from agentbox.errors import AgentboxError, Unavailable

T = TypeVar("T")
MAX_TOOLS = 1000
MAX_LISTING_BYTES = 4 << 20
MAX_PICTURES = 8
CLOSE_SECONDS = 3
_DEFINITION = {"name", "title", "description", "input_schema", "output_schema", "annotations"}


class Connection:
    """The SDK's client must be entered and left by one task, so it has one to itself."""

    def __init__(self, transport: Transport, keys: set[str], background: Background) -> None:
        self.transport = transport
        self._keys = keys
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._failure: BaseException | None = None
        self._task = background.start(self._hold())

    @property
    def is_open(self) -> bool:
        running = self.transport.running
        return not (self._task.done() or (running and running.process.stdout.at_eof()))

    async def list_tools(self) -> tuple[str, list[dict[str, Any]]]:
        """The server's instructions, and the definition of each tool."""
        listed = await self._ask(_whole_list)
        if len(text := msgspec.json.encode(listed).decode()) > MAX_LISTING_BYTES:
            raise Unavailable(f"its tools' definitions are over {MAX_LISTING_BYTES >> 20} MiB")
        hidden = hide(text, self._keys)
        return listed if hidden == text else _hidden_within(listed, self._keys)

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: ProgressFnT
    ) -> McpResult:
        async def call(client: Client) -> McpResult:
            try:
                given = await client.call_tool(tool, arguments, progress_callback=on_progress)
            except MCPError as error:
                if error.code == types.CONNECTION_CLOSED or isinstance(error, SessionNotFoundError):
                    raise
                cause = "" if self.transport.running else self.transport.diagnosis()
                return McpResult(f"{error} ({cause})" if cause else str(error), is_error=True)
            return _result(given)

        result = await self._ask(call)
        result.text = hide(result.text, self._keys)
        return result

    async def close(self, *, politely: bool = False) -> None:
        self._closing.set()
        try:
            if politely and self._client.done():
                await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        finally:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._client.set_result(await self.transport.connect(stack))
                await self._closing.wait()
        except Exception as error:
            self._failure = error

    async def _ask(self, request: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        async def ask() -> T:
            return await request(await asyncio.shield(self._client))

        async def fail() -> None:
            await asyncio.wait([self._task])
            raise Unavailable("it was stopped")

        try:
            answer: T = await first_to_end(ask(), fail())
        except Exception as error:
            await self.close()  # The transport may know a better cause than the request saw.
            cause = self.transport.diagnosis() or _in_words(self._failure or error)
            raise Unavailable(hide(cause, self._keys)[:1500].rstrip(".")) from None
        return answer


async def _whole_list(client: Client) -> tuple[str, list[dict[str, Any]]]:
    definitions: list[dict[str, Any]] = []
    if client.server_capabilities.tools is None:
        return "", []
    cursor = None
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        definitions += (
            tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_DEFINITION)
            for tool in page.tools
        )
        if len(definitions) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return client.instructions or "", definitions
    raise Unavailable(f"it lists over {MAX_TOOLS} tools or pages. Set it up to offer fewer")


def _hidden_within(value: Any, keys: Iterable[str]) -> Any:
    if isinstance(value, dict):
        return {name: _hidden_within(item, keys) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_hidden_within(item, keys) for item in value)
    return hide(value, keys) if isinstance(value, str) else value


def _in_words(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AgentboxError):
        return str(error)
    if isinstance(error, MCPError):
        return "it hung up" if error.code == types.CONNECTION_CLOSED else f"it reported: {error}"
    if isinstance(error, httpx2.LocalProtocolError | httpx2.InvalidURL | UnicodeError):
        return "its URL or a header holds a character that HTTP does not allow"
    if isinstance(error, httpx2.RequestError):
        return f"it cannot be reached: {str(error) or type(error).__name__}"
    return f"it does not speak MCP: {str(error).partition(chr(10))[0] or type(error).__name__}"


def _result(given: types.CallToolResult) -> McpResult:
    result = McpResult("", bool(given.is_error))
    lines = []
    for block in given.content:
        match block:
            case types.TextContent(text=text):
                lines.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                lines.append(f"[{resource.uri}]\n{resource.text}")
            case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
                lines.append(_keep_picture(result, resource.mime_type, resource.blob))
            case types.ImageContent() | types.AudioContent():
                lines.append(_keep_picture(result, block.mime_type, block.data))
            case types.ResourceLink():
                lines.append(f"[{block.name}]({block.uri}) {block.description or ''}".rstrip())
    has_text = any(isinstance(block, types.TextContent) for block in given.content)
    if given.structured_content is not None and not has_text:  # Else the text repeats it.
        lines.append(msgspec.json.encode(given.structured_content).decode())
    result.text = "\n".join(lines) or "(It gave no output.)"
    return result


def _keep_picture(result: McpResult, media_type: str | None, encoded: str) -> str:
    """Gives the line that stands for it in the text."""
    if len(result.images) < MAX_PICTURES:
        with suppress(ValueError):
            picture = {"mime_type": media_type, "data": base64.b64decode(encoded)}
            result.images.append(msgspec.convert(picture, Image))
            return f"[picture {len(result.images)}]"
    return f"[{media_type or 'a file'}, {len(encoded) * 3 // 4:,} bytes, left out]"
