"""Where an agent's program may connect. It looks no name up, since that can carry data out."""

import shlex
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from ipaddress import ip_address

from agentbox.config.places import PUBLIC, Place
from agentbox.core import outbound


class Verdict(Enum):
    NAMED = auto()
    """Dial it, whatever its address."""
    IF_PUBLIC = auto()
    """Dial it, but only at a public address."""
    ASK = auto()
    """The same, once the operator approves."""
    PRIVATE = auto()
    TELEMETRY = auto()


def judge(
    target: Place, named: Sequence[str], needed: Iterable[str] = (), telemetry: Iterable[str] = ()
) -> Verdict:
    """`named` is the agent's setting. The other two come from its preset."""
    places = _covering(target, (text for text in named if text != PUBLIC))
    if any(map(_may_be_private, places)):
        return Verdict.NAMED
    if not all(map(outbound.is_public, target.addresses)):
        return Verdict.PRIVATE
    if places:
        return Verdict.IF_PUBLIC
    if _covering(target, telemetry):
        return Verdict.TELEMETRY
    if PUBLIC in named or _covering(target, needed):
        return Verdict.IF_PUBLIC
    return Verdict.ASK


def on_loopback(named: Iterable[str]) -> list[tuple[str, int | None]]:
    """The named places that a program dials itself, since few clients use a proxy for loopback."""
    return [
        (address, place.port)
        for place in map(Place.parse, named)
        for address in place.addresses
        if ip_address(address).is_loopback
    ]


def allowing_command(agent: str, named: Iterable[str], place: str) -> str:
    """An option of `agent set` replaces a list, so this repeats the places that are there."""
    options = (f"--network {shlex.quote(text)}" for text in (*named, place))
    return f"agentbox agent set {agent} {' '.join(options)}"


def _covering(target: Place, listed: Iterable[str]) -> list[Place]:
    return [place for place in map(Place.parse, listed) if place.covers(target)]


def _may_be_private(place: Place) -> bool:
    """Whoever owns a name can point it at loopback, so a name alone opens no private address."""
    return bool(place.addresses or (place.port and not place.host.startswith("*")))
