"""An agent's kernel from a shell, and its tools for an MCP client."""

import sys
import tempfile
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar

import typer

from agentbox.api import harness as api
from agentbox.api.harness_tools import tool_call
from agentbox.api.operation import Operation
from agentbox.api.system import GetStatus
from agentbox.cli.shared.group import Group, call
from agentbox.cli.shared.terminal import AsJson, normalized, plain, report, say, text_or_input, warn
from agentbox.client import Client
from agentbox.client.base import BaseClient
from agentbox.config.agents import FIRST_AGENT
from agentbox.errors import AgentboxError, Invalid, NotFound, Unavailable
from agentbox.home import TOKEN_VARIABLE, Home
from agentbox.identity.keystore import KeyStore
from agentbox.nostr.keys import SecretKey

AnyClient = TypeVar("AnyClient", bound=BaseClient)

commands = Group()

Agent = Annotated[
    str | None,
    typer.Option(
        help=f"The agent to act as. Default: the owner of {TOKEN_VARIABLE}, or assistant."
    ),
]


@commands.command()
def run(
    code: Annotated[str, typer.Argument(help="Python, or - to read it from standard input.")],
    agent: Agent = None,
    session: Annotated[str, typer.Option(help="Another name gives a separate kernel.")] = "default",
    timeout: Annotated[float, typer.Option(help="Seconds until the cell is interrupted.")] = 30,
    reset: Annotated[bool, typer.Option("--reset", help="Start from a new kernel.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a cell in an agent's sandboxed kernel. Variables last between runs."""
    source = text_or_input(code)
    cell = tool_call("kernel_exec", {"code": source, "timeout_s": timeout, "session": session})
    box = as_agent(Client, agent)
    if reset:
        box(api.KernelReset(session))
    try:
        result: api.CellResult = box(cell)
    except KeyboardInterrupt:
        with suppress(AgentboxError):
            box(api.KernelInterrupt(session))
        raise
    if as_json:
        report(result, "", as_json=True)
    else:
        _show(result)
    if result.outcome != "ok":
        raise typer.Exit(1)


@commands.command()
def mcp(agent: Agent = None) -> None:
    """Serve an agent's tools to an MCP client, on standard input and output."""
    # Refuse an unknown agent at once. A box that is down is no error, since it may start later.
    with suppress(Unavailable):
        as_agent(Client, agent)
    import asyncio

    from agentbox.client.aio import AsyncClient
    from agentbox.front_doors.mcp_tools import serve_stdio

    async def send(operation: Operation[Any]) -> Any:
        """It connects for each call, so the box may start or restart at any time."""
        async with as_agent(AsyncClient, agent) as box:
            return await box(operation)

    asyncio.run(serve_stdio(send))


def as_agent(kind: type[AnyClient], name: str | None) -> AnyClient:
    """A client with an agent's credential, and never the operator's."""
    if client := kind.from_environment():
        if name:
            raise Invalid(
                f"{TOKEN_VARIABLE} already names an agent. Unset it, or leave --agent out."
            )
        return client
    key = _key_of(normalized(name or FIRST_AGENT))
    return kind(Client.local().url, key)


@cache
def _key_of(name: str) -> SecretKey:
    agents = call(GetStatus()).agents
    if name not in agents:
        raise NotFound(f"No agent is named {name!r:.60}. This box has: {', '.join(agents)}.")
    return KeyStore(Home.default()).stored_agent(name)


def _show(result: api.CellResult) -> None:
    for late in result.late_output:
        warn(f"[later output of cell {late.cell_id}]\n{late.stdout}{late.stderr}".rstrip("\n"))
    print(plain(result.stdout), end="", flush=True)
    print(plain(result.stderr), end="", file=sys.stderr, flush=True)
    if result.result is not None:
        say(result.result)
    for image in result.images:
        suffix = image.mime_type.replace("image/", ".")
        with tempfile.NamedTemporaryFile(prefix="agentbox-", suffix=suffix, delete=False) as file:
            file.write(image.data)
        say(f"[image saved as {file.name}]")
    if error := result.exception:
        lines = list(error.traceback)
        if result.outcome == "timeout" or not lines:
            lines.append(f"{error.type}: {error.message}")
        warn("\n".join(lines))
    for advice in result.lessons:
        warn(f"lesson: {advice.rule}")
    if result.sandbox.startswith("none"):
        warn(f"warning: the sandbox is {result.sandbox}")
