"""The activity log as lines, and the boxes that keep their slots here."""

import sys
from typing import Annotated
from urllib.parse import urlencode

import typer

from agentbox.api import slots as api
from agentbox.api.access import ListGrants
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.parameters import KEY, Parameter
from agentbox.cli.shared.terminal import plain, table
from agentbox.client import Client
from agentbox.config.adapters import SLOTS
from agentbox.errors import Invalid
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.nip19 import npub

commands = Group()
tenant = commands.group("tenant", "Be the back end of other boxes' slots.")


@commands.command()
def events(
    since: Annotated[int, typer.Option(help="Only what follows this seq.")] = -1,
    kind: Annotated[str | None, typer.Option(help="Only entries of this kind.")] = None,
    follow: Annotated[bool, typer.Option(help="Keep printing new entries.")] = False,
) -> None:
    """Print the activity log as hash-chained JSON lines."""
    query = {"since": since, "follow": str(follow).lower()}
    if kind:
        query["kind"] = kind
    with Client.local().request("GET", f"{api.EVENT_LINES}?{urlencode(query)}") as response:
        for line in map(bytes.decode, response):
            print(plain(line) if sys.stdout.isatty() else line, end="", flush=follow)


def _slots(typed: str) -> list[str]:
    words = typed.lower().replace(",", " ").split()
    if not words or not set(words) <= set(SLOTS):
        raise Invalid(f"--slots takes any of {', '.join(SLOTS)}, not {typed!r:.80}.")
    return [slot for slot in SLOTS if slot in words]


SLOT_NAMES = Parameter("--slots", parse=_slots, help=f"Any of {', '.join(SLOTS)}.")


@tenant.calls("add", api.AddTenant, KEY, SLOT_NAMES, "--agent:agents")
def add(grant: Grant, request: api.AddTenant) -> str:
    """Let the box whose operator has this key keep some slots here. It replaces an earlier list."""
    return f"{npub(grant.key)} may keep here: {', '.join(request.slots)}."


@tenant.calls("remove", api.RemoveTenant, KEY)
def remove(grant: Grant) -> str:
    return f"{npub(grant.key)} is no longer a tenant."


@tenant.calls("list", ListGrants, role=Role.TENANT)
def list_tenants(tenants: list[Grant]) -> str:
    """List the tenants and their slots."""
    rows = ((npub(grant.key), ",".join(grant.modes)) for grant in tenants)
    return table(rows, ["KEY", "SLOTS"]) or "None: `agentbox tenant add KEY --slots LIST`."
