"""Letting keys in, and shutting them out."""

from typing import Annotated

import typer

from agentbox.api import access as api
from agentbox.cli.terminal import AsJson, KeyArgument, Lasting, lasting_seconds, report, table
from agentbox.client import Client
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.nip19 import npub
from agentbox.times import utc

commands = typer.Typer()
member = typer.Typer(no_args_is_help=True)
commands.add_typer(member, name="member", help="Manage who may use the relay.")
token = typer.Typer(no_args_is_help=True)
commands.add_typer(token, name="token", help="Manage the tokens with which programs act as agents.")

Note = Annotated[str, typer.Option(help="A reminder of whose it is.")]


@member.command()
def add(key: KeyArgument, note: Note = "", as_json: AsJson = False) -> None:
    """Let a key use the relay, and nothing more."""
    grant = Client.local()(api.AddMember(parse_key(key), note))
    report(grant, f"{npub(grant.key)} is a member.", as_json=as_json)


@member.command()
def remove(key: KeyArgument, as_json: AsJson = False) -> None:
    """End a key's membership at once."""
    grant = Client.local()(api.RemoveMember(parse_key(key)))
    report(grant, f"{npub(grant.key)} is no longer a member.", as_json=as_json)


@member.command("list")
def list_members(as_json: AsJson = False) -> None:
    """List the members."""
    members = Client.local()(api.ListGrants(Role.MEMBER))
    report(
        members,
        grants_table(members) or "No members yet: `agentbox member add KEY`.",
        as_json=as_json,
    )


@token.command()
def create(
    agent: str,
    duration: Lasting = None,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Print a new bearer token that acts as one agent. It is shown only this once."""
    made = Client.local()(api.CreateToken(agent, lasting_seconds(duration), note))
    report(made, made.token, as_json=as_json)


@token.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="From `agentbox grants`.")],
    as_json: AsJson = False,
) -> None:
    """End a token at once."""
    grant = Client.local()(api.RevokeToken(token_id.strip().lower()))
    report(grant, "The token is revoked.", as_json=as_json)


@commands.command()
def grants(as_json: AsJson = False) -> None:
    """List every key that has a right here, and until when."""
    found = Client.local()(api.ListGrants())
    report(found, grants_table(found), as_json=as_json)


def grants_table(grants: list[Grant]) -> str:
    return table(
        (
            grant.role,
            npub(grant.key),
            f"until {utc(grant.expires_at)}" if grant.expires_at else "no end",
            " ".join(filter(None, [grant.scope, ",".join(grant.modes), grant.note])),
        )
        for grant in grants
    )
