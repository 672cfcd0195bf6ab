"""`agent set --mcp`, and `agent mcp`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from agentbox.agents.mcp import pasted
from agentbox.api import mcp_servers as api
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import normalized, paragraphs, read_input, table
from agentbox.errors import Invalid

SERVER_OPTIONS = ("env", "read_paths", "write_paths", "network")
"""The options of `agent set` that describe the server when they stand beside --mcp."""

Spec = Annotated[
    list[str] | None,
    typer.Option(
        "--mcp",
        help="Add an MCP server: a command, a URL, mcpServers JSON, its file, or - to read it. "
        "Or name one, to change it. --env, --read, --write and --network are then the server's.",
    ),
]
Name = Annotated[str | None, typer.Option("--mcp-name", help="What to call that server.")]
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", help="For its URL, as 'Authorization: Bearer ${SECRET}'."),
]
Timeout = Annotated[
    float | None, typer.Option("--mcp-timeout", help="Seconds for a call with no progress.")
]

commands = Group()
mcp = commands.group("mcp", "An agent's MCP servers, which `agent set NAME --mcp` adds.")


def set_servers(
    agent: str,
    specs: list[str],
    name: str | None,
    headers: list[str],
    options: dict[str, Any],
) -> Report:
    """`options` are the other options of `agent set`, as they were typed."""
    options = {key: value for key, value in options.items() if value is not None}
    if not specs:
        raise Invalid("Say which server that is for, with --mcp.")
    if options.keys() - {*SERVER_OPTIONS, "timeout_seconds", "check"}:
        raise Invalid("--mcp sets a server. Change the agent's own settings in another command.")
    present = {server.name: server for server in call(api.ListMcpServers(agent))}
    found = [one for spec in specs for one in _servers_in(spec, present)]
    turned_off = [key for key, fields in found if fields is None]
    warnings = [f"warning: {key} is turned off, so it is left out." for key in turned_off]
    wanted = [(key, fields) for key, fields in found if fields is not None]
    is_described = name or headers or any(key in options for key in SERVER_OPTIONS)
    if is_described and len(wanted) > 1:
        raise Invalid("Those options describe one server, and there are several. Add each alone.")

    wanted = [(key, pasted.located(fields, Path.cwd())) for key, fields in wanted]
    orders = [
        api.SetMcpServer(agent, server, **_with_options(fields, options, headers))
        for server, fields in pasted.by_name(wanted, name, present).items()
    ]
    servers = []
    for order in orders:
        with progress(f"Starting {order.server}"):
            servers.append(call(order))
    warnings += [f"warning: {s.name} is saved, but: {s.problem}" for s in servers if s.problem]
    return Report(servers, paragraphs(*map(_described, servers)), warnings)


@mcp.calls("list", api.ListMcpServers, "name")
def list_servers(servers: list[api.McpServerInfo], request: api.ListMcpServers) -> str:
    """List an agent's servers and their tools."""
    none = f"No MCP servers: `agentbox agent set {request.name} --mcp COMMAND_OR_URL`."
    return paragraphs(*map(_described, servers)) or none


@mcp.calls("check", api.CheckMcpServer, "name server")
def check(server: api.McpServerInfo) -> Report:
    if server.problem:
        return Report(server, "", [f"error: {server.problem}"], failed=True)
    return Report(server, _described(server))


@mcp.calls("remove", api.RemoveMcpServer, "name server")
def remove(server: api.McpServerInfo) -> str:
    return f"{server.name} is removed."


def _servers_in(
    spec: str, present: dict[str, api.McpServerInfo]
) -> list[tuple[str, pasted.Fields | None]]:
    if normalized(spec) in present:
        return [(normalized(spec), {})]
    text = spec
    if spec == "-":
        text = read_input()
    elif spec.lower().endswith((".json", ".jsonc", ".json5")) and _is_one_path(spec):
        with Path(spec).expanduser().open("rb") as file:
            text = read_input(file)
        return list(pasted.from_json(text).items())
    elif spec.lower().endswith((".yaml", ".yml")) and _is_one_path(spec):
        with Path(spec).expanduser().open("rb") as file:
            return list(pasted.from_yaml(read_input(file)).items())
    return list(pasted.from_text(text).items())


def _is_one_path(spec: str) -> bool:
    """A command's last argument may be a JSON file too."""
    return os.access(spec, os.F_OK) or not (" " in spec or "://" in spec or pasted.is_json(spec))


def _with_options(
    fields: pasted.Fields, options: dict[str, Any], headers: list[str]
) -> pasted.Fields:
    merged = fields | options
    merged["env"] = dict(fields.get("env", {}))
    for typed in options.get("env", ()):
        name, equals, value = typed.partition("=")
        name = name.strip() if equals else name.strip().upper()
        merged["env"][name] = value if equals else f"${{{name}}}"
    merged["headers"] = dict(fields.get("headers", {}))
    for typed in headers:
        name, colon, value = typed.partition(":")
        if not colon:
            raise Invalid("Write a header as 'NAME: VALUE', with ${SECRET} for a secret.")
        merged["headers"][name.strip()] = value.strip()
    for key in ("read_paths", "write_paths"):
        merged[key] = tuple(str(path.absolute()) for path in options.get(key, ()))
    return merged


def _described(server: api.McpServerInfo) -> str:
    settings = server.settings
    lines = [f"{server.name}: {settings.url or shlex.join(settings.command)}"]
    for label, values in (
        ("It may read", settings.read_paths),
        ("It may change", settings.write_paths),
        ("It may reach", settings.network),
        ("Its only tools", settings.only_tools),
        ("Its hidden tools", settings.hidden_tools),
        ("Its keys are stored as the secrets", server.stored_secrets),
    ):
        if values:
            lines.append(f"{label}: {', '.join(values)}")
    if server.tools is None:
        return "\n".join([*lines, "It has not listed its tools yet."])
    rows = [
        (f"  {tool.name}", _rule(tool), " ".join(tool.description.split())[:60])
        for tool in server.tools
    ]
    return "\n".join([*lines, table(rows, ["  TOOL", "RULE", "PURPOSE"]) or "It has no tools."])


def _rule(tool: api.McpToolInfo) -> str:
    return "changed, asks" if "changed" in tool.asks else "asks" if tool.asks else "read-only"
