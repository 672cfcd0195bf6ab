"""Pairing a phone."""

import sys
import time
from typing import Annotated

import typer

from agentbox.api import access as api
from agentbox.api.blossom import ListSharedFiles, RemoveSharedFile, SharedFileInfo
from agentbox.cli.shared.group import Group, Report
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
blossom = commands.group("blossom", "See and delete the files that the box shares in chats.")


@commands.command()
def pair(
    key: Annotated[str | None, typer.Argument(help="Without it, pair by a one-time code.")] = None,
    duration: Annotated[str, typer.Option("--for", help="Use renews 7d or more.")] = "7d",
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


@blossom.calls("list", ListSharedFiles, "--after --limit")
def list_files(files: list[SharedFileInfo], request: ListSharedFiles) -> Report:
    rows = [
        (str(f.id), "to" if f.sent else "from", npub(f.holder), str(f.size), utc(f.expires_at))
        for f in files
    ]
    text = table(rows, ["ID", "WAY", "KEY", "BYTES", "UNTIL"]) or "There are none."
    is_cut = len(files) == request.limit
    return Report(files, text, [f"More may follow: add --after {files[-1].id}."] if is_cut else [])


@blossom.calls("rm", RemoveSharedFile, "id")
def remove_file(file: SharedFileInfo) -> str:
    return f"File {file.id} is deleted, and its link no longer works."


def _invite(box: Client, request: api.InviteDevice, as_json: bool) -> None:
    before = _pairings(box)
    invitation = box(request)
    if not as_json:
        import segno

        segno.make(f"nostr:{invitation.nprofile}", error="L").terminal(compact=True)
    steps = (
        f"1. In your Nostr app, add the relay {invitation.relay}\n"
        f"2. Scan the code above, or search for {invitation.nprofile}\n"
        f"3. Send {invitation.agent} this private message by {utc(invitation.expires_at)}:\n\n"
        f"   {invitation.code}\n\n"
        f"4. For files, add the media (Blossom) server http{invitation.relay.removeprefix('ws')}\n"
    )
    report(invitation, steps, as_json=as_json)
    _warn_about(invitation.relay)
    if as_json or not sys.stdout.isatty():
        return
    while not (paired := _pairings(box).keys() - before):
        if time.time() > invitation.expires_at:
            raise Unavailable("The code ran out unused. Run `agentbox pair` for a new one.")
        time.sleep(1)
    grant = _pairings(box)[paired.pop()]
    say(f"Paired {npub(grant.key)} until {utc(grant.ends_at)}.")


def _pairings(box: Client) -> dict[tuple[str, int], Grant]:
    """A renewal by use keeps its date, so it is not taken for a new pairing."""
    return {(grant.key, grant.issued_at): grant for grant in box(api.ListGrants(Role.DEVICE))}


def _warn_about(relay: str) -> None:
    if problem := phone_problem(relay):
        warn(f"warning: {problem}")
