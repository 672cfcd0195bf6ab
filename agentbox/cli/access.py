"""Letting keys in, and shutting them out."""

from agentbox.api import access as api
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.parameters import FOR, KEY, Parameter
from agentbox.cli.shared.terminal import normalized, table
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.nip19 import npub
from agentbox.times import utc

commands = Group()
member = commands.group("member", "Manage who may use the relay.")
token = commands.group("token", "Manage the tokens with which programs act as agents.")

NOTE = Parameter("--note", help="A reminder of whose it is.")
TOKEN = Parameter("token_id:id", parse=normalized, metavar="ID", help="From `agentbox grants`.")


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


token.calls("revoke", api.RevokeToken, TOKEN, says=lambda _: "The token is revoked.")


@commands.calls("grants", api.ListGrants)
def list_grants(grants: list[Grant]) -> str:
    """List every key that has a right here, and until when."""
    return grants_table(grants)


def grants_table(grants: list[Grant]) -> str:
    rows = (
        (
            grant.role,
            npub(grant.key),
            f"until {utc(grant.expires_at)}" if grant.expires_at else "no end",
            " ".join(filter(None, [grant.scope, ",".join(grant.modes), grant.note])),
        )
        for grant in grants
    )
    return table(rows, ["ROLE", "KEY", "LASTS", "DETAILS"])
