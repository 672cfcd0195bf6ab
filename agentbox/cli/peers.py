"""Peers: enrolling them, and what they may do here."""

import re
import sys
from typing import Annotated, Any

import msgspec
import typer

from agentbox.api import mesh as api
from agentbox.api.agents import AllowCaller, DisallowCaller
from agentbox.cli.reachability import is_loopback
from agentbox.cli.terminal import (
    STDIN,
    AsJson,
    InputFile,
    Lasting,
    lasting_seconds,
    read_input,
    report,
    say,
    table,
    warn,
)
from agentbox.client import Client
from agentbox.config.agents import FIRST_AGENT
from agentbox.errors import Invalid
from agentbox.nostr.nip19 import npub
from agentbox.times import utc

commands = typer.Typer()
peer = typer.Typer(no_args_is_help=True)
commands.add_typer(peer, name="peer", help="Connect this box to others.")
moderator = typer.Typer(no_args_is_help=True)
commands.add_typer(moderator, name="moderator", help="Manage who may ban and mute by mail.")

Address = Annotated[str, typer.Argument(metavar="ALIAS", help="ALIAS, ALIAS/AGENT, or a key.")]
Agent = Annotated[str, typer.Option(help="The agent of this box.")]
Tool = Annotated[str | None, typer.Option(help="A tool or stored skill, in place of waking it.")]


@peer.command()
def card(as_json: AsJson = False) -> None:
    """Print this box's signed card, for the other operator's `peer add`."""
    signed = Client.local()(api.GetCard())
    say(msgspec.json.encode(signed).decode())
    if sys.stderr.isatty() and all(
        map(is_loopback, msgspec.json.decode(signed["content"])["relays"])
    ):
        warn(
            "This card's address works on this machine only. A box elsewhere can still be reached "
            "if this one can dial it; otherwise set server.public_urls or federation.relays."
        )


@peer.command()
def add(alias: str, file: InputFile = STDIN, as_json: AsJson = False) -> None:
    """Check the card in a file or on standard input, and enrol its box."""
    if file.isatty():
        warn("Paste the other box's `agentbox peer card`, then press Enter and Ctrl-D.")
    try:  # A card has no white space but what mail programs and terminals add.
        fields = msgspec.json.decode(re.sub(r"\s", "", read_input(file)), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise Invalid(
            "The input holds no card. Give all that `agentbox peer card` printed on the other "
            f"box, as in: agentbox peer add {alias} card.json"
        ) from None
    box = Client.local()
    added = box(api.AddPeer(alias, fields))
    lines = [
        f"Enrolled {added.alias}: {npub(added.operator)}",
        f"Agents: {', '.join(added.agents) or 'none'}. Relays: {', '.join(added.relays)}",
        "Its operator must add this box's card too.",
    ]
    if any(known.state == "off" for known in box(api.ListPeers())):
        lines.append("To dial it: `agentbox config set federation.mode client`, and restart.")
    report(added, "\n".join(lines), as_json=as_json)


@peer.command("list")
def list_peers(as_json: AsJson = False) -> None:
    """Show each peer's state, backlog and last error."""
    box = Client.local()
    peers, rows = box(api.ListPeers()), []
    for known in peers:
        trip = (
            f", {known.round_trip_ms:g} ms" if known.state == "up" and known.round_trip_ms else ""
        )
        agents = ", ".join(f"{known.alias}/{name}" for name in known.agents)
        rows.append((known.alias, known.state + trip, f"backlog {known.backlog}", agents))
        rows += [(f"  {link.url}", link.state, "", _remarks(link)) for link in known.links]
        if known.last_error and all(known.last_error != link.last_error for link in known.links):
            rows.append(("", "", "", known.last_error))
    rows += [(link.url, link.state, "", _remarks(link)) for link in box(api.ListLinks())]
    report(peers, table(rows) or "No peers yet: `agentbox peer add ALIAS`.", as_json=as_json)


@peer.command()
def remove(alias: str, as_json: AsJson = False) -> None:
    """Cut a peer's links and end its grants. Mail that waits for it is given up."""
    removed = Client.local()(api.RemovePeer(alias))
    report(removed, f"{removed.alias} is no longer a peer.", as_json=as_json)


@peer.command()
def replicate(
    target: Annotated[str, typer.Argument(metavar="ALIAS", help="Or one of federation.relays.")],
    kinds: Annotated[list[str], typer.Argument(help="Event kinds, such as 1 30023, or `none`.")],
    as_json: AsJson = False,
) -> None:
    """Choose the kinds to exchange. The other operator must choose them too."""
    words = " ".join(kinds).lower().replace(",", " ").split()
    if words != ["none"] and not (words and all(re.fullmatch("[0-9]{1,5}", w) for w in words)):
        raise Invalid("Give kinds as numbers, such as 1 30023, or `none` to stop.")
    chosen = Client.local()(api.Replicate(target, [int(w) for w in words if w != "none"]))
    named = ", ".join(map(str, chosen)) or "none"
    report(chosen, f"Kinds replicated with {target}: {named}.", as_json=as_json)


@peer.command()
def allow(
    address: Address,
    agent: Agent = FIRST_AGENT,
    tool: Tool = None,
    duration: Lasting = None,
    as_json: AsJson = False,
) -> None:
    """Let one of a peer's keys wake an agent, or run one tool as that agent."""
    box, lasting = Client.local(), lasting_seconds(duration)
    key = box(api.ResolveAddress(address))
    grant = box(
        api.AllowTool(agent, tool, key, lasting) if tool else AllowCaller(agent, key, lasting)
    )
    report(grant, f"{address} may {f'run {tool} as' if tool else 'wake'} {agent}.", as_json=as_json)


@peer.command()
def disallow(
    address: Address, agent: Agent = FIRST_AGENT, tool: Tool = None, as_json: AsJson = False
) -> None:
    """End what `peer allow` gave."""
    key = (box := Client.local())(api.ResolveAddress(address))
    grant = box(api.DisallowTool(agent, tool, key) if tool else DisallowCaller(agent, key))
    report(grant, "The grant is revoked.", as_json=as_json)


@moderator.command("add")
def add_moderator(address: Address, duration: Lasting = None, as_json: AsJson = False) -> None:
    """Apply this key's `moderation` envelopes."""
    key = (box := Client.local())(api.ResolveAddress(address))
    grant = box(api.AddModerator(key, lasting_seconds(duration)))
    report(grant, f"{address} may moderate.", as_json=as_json)


@moderator.command("remove")
def remove_moderator(address: Address, as_json: AsJson = False) -> None:
    """End a key's right to moderate. What it has ruled stays."""
    key = (box := Client.local())(api.ResolveAddress(address))
    report(box(api.RemoveModerator(key)), f"{address} may no longer moderate.", as_json=as_json)


def _remarks(link: api.LinkStatus) -> str:
    remarks = [
        link.replicates and f"replicates {', '.join(map(str, link.replicates))}",
        link.gaps and f"may lack events dated {', '.join(map(utc, link.gaps[-3:]))}",
        link.last_error,
    ]
    return "; ".join(remark for remark in remarks if remark)
