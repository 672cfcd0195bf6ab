"""The activity log as lines, and the boxes that keep their slots here."""

import sys
from typing import Annotated
from urllib.parse import urlencode

import typer

from agentbox.api import slots as api
from agentbox.api.access import ListGrants
from agentbox.cli.terminal import AsJson, KeyArgument, plain, report, table
from agentbox.client import Client
from agentbox.config.adapters import SLOTS
from agentbox.errors import Invalid
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Role
from agentbox.nostr.nip19 import npub

commands = typer.Typer()
tenant = typer.Typer(no_args_is_help=True)
commands.add_typer(tenant, name="tenant", help="Be the back end of other boxes' slots.")


@commands.command()
def events(
    since: Annotated[int, typer.Option(help="Only what follows this seq.")] = -1,
    kind: Annotated[str | None, typer.Option(help="Only entries of this kind.")] = None,
    follow: Annotated[bool, typer.Option(help="Keep printing new entries.")] = False,
) -> None:
    """Print the activity log as hash-chained JSON lines."""
    query = {"since": since, "follow": str(follow).lower()} | ({"kind": kind} if kind else {})
    with Client.local().request("GET", f"{api.EVENT_LINES}?{urlencode(query)}") as response:
        for line in map(bytes.decode, response):
            print(plain(line) if sys.stdout.isatty() else line, end="", flush=follow)


@tenant.command()
def add(
    key: KeyArgument,
    slots: Annotated[str, typer.Option(help=f"Any of {', '.join(SLOTS)}.")],
    agent: Annotated[
        list[str] | None, typer.Option(help="An agent that its orchestrator slot may run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Let the box whose operator has this key keep some slots here. It replaces an earlier list."""
    typed = slots.lower().replace(",", " ").split()
    if not typed or not set(typed) <= set(SLOTS):
        raise Invalid(f"--slots takes any of {', '.join(SLOTS)}, not {slots!r:.80}.")
    chosen = tuple(slot for slot in SLOTS if slot in typed)
    grant = Client.local()(api.AddTenant(parse_key(key), chosen, tuple(agent or ())))
    report(grant, f"{npub(grant.key)} may keep here: {', '.join(chosen)}.", as_json=as_json)


@tenant.command()
def remove(key: KeyArgument, as_json: AsJson = False) -> None:
    """End a tenant's access at once. Its data stays."""
    grant = Client.local()(api.RemoveTenant(parse_key(key)))
    report(grant, f"{npub(grant.key)} is no longer a tenant.", as_json=as_json)


@tenant.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants and their slots."""
    tenants = Client.local()(ListGrants(Role.TENANT))
    rows = table((npub(grant.key), ",".join(grant.modes)) for grant in tenants)
    report(tenants, rows or "None: `agentbox tenant add KEY --slots LIST`.", as_json=as_json)
