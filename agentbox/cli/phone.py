"""Pairing a phone."""

import sys
import time
from typing import Annotated

import typer

from agentbox.api import access as api
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.parameters import KEY
from agentbox.cli.shared.reachability import phone_problem
from agentbox.cli.shared.terminal import AsJson, report, say, table, warn
from agentbox.client import Client
from agentbox.errors import Unavailable
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.nip19 import npub
from agentbox.times import seconds, utc

commands = Group()


@commands.command()
def pair(
    key: Annotated[str | None, typer.Argument(help="Without it, pair by a one-time code.")] = None,
    duration: Annotated[str, typer.Option("--for", help="Such as 12h or 30d.")] = "7d",
    agent: Annotated[str | None, typer.Option(help="The agent that takes the code.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let a phone command the agents, from its own key. Pairing it again renews it."""
    box = Client.local()
    if key is None:
        _invite(box, api.InviteDevice(agent, seconds(duration)), as_json)
        return
    pairing = box(api.PairDevice(parse_key(key), seconds(duration)))
    addresses = table([("relay", pairing.relay), *pairing.agents.items()])
    steps = f"In the app, add the relay and message an agent:\n{addresses}"
    report(pairing, f"Paired until {utc(pairing.expires_at)}. {steps}", as_json=as_json)
    _warn_about(pairing.relay)


@commands.calls("unpair", api.UnpairDevice, KEY)
def unpair(grant: Grant) -> str:
    """End a phone's pairing at once, and cut its connections."""
    return f"{npub(grant.key)} is no longer paired."


def _invite(box: Client, request: api.InviteDevice, as_json: bool) -> None:
    before = set(box(api.ListGrants(Role.DEVICE)))
    invitation = box(request)
    if not as_json:
        import segno

        segno.make(f"nostr:{invitation.nprofile}", error="L").terminal(compact=True)
    steps = (
        f"1. In your Nostr app, add the relay {invitation.relay}\n"
        f"2. Scan the code above, or search for {invitation.nprofile}\n"
        f"3. Send {invitation.agent} this private message by {utc(invitation.expires_at)}:\n\n"
        f"   {invitation.code}\n"
    )
    report(invitation, steps, as_json=as_json)
    _warn_about(invitation.relay)
    if as_json or not sys.stdout.isatty():
        return
    while not (paired := set(box(api.ListGrants(Role.DEVICE))) - before):
        if time.time() > invitation.expires_at:
            raise Unavailable("The code ran out unused. Run `agentbox pair` for a new one.")
        time.sleep(1)
    grant = paired.pop()
    say(f"Paired {npub(grant.key)} until {utc(grant.ends_at)}.")


def _warn_about(relay: str) -> None:
    if problem := phone_problem(relay):
        warn(f"warning: {problem}")
