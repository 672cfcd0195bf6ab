"""Managing the agents, and what their models have used."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import agents as api
from agentbox.api.usage import ListUsage, UsageRow
from agentbox.cli.host import forum_commands
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.names import named_key
from agentbox.cli.shared.parameters import FOR, Parameter
from agentbox.cli.shared.terminal import table
from agentbox.config.agents import AgentSettings, Preset
from agentbox.config.section import BadSetting
from agentbox.errors import Invalid
from agentbox.identity.did import pubkey_of
from agentbox.identity.rights import Grant
from agentbox.nostr.nip19 import npub

commands = Group()
agent = commands.group("agent", "Add and manage agents.")
agent.add_typer(forum_commands)

CALLER = Parameter("key", parse=named_key, metavar="KEY", help="A key, an agent or a peer.")


@agent.reports("add")
def add(
    name: str,
    preset: Annotated[
        Preset | None, typer.Option(case_sensitive=False, help="A known agent.")
    ] = None,
    acp: Annotated[str | None, typer.Option(help="The command line of an ACP agent.")] = None,
    command: Annotated[
        str | None, typer.Option(help="Any command line that prints an answer.")
    ] = None,
    endpoint: Annotated[str | None, typer.Option(help="An OpenAI-compatible base URL.")] = None,
    model: Annotated[str | None, typer.Option(help="The endpoint's or preset's model.")] = None,
    api_key_secret: Annotated[str | None, typer.Option(help="The name of its secret.")] = None,
    instructions: Annotated[str, typer.Option(help="Given before each conversation.")] = "",
    tools: Annotated[bool, typer.Option(help="Offer the box's tools.")] = True,
    read: Annotated[
        list[Path] | None, typer.Option(exists=True, help="A path it may read.")
    ] = None,
    write: Annotated[
        list[Path] | None, typer.Option(exists=True, help="A path it may change.")
    ] = None,
    env: Annotated[list[str] | None, typer.Option(help="A secret or variable, by name.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Change its runtime.")] = False,
) -> Report:
    """Make an agent with its key, pod, mandates and profile, or give one a runtime."""
    try:
        settings = AgentSettings(
            preset=preset,
            acp=_words(acp),
            command=_words(command),
            endpoint=endpoint,
            model=model,
            api_key_secret=api_key_secret and api_key_secret.upper(),
            instructions=instructions,
            tools=tools,
            read_paths=tuple(str(path.absolute()) for path in read or ()),
            write_paths=tuple(str(path.absolute()) for path in write or ()),
            env=tuple(variable.upper() for variable in env or ()),
        )
    except BadSetting as bad:
        raise Invalid(f"--{bad.key.replace('_', '-')} {bad.problem}.") from None
    made = call(api.AddAgent(name, settings, replace))
    return Report(made, f'{_table([made])}\nTry: agentbox chat {made.name} "hello"')


@agent.calls("list", api.ListAgents)
def list_agents(agents: list[api.AgentInfo]) -> str:
    """List the agents."""
    return _table(agents) or "No agents: `agentbox agent add NAME`."


agent.calls("pause", api.PauseAgent, "name", says=lambda paused: _table([paused]))
agent.calls("resume", api.ResumeAgent, "name", says=lambda resumed: _table([resumed]))


@agent.calls("remove", api.RemoveAgent, "name")
def remove(removed: api.AgentInfo) -> str:
    return f"{removed.name} is removed. Adding that name again brings back its key and its data."


@agent.calls("logs", api.GetAgentLog, "name")
def logs(log: api.AgentLog) -> str:
    """Show what an agent's runtime has lately done, and its errors."""
    return log.text.rstrip() or "Nothing since the box started."


@agent.calls("allow", api.AllowCaller, "name", CALLER, FOR)
def allow(grant: Grant) -> str:
    return f"{npub(grant.key)} may wake {grant.scope}."


@agent.calls("disallow", api.DisallowCaller, "name", CALLER)
def disallow(grant: Grant) -> str:
    return f"{npub(grant.key)} may no longer wake {grant.scope}."


@commands.calls("usage", ListUsage, "--agent --days --by-turn")
def usage(rows: list[UsageRow], request: ListUsage) -> str:
    if not rows:
        return "No model was used in that time."
    titles = ("DAY", "AGENT", "MODEL", "INPUT", "CACHED", "OUTPUT", "COST")
    lines = [(*titles, "TURN" if request.by_turn else ""), *map(_usage_cells, rows)]
    total = sum(row.cost_usd or 0 for row in rows)
    return f"{table(lines)}\nAt list prices, where they are known: ${total:,.2f}"


def _usage_cells(row: UsageRow) -> tuple[str, ...]:
    tokens = (f"{count:,}" for count in (row.input_tokens, row.cached_tokens, row.output_tokens))
    cost = "no price" if row.cost_usd is None else f"${row.cost_usd:,.4f}"
    return (row.day, row.agent, row.model, *tokens, cost, row.turn or "")


def _words(line: str | None) -> tuple[str, ...] | None:
    """Split a command line. Files get their full paths, since the box runs in another folder."""
    if line is None:
        return None
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Invalid(f"That command line cannot be read: {error}.") from None
    if not words:
        raise Invalid("That command line is empty.")
    return tuple(_full_path(word) if {"/", "."} & set(word) else word for word in words)


def _full_path(word: str) -> str:
    path = os.path.expanduser(word)  # noqa: PTH111 (pathlib raises on words that are no paths)
    return str(Path(path).absolute()) if os.path.isfile(path) else word  # noqa: PTH113


def _table(agents: list[api.AgentInfo]) -> str:
    return table((a.name, npub(pubkey_of(a.did)), a.runtime, a.state) for a in agents)
