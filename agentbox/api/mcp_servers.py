"""Managing an agent's MCP servers."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.config.mcp import McpServerSettings
from agentbox.identity.rights import Right


class McpToolInfo(Struct):
    name: Annotated[str, Meta(description="As the agent calls it: SERVER__TOOL.")]
    description: str
    asks: Annotated[str, Meta(description="Why a call needs approval. Empty if it does not.")]


class McpServerInfo(Struct):
    name: str
    settings: McpServerSettings
    running: bool
    tools: Annotated[
        list[McpToolInfo] | None, Meta(description="As last listed. Null if it never answered.")
    ]
    problem: Annotated[str, Meta(description="Why its check failed, and the cure.")] = ""
    stored_secrets: Annotated[
        list[str], Meta(description="The names under which the keys in its settings were stored.")
    ] = []


class SetMcpServer(Operation[McpServerInfo]):
    """Give an agent an MCP server, or change the one of that name, and try it.

    A key in its settings is stored as a secret. The paths and URLs that a new command names are
    opened to it. Lists that are given replace the old ones; variables and headers are added.
    """

    route = Route("PUT", "/v1/agents/{name}/mcp/{server}", Right.OPERATE, signed_only=True)
    name: str
    server: str
    command: tuple[str, ...] = ()
    url: str = ""
    env: dict[str, str] = {}  # noqa: RUF012
    headers: dict[str, str] = {}  # noqa: RUF012
    read_paths: tuple[str, ...] = ()
    write_paths: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    only_tools: tuple[str, ...] = ()
    hidden_tools: tuple[str, ...] = ()
    timeout_seconds: float | None = None
    check: Annotated[bool, Meta(description="Start it, and list its tools.")] = True


class ListMcpServers(Operation[list[McpServerInfo]]):
    """An agent's MCP servers, and the tools that each last listed. It starts none."""

    route = Route("GET", "/v1/agents/{name}/mcp", Right.OPERATE)
    name: str


class CheckMcpServer(Operation[McpServerInfo]):
    """Start a server anew, at its latest release, and accept the tools that it then lists."""

    route = Route("POST", "/v1/agents/{name}/mcp/{server}/check", Right.OPERATE)
    name: str
    server: str


class RemoveMcpServer(Operation[McpServerInfo]):
    """Take a server from an agent, with its standing rules. Its secrets and its folder stay."""

    route = Route("DELETE", "/v1/agents/{name}/mcp/{server}", Right.OPERATE)
    name: str
    server: str
