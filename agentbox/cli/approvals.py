"""Deciding what the agents ask for."""

from typing import Annotated

import typer

from agentbox.api import governance as api
from agentbox.api.access import ListGrants
from agentbox.api.agents import ListAgents
from agentbox.cli.terminal import AsJson, lasting_seconds, report, table
from agentbox.client import Client
from agentbox.governance.action import describe, quoted
from agentbox.identity.did import pubkey_of
from agentbox.identity.rights import Role
from agentbox.times import utc

commands = typer.Typer()
rule = typer.Typer(no_args_is_help=True)
commands.add_typer(rule, name="rule", help="List and revoke standing approvals.")

Code = Annotated[str, typer.Argument(metavar="ID", help="Its code, from `agentbox approvals`.")]


@commands.command()
def approvals(as_json: AsJson = False) -> None:
    """Show each action that waits for you, exactly."""
    waiting = Client.local()(api.ListApprovals()).approvals
    text = "\n\n".join(map(describe, waiting)) or "Nothing waits for approval."
    report(waiting, text, as_json=as_json)


@commands.command()
def approve(
    code: Code,
    always: Annotated[
        str | None, typer.Option(help="Also allow this agent this tool for so long, such as 1d.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Allow one action, once."""
    order = api.DecideApproval(code, "approve", always_seconds=lasting_seconds(always))
    decision = Client.local()(order)
    report(decision, f"Approved {quoted(decision.title)}.", as_json=as_json)


@commands.command()
def deny(
    code: Code,
    reason: Annotated[str, typer.Option(help="Kept with it.")] = "",
    as_json: AsJson = False,
) -> None:
    """Refuse one action."""
    decision = Client.local()(api.DecideApproval(code, "reject", reason))
    report(decision, f"Denied {quoted(decision.title)}.", as_json=as_json)


@rule.command("list")
def list_rules(as_json: AsJson = False) -> None:
    """List the tools that an agent may use without asking."""
    box = Client.local()
    rules, names = box(ListGrants(Role.RULE)), {pubkey_of(a.did): a.name for a in box(ListAgents())}
    rows = [(names.get(r.key, r.key), r.scope, f"until {utc(r.ends_at)}") for r in rules]
    report(rules, table(rows) or "There are no standing rules.", as_json=as_json)


@rule.command()
def revoke(
    agent: str, tool: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False
) -> None:
    """End an agent's rule for one tool, or all of its rules."""
    ended = Client.local()(api.RevokeRule(agent, tool))
    report(
        ended, f"{agent} must ask again for {', '.join(r.scope for r in ended)}.", as_json=as_json
    )
