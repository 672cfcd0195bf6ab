"""Managing the agents."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import agents as api
from agentbox.cli.host import forum_commands
from agentbox.cli.names import named_key
from agentbox.cli.terminal import (
    AsJson,
    Lasting,
    NameArgument,
    lasting_seconds,
    report,
    table,
)
from agentbox.client import Client
from agentbox.config.agents import AgentSettings, Preset
from agentbox.config.section import BadSetting
from agentbox.errors import Invalid
from agentbox.identity.did import pubkey_of
from agentbox.nostr.nip19 import npub

commands = typer.Typer()
agent = typer.Typer(no_args_is_help=True)
commands.add_typer(agent, name="agent", help="Add and manage agents.")
agent.add_typer(forum_commands)


@agent.command()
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
    as_json: AsJson = False,
) -> None:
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
    made = Client.local()(api.AddAgent(name, settings, replace))
    report(made, f'{_table([made])}\nTry: agentbox chat {made.name} "hello"', as_json=as_json)


@agent.command("list")
def list_agents(as_json: AsJson = False) -> None:
    """List the agents."""
    agents = Client.local()(api.ListAgents())
    report(agents, _table(agents) or "No agents: `agentbox agent add NAME`.", as_json=as_json)


@agent.command()
def pause(name: str, as_json: AsJson = False) -> None:
    """Stop an agent's runs and refuse its tokens, until it is resumed."""
    paused = Client.local()(api.PauseAgent(name))
    report(paused, _table([paused]), as_json=as_json)


@agent.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Let a paused agent work again."""
    resumed = Client.local()(api.ResumeAgent(name))
    report(resumed, _table([resumed]), as_json=as_json)


@agent.command()
def remove(name: str, as_json: AsJson = False) -> None:
    """End all of an agent's grants. Its key, pod and workspace stay."""
    gone = Client.local()(api.RemoveAgent(name))
    text = f"{gone.name} is removed. Adding that name again brings back its key and its data."
    report(gone, text, as_json=as_json)


@agent.command()
def logs(name: str, as_json: AsJson = False) -> None:
    """Show what an agent's runtime has lately done, and its errors."""
    log = Client.local()(api.GetAgentLog(name))
    report(log, log.text.rstrip() or "Nothing since the box started.", as_json=as_json)


@agent.command()
def allow(
    name: str,
    key: NameArgument,
    duration: Lasting = None,
    as_json: AsJson = False,
) -> None:
    """Let a member or a peer wake this agent, with no commands and no say in approvals."""
    grant = Client.local()(api.AllowCaller(name, named_key(key), lasting_seconds(duration)))
    report(grant, f"{npub(grant.key)} may wake {grant.scope}.", as_json=as_json)


@agent.command()
def disallow(name: str, key: NameArgument, as_json: AsJson = False) -> None:
    """End a key's right to wake this agent."""
    grant = Client.local()(api.DisallowCaller(name, named_key(key)))
    report(grant, f"{npub(grant.key)} may no longer wake {grant.scope}.", as_json=as_json)


def _words(line: str | None) -> tuple[str, ...] | None:
    """The box has another working folder, so files named from this one get their full paths."""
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
