"""Deciding what the agents ask for."""

from agentbox.api import governance as api
from agentbox.api.access import ListGrants
from agentbox.api.agents import ListAgents
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import lasting_seconds, table
from agentbox.governance.action import describe, quoted
from agentbox.identity.did import pubkey_of
from agentbox.identity.rights import Grant, Role
from agentbox.times import utc

commands = Group()
rule = commands.group("rule", "List and revoke standing approvals.")

CODE = Parameter("code:id", metavar="ID", help="Its code, from `agentbox approvals`.")
REASON = Parameter("--reason:reasoning", help="Kept with it.")
ALWAYS = Parameter(
    "--always:always_seconds",
    parse=lasting_seconds,
    help="Also allow this agent this tool for so long, such as 1d.",
)


@commands.calls("approvals", api.ListApprovals)
def approvals(waiting: api.ApprovalList) -> Report:
    """Show each action that waits for you, exactly."""
    text = "\n\n".join(map(describe, waiting.approvals))
    return Report(waiting.approvals, text or "Nothing waits for approval.")


@commands.calls("approve", api.DecideApproval, CODE, ALWAYS, outcome="approve")
def approve(decision: api.Decision) -> str:
    """Allow one action, once."""
    return f"Approved {quoted(decision.title)}. {decision.effect}".rstrip()


@commands.calls("deny", api.DecideApproval, CODE, REASON, outcome="reject")
def deny(decision: api.Decision) -> str:
    """Refuse one action."""
    return f"Denied {quoted(decision.title)}."


@rule.calls("list", ListGrants, role=Role.RULE)
def list_rules(rules: list[Grant]) -> str:
    """List the tools that an agent may use without asking."""
    names = {pubkey_of(agent.did): agent.name for agent in call(ListAgents())}
    rows = [(names.get(r.key, r.key), r.scope, f"until {utc(r.ends_at)}") for r in rules]
    return table(rows, ["AGENT", "TOOL", "LASTS"]) or "There are no standing rules."


@rule.calls("revoke", api.RevokeRule, "agent tool")
def revoke(ended: list[Grant], request: api.RevokeRule) -> str:
    return f"{request.agent} must ask again for {', '.join(grant.scope for grant in ended)}."
