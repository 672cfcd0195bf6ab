"""Peers: enrolling them, and what they may do here."""

import re
import sys
from typing import Annotated

import msgspec
import typer

from agentbox.api import mesh as api
from agentbox.api.agents import AllowCaller, DisallowCaller
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.reachability import is_loopback
from agentbox.cli.shared.terminal import (
    STDIN,
    AsJson,
    InputFile,
    Lasting,
    json_object,
    lasting_seconds,
    read_input,
    say,
    table,
    warn,
)
from agentbox.config.agents import FIRST_AGENT
from agentbox.errors import Invalid
from agentbox.nostr.nip19 import npub
from agentbox.times import utc

commands = Group()
peer = commands.group("peer", "Connect this box to others.")
moderator = commands.group("moderator", "Manage who may ban and mute by mail.")

Address = Annotated[str, typer.Argument(metavar="ALIAS", help="ALIAS, ALIAS/AGENT, or a key.")]
Agent = Annotated[str, typer.Option(help="The agent of this box.")]
Tool = Annotated[str | None, typer.Option(help="A tool or stored skill, in place of waking it.")]


@peer.command()
def card(as_json: AsJson = False) -> None:
    """Print this box's signed card, for the other operator's `peer add`."""
    signed = call(api.GetCard())
    say(msgspec.json.encode(signed).decode())
    relays = msgspec.json.decode(signed["content"])["relays"]
    if sys.stderr.isatty() and all(map(is_loopback, relays)):
        warn(
            "This card's address works on this machine only. A box elsewhere can still be reached "
            "if this one can dial it; otherwise set server.public_urls or federation.relays."
        )


@peer.reports("add")
def add(alias: str, file: InputFile = STDIN) -> Report:
    """Check the card in a file or on standard input, and enrol its box."""
    if file.isatty():
        warn("Paste the other box's `agentbox peer card`, then press Enter and Ctrl-D.")
    # A card holds no white space, so any was added by a mail program or a terminal.
    text = re.sub(r"\s", "", read_input(file))
    problem = (
        "The input holds no card. Give all that `agentbox peer card` printed on the other "
        f"box, as in: agentbox peer add {alias} card.json"
    )
    added = call(api.AddPeer(alias, json_object(text, problem)))
    lines = [
        f"Enrolled {added.alias}: {npub(added.operator)}",
        f"Agents: {', '.join(added.agents) or 'none'}. Relays: {', '.join(added.relays)}",
        "Its operator must add this box's card too.",
    ]
    if any(known.state == "off" for known in call(api.ListPeers())):
        lines.append("To dial it: `agentbox config set federation.mode client`, and restart.")
    return Report(added, "\n".join(lines))


@peer.calls("list", api.ListPeers)
def list_peers(peers: list[api.PeerStatus]) -> str:
    """Show each peer's state, backlog and last error."""
    rows = []
    for known in peers:
        state: str = known.state
        if state == "up" and known.round_trip_ms:
            state += f", {known.round_trip_ms:g} ms"
        if state == "down" and known.last_heard:
            state += f", last heard {utc(known.last_heard)}"
        agents = ", ".join(f"{known.alias}/{name}" for name in known.agents)
        rows.append((known.alias, state, f"backlog {known.backlog}", agents))
        rows += [(f"  {link.url}", link.state, "", _remarks(link)) for link in known.links]
        if known.last_error and all(known.last_error != link.last_error for link in known.links):
            rows.append(("", "", "", known.last_error))
    rows += [(link.url, link.state, "", _remarks(link)) for link in call(api.ListLinks())]
    text = table(rows, ["PEER", "STATE", "MAIL", "DETAILS"])
    return text or "No peers yet: `agentbox peer add ALIAS`."


@peer.calls("remove", api.RemovePeer, "alias")
def remove(removed: api.Peer) -> str:
    return f"{removed.alias} is no longer a peer."


def _kinds(typed: list[str]) -> list[int]:
    words = " ".join(typed).lower().replace(",", " ").split()
    if words == ["none"]:
        return []
    if not words or not all(re.fullmatch("[0-9]{1,5}", word) for word in words):
        raise Invalid("Give kinds as numbers, such as 1 30023, or `none` to stop.")
    return [int(word) for word in words]


@peer.calls(
    "replicate",
    api.Replicate,
    Parameter("target", metavar="ALIAS", help="Or one of federation.relays."),
    Parameter("kinds", parse=_kinds, help="Event kinds, such as 1 30023, or `none`."),
)
def replicate(kinds: list[int], request: api.Replicate) -> str:
    """Choose the kinds to exchange. The other operator must choose them too."""
    return f"Kinds replicated with {request.target}: {', '.join(map(str, kinds)) or 'none'}."


@peer.reports("allow")
def allow(
    address: Address, agent: Agent = FIRST_AGENT, tool: Tool = None, duration: Lasting = None
) -> Report:
    """Let one of a peer's keys wake an agent, or run one tool as that agent."""
    lasting = lasting_seconds(duration)
    key = call(api.ResolveAddress(address))
    if tool:
        grant = call(api.AllowTool(agent, tool, key, lasting))
        return Report(grant, f"{address} may run {tool} as {agent}.")
    return Report(call(AllowCaller(agent, key, lasting)), f"{address} may wake {agent}.")


@peer.reports("disallow")
def disallow(address: Address, agent: Agent = FIRST_AGENT, tool: Tool = None) -> Report:
    """End what `peer allow` gave."""
    key = call(api.ResolveAddress(address))
    grant = call(api.DisallowTool(agent, tool, key) if tool else DisallowCaller(agent, key))
    return Report(grant, "The grant is revoked.")


@moderator.reports("add")
def add_moderator(address: Address, duration: Lasting = None) -> Report:
    """Apply this key's `moderation` envelopes."""
    key = call(api.ResolveAddress(address))
    grant = call(api.AddModerator(key, lasting_seconds(duration)))
    return Report(grant, f"{address} may moderate.")


@moderator.reports("remove")
def remove_moderator(address: Address) -> Report:
    """End a key's right to moderate. What it has ruled stays."""
    key = call(api.ResolveAddress(address))
    return Report(call(api.RemoveModerator(key)), f"{address} may no longer moderate.")


def _remarks(link: api.LinkStatus) -> str:
    remarks = [
        link.replicates and f"replicates {', '.join(map(str, link.replicates))}",
        link.gaps and f"may lack events dated {', '.join(map(utc, link.gaps[-3:]))}",
        link.last_error,
    ]
    return "; ".join(remark for remark in remarks if remark)
