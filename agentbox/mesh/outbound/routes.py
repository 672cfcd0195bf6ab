"""The routes to a peer: its relay, ours while it is connected, and the relays that we both dial."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agentbox.api.mesh import Peer
from agentbox.errors import AgentboxError
from agentbox.mesh.relays.connections import RelayConnections, own_relays
from agentbox.nostr.event import Event
from agentbox.relay.connection.reasons import Answer
from agentbox.relay.server import Relay


class Route(NamedTuple):
    name: str
    direct: bool
    publish: Callable[[Sequence[Event]], Awaitable[list[Answer]]]


@dataclass
class Routes:
    relay: Relay
    connections: RelayConnections

    def urls(self, peer: Peer) -> list[str]:
        return list(dict.fromkeys([*peer.relays, *self.connections.listed]))

    def open(self, peer: Peer) -> list[Route]:
        """Those that work now, the direct ones first."""
        direct = own_relays(peer)
        links = self.connections.by_url
        routes = [
            Route(url, url in direct, links[url].publish)
            for url in self.urls(peer)
            if url in links and links[url].status.state == "up"
        ]
        if self.relay.replica.is_connected(peer.operator):
            routes.append(Route("this box's relay", True, self._store_here))
        return sorted(routes, key=lambda route: not route.direct)

    def redial(self, peer: Peer) -> None:
        for url in self.connections.by_url.keys() & peer.relays:
            self.connections.by_url[url].redial()

    async def deliver(self, peer: Peer, gifts: list[Event], *, everywhere: bool) -> list[str]:
        """For each wrap, why no relay took it, or nothing if one did.

        One direct route is enough. Of the others, there is no telling which the peer can reach.
        """
        reasons = dict.fromkeys((gift.id for gift in gifts), "no link is up")
        for route in self.open(peer):
            for gift, (accepted, reason) in zip(gifts, await _offer(route, gifts), strict=True):
                if accepted or reasons[gift.id]:
                    reasons[gift.id] = "" if accepted else f"{route.name} says: {reason}"
            if route.direct and not everywhere:
                gifts = [gift for gift in gifts if reasons[gift.id]]
            if route.direct:  # The peer itself says "later", so another route would gain nothing.
                gifts = [gift for gift in gifts if " says: rate-limited:" not in reasons[gift.id]]
            if not gifts:
                break
        return list(reasons.values())

    async def _store_here(self, gifts: Sequence[Event]) -> list[Answer]:
        stored = await asyncio.gather(*map(self.relay.publish, gifts))
        return [Answer(accepted, "") for accepted in stored]


async def _offer(route: Route, gifts: list[Event]) -> list[Answer]:
    try:
        return await route.publish(gifts)
    except AgentboxError as error:
        return [Answer(False, f"error: {error}")] * len(gifts)
