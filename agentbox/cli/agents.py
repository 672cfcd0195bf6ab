"""Managing the agents, and what their models have used."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from agentbox.api import agents as api
from agentbox.api.usage import ListUsage, UsageRow
from agentbox.cli import agent_setup
from agentbox.cli.host import forum_commands
from agentbox.cli.mcp_servers import commands as servers
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.names import named_key
from agentbox.cli.shared.parameters import FOR, Parameter, keyword_parameter
from agentbox.cli.shared.terminal import table
from agentbox.config.agents import CredentialKind, Effort, Preset, settings_from
from agentbox.config.command_line import program_words
from agentbox.errors import Invalid
from agentbox.identity.did import pubkey_of
from agentbox.identity.rights import Grant
from agentbox.nostr.nip19 import npub

commands = Group()
agent = commands.group("agent", "Add and manage agents.")
agent.add_typer(forum_commands)
agent.add_typer(servers.commands)
agent.add_typer(agent_setup.commands)

CALLER = Parameter("key", parse=named_key, metavar="KEY", help="A key, an agent or a peer.")


def _option(name: str, kind: Any, help: str, *spellings: str, **more: Any) -> inspect.Parameter:
    info = typer.Option(*spellings, help=help, **more)
    return keyword_parameter(name, Annotated[kind | None, info], default=None)


_SETTINGS = [
    _option("model", str, "PROVIDER:MODEL, or the endpoint's or preset's model."),
    _option("endpoint", str, "An OpenAI-compatible base URL, or the provider's."),
    _option("api_key_secret", str, "The name of its secret."),
    _option("fallback_model", str, "The model to ask when that one fails.", "--fallback-model"),
    _option("context_tokens", int, "The model's window, if the box cannot find it out."),
    _option("reasoning_effort", Effort, "How long the model reasons."),
    _option("preset", Preset, "A known agent.", case_sensitive=False),
    _option("credential", CredentialKind, "How the preset signs in.", case_sensitive=False),
    _option("acp", str, "The command line of an ACP agent."),
    _option("command", str, "Any command line that prints an answer."),
    _option("instructions", str, "Given before each conversation."),
    _option("tools", bool, "Offer the box's tools, as by default.", "--tools/--no-tools"),
    _option("recall_tokens", int, "How much it recalls in a turn. With 0, not even the date."),
    _option("read_paths", list[Path], "A path it may read.", "--read", exists=True),
    _option("write_paths", list[Path], "A path it may change.", "--write", exists=True),
    _option("network", list[str], "A place it may reach: HOST[:PORT], *.DOMAIN or public."),
    _option("env", list[str], "A secret or variable, by name."),
    _option("daily_budget_usd", float, "The most that its models may cost a day."),
    _option("unattended_budget_usd", float, "The same, for the turns that no person started."),
]
_Check = Annotated[bool, typer.Option(help="Try its model or program.")]


def _with_settings(command: Callable[..., Report]) -> Callable[..., Report]:
    """Give a command an option for each setting, in place of its `**options`."""
    *own, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*own, *_SETTINGS])  # type: ignore[attr-defined]
    return command


@agent.reports("add")
@_with_settings
def add(
    name: str,
    replace: Annotated[bool, typer.Option("--replace", help="Set all anew.")] = False,
    check: _Check = True,
    **options: Any,
) -> Report:
    """Make an agent with its key, pod, mandates and profile, or give one a runtime."""
    settings = settings_from(_given(options))
    return _configured(call(api.AddAgent(name, settings, replace)), check)


@agent.reports("set")
@_with_settings
def change(
    name: str,
    unset: Annotated[list[str] | None, typer.Option(help="A setting to put back.")] = None,
    check: _Check = True,
    mcp: servers.Spec = None,
    mcp_name: servers.Name = None,
    header: servers.Headers = None,
    mcp_timeout: servers.Timeout = None,
    **options: Any,
) -> Report:
    """Change some of an agent's settings, at once. The others stay."""
    if mcp or mcp_name or header or mcp_timeout is not None:
        options |= {"unset": unset, "timeout_seconds": mcp_timeout, "check": check}
        return servers.set_servers(name, mcp or [], mcp_name, header or [], options)
    changes = {key.strip("-").replace("-", "_"): None for key in unset or ()} | _given(options)
    if not changes:
        raise Invalid("Say what to change, as in: agentbox agent set assistant --model NAME")
    is_only_budgets = all(key.endswith("_budget_usd") for key in changes)
    return _configured(call(api.ChangeAgent(name, changes)), check and not is_only_budgets)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    parsers: dict[str, Callable[[Any], object]] = {
        "acp": partial(program_words, here=Path.cwd()),
        "command": partial(program_words, here=Path.cwd()),
        "api_key_secret": str.upper,
        "read_paths": lambda paths: [str(path.absolute()) for path in paths],
        "write_paths": lambda paths: [str(path.absolute()) for path in paths],
        "env": lambda names: [name.upper() for name in names],
    }
    given = {key: value for key, value in options.items() if value is not None}
    return {key: parsers[key](value) if key in parsers else value for key, value in given.items()}


def _configured(made: api.AgentInfo, check: bool) -> Report:
    """A failed try is no failure of the command: a script may start the model's server later."""
    lines = [_table([made])]
    if check:
        found = call(api.CheckAgent(made.name))
        if not found.ok:
            problem = f"warning: {made.name} is saved, but its check failed: {found.message}."
            return Report(made, lines[0], [problem])
        lines.append(f"Checked: {found.message}.")
    return Report(made, "\n".join([*lines, f'Try: agentbox chat {made.name} "hello"']))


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
def usage(rows: list[UsageRow]) -> str:
    if not rows:
        return "No model was used in that time."
    headings = ["DAY", "AGENT", "MODEL", "INPUT", "CACHED", "OUTPUT", "COST", "TURN"]
    text = table(map(_usage_cells, rows), headings)
    total = sum(row.cost_usd or 0 for row in rows)
    return f"{text}\nAt list prices, where they are known: ${total:,.2f}"


def _usage_cells(row: UsageRow) -> tuple[str, ...]:
    tokens = (f"{count:,}" for count in (row.input_tokens, row.cached_tokens, row.output_tokens))
    cost = "no price" if row.cost_usd is None else f"${row.cost_usd:,.4f}"
    return (row.day, row.agent, row.model, *tokens, cost, row.turn or "")


def _table(agents: list[api.AgentInfo]) -> str:
    rows = (
        (a.name, npub(pubkey_of(a.did)), a.runtime, a.state, a.credential or "") for a in agents
    )
    return table(rows, ["NAME", "KEY", "RUNTIME", "STATE", "SIGNS IN BY"])
