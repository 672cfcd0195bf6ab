"""Letting keys in, and shutting them out."""

from agentbox.api import access as api
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.parameters import FOR, KEY, Parameter
from agentbox.cli.shared.terminal import normalized, table
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.nip19 import npub
from agentbox.times import utc

commands = Group()
member = commands.group("member", "Manage who may use the relay.")
token = commands.group("token", "Manage the tokens with which programs act as agents.")

NOTE = Parameter("--note", help="A reminder of whose it is.")
TOKEN = Parameter(
    "token_id:id",
    parse=normalized,
    metavar="ID",
    help="From `agentbox token list`, or a session's from `agentbox device list`.",
)
_ID_DIGITS = 12


@member.calls("add", api.AddMember, KEY, NOTE)
def add(grant: Grant) -> str:
    return f"{npub(grant.key)} is a member."


@member.calls("remove", api.RemoveMember, KEY)
def remove(grant: Grant) -> str:
    return f"{npub(grant.key)} is no longer a member."


@member.calls("list", api.ListGrants, role=Role.MEMBER)
def list_members(members: list[Grant]) -> str:
    """List the members."""
    return grants_table(members) or "No members yet: `agentbox member add KEY`."


@token.calls("create", api.CreateToken, "agent", FOR, NOTE, "--chat")
def create(made: api.Token) -> str:
    """Print a new bearer token that acts as one agent, or talks to it. It is shown only once."""
    return made.token


@token.calls("list", api.ListGrants)
def list_tokens(grants: list[Grant]) -> Report:
    """List the agents' tokens that are in force."""
    agents = {g.key: g.scope for g in grants if g.role is Role.AGENT}
    # A chat token has a key of its own, whose only other grant lets it wake the agent.
    callers = {g.key: g.scope for g in grants if g.role is Role.CALLER}
    names = callers | agents
    tokens = [g for g in grants if g.role is Role.TOKEN and g.key in names]
    rows = (
        (
            token.scope[:_ID_DIGITS],
            names[token.key],
            "act" if token.key in agents else "chat",
            utc(token.issued_at),
            _lasts(token),
            token.note,
        )
        for token in tokens
    )
    listed = table(rows, ["ID", "AGENT", "MAY", "MADE", "LASTS", "NOTE"])
    return Report(tokens, listed or "No tokens yet: `agentbox token create AGENT`.")


token.calls("revoke", api.RevokeToken, TOKEN, says=lambda _: "The token is revoked.")


@commands.calls("grants", api.ListGrants)
def list_grants(grants: list[Grant]) -> str:
    """List every key that has a right here, and until when."""
    return grants_table(grants)


def grants_table(grants: list[Grant]) -> str:
    """Your key and each agent's are given once. Their other grants go by name."""
    owners = [grant for grant in grants if grant.role in (Role.OPERATOR, Role.AGENT)]
    names = {grant.key: grant.scope or "you" for grant in owners}
    own_pod = next((f"/pods/{g.key}" for g in owners if g.role is Role.OPERATOR), "")

    def row(grant: Grant) -> tuple[str, ...]:
        is_named = grant.key in names and grant not in owners
        scope = grant.scope.removeprefix(own_pod)
        if grant.role is Role.TOKEN:
            scope = scope[:_ID_DIGITS]
        details = " ".join(filter(None, [scope, ",".join(grant.modes), grant.note]))
        return grant.role, names[grant.key] if is_named else npub(grant.key), _lasts(grant), details

    return table(map(row, grants), ["ROLE", "WHO", "LASTS", "DETAILS"])


def _lasts(grant: Grant) -> str:
    return f"until {utc(grant.expires_at)}" if grant.expires_at else "no end"
