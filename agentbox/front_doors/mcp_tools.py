"""One agent's tools as an MCP server, for `/mcp` and for `agentbox mcp` on stdio."""

import asyncio
import base64
import contextlib
import itertools
from collections.abc import Callable, Coroutine
from typing import Any

import anyio
from mcp import stdio_server, types
from mcp.server import Server, ServerRequestContext

from agentbox import __version__
from agentbox.api.added_tools import ListAddedTools, McpResult, as_text
from agentbox.api.harness import CellResult, KernelExec, KernelInterrupt
from agentbox.api.harness_tools import TOOLS, description, input_schema, tool_call
from agentbox.api.operation import Operation
from agentbox.api.tool_output import as_shown
from agentbox.errors import AgentboxError, Invalid

Send = Callable[[Operation[Any]], Coroutine[Any, Any, Any]]
"""Calls an operation as the agent."""

PROGRESS_SECONDS = 2
READ_ONLY = (
    *("_list_vars", "_inspect", "_view_file", "_search", "_search_repo", "_query"),
    *("pod_read", "pod_list"),
)
INSTRUCTIONS = (
    "You are an agent of an agentbox. Act by running Python with kernel_exec: one cell can read "
    "and write the pod and your memory through `box`, in place of many tool calls. Search your "
    "memory and skills before you start, and store what will be useful again."
)


class Tools:
    def __init__(self, send: Send) -> None:
        self._send = send

    async def list(self, *_: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                description=description(kind),
                input_schema=input_schema(kind),
                annotations=types.ToolAnnotations(read_only_hint=name.endswith(READ_ONLY)),
            )
            for name, kind in TOOLS.items()
        ]
        with contextlib.suppress(AgentboxError):  # The box may start later.
            tools += [
                types.Tool(
                    name=added.name,
                    description=added.description,
                    input_schema=added.parameters,
                    annotations=types.ToolAnnotations(read_only_hint=added.name != "tool_call"),
                )
                for added in await self._send(ListAddedTools())
            ]
        return types.ListToolsResult(tools=tools)

    async def call(
        self, context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            operation = tool_call(request.name, request.arguments or {})
            # A coding agent's `tool_call` passes unasked, so it must not lead to `kernel_exec`.
            if request.name == "tool_call" and type(operation) in TOOLS.values():
                raise Invalid("That tool is among your own. Call it by its name.")
            result = as_shown(await self._with_progress(context, operation))
        except AgentboxError as error:
            failure = _text({"ok": False, "error": str(error)})
            return types.CallToolResult(content=[failure], is_error=True)
        pictures: list[types.ContentBlock] = []
        if isinstance(result, CellResult | McpResult):
            while result.images:
                image = result.images.pop(0)
                data = base64.b64encode(image.data).decode()
                pictures.append(types.ImageContent(data=data, mime_type=image.mime_type))
        failed = isinstance(result, McpResult) and result.is_error
        return types.CallToolResult(content=[_text(result), *pictures], is_error=failed)

    async def _with_progress(
        self, context: ServerRequestContext[Any], operation: Operation[Any]
    ) -> Any:
        """Clients give up on a silent call, but wait while it reports progress."""
        call = asyncio.create_task(self._send(operation))
        try:
            for seconds in itertools.count(PROGRESS_SECONDS, PROGRESS_SECONDS):
                if (await asyncio.wait([call], timeout=PROGRESS_SECONDS))[0]:
                    return call.result()
                await context.session.report_progress(seconds, None, f"running for {seconds} s")
        finally:
            if call.cancel() and isinstance(operation, KernelExec):
                with anyio.CancelScope(shield=True), contextlib.suppress(AgentboxError):
                    await self._send(KernelInterrupt(operation.session))


def _text(value: object) -> types.TextContent:
    return types.TextContent(text=as_text(value))


def tool_server(send: Send) -> Server[Any]:
    tools = Tools(send)
    return Server(
        "agentbox",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=tools.list,
        on_call_tool=tools.call,
    )


async def serve_stdio(send: Send) -> None:
    server = tool_server(send)
    async with stdio_server() as (requests, responses):
        await server.run(requests, responses, server.create_initialization_options())
