"""A channel for each peer, and what peers say about the mail that passes between us."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import asdict

from agentbox.api import mesh as api
from agentbox.background import Background, forever
from agentbox.core.core import Core, Part
from agentbox.errors import Unavailable
from agentbox.identity.rights import Grant, Role
from agentbox.mesh.inbound.admit import Arrivals
from agentbox.mesh.outbound.peer_delivery import Channel
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol.message import Mail
from agentbox.mesh.protocol.sequence import Report, Stream
from agentbox.storage.database import Transaction


class Channels(Part):
    def __init__(
        self, core: Core, peers: Peers, arrivals: Arrivals, sent: SentMail, routes: Routes
    ) -> None:
        self._core, self._peers, self._arrivals = core, peers, arrivals
        self._sent, self._routes = sent, routes
        self._channels: dict[str, Channel] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._tasks: Background | None = None
        self._started_at = time.monotonic()
        sent.on_queued, arrivals.on_verdict = self._on_queued, self._on_verdict
        routes.links.on_up = self._on_link_up
        peers.listeners.append(self._follow_peers)
        core.grants.listeners.append(self._on_grant)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with Background() as self._tasks:
            try:
                self._follow_peers()
                yield
            finally:
                self._tasks = None

    async def on_ping(self, peer: api.Peer, mail: Mail) -> None:
        # The report that came ahead of it is still being stored, and may spare us a resend.
        await self._core.db.write(lambda _: None)
        self._channel(peer).on_ping(mail)

    async def on_report(self, peer: api.Peer, report: Report) -> None:
        def store(tx: Transaction) -> None:
            refused = [(id, why or "refused") for id, why in report.refused.items()]
            self._sent.settle(tx, peer.operator, [(id, "") for id in report.admitted] + refused)

        await self._core.db.write(store)
        self._channel(peer).hear()
        for floor in report.floors:
            if floor.sender in peer.keys and self._peers.is_own(floor.recipient):
                stream = Stream(floor.sender, floor.recipient, floor.stream)
                await self._arrivals.skip_to(stream, floor.number)
        if report.card:
            await self._peers.follow_roster(peer, report.card)

    def _channel(self, peer: api.Peer) -> Channel:
        if (channel := self._channels.get(peer.operator)) is None:
            raise Unavailable("that peer is not enrolled just now")
        return channel

    def _follow_peers(self) -> None:
        if self._tasks is None:
            return
        peers = {peer.operator: peer for peer in self._peers.all()}
        for gone in self._channels.keys() - peers.keys():
            self._running.pop(gone).cancel()
            del self._channels[gone]
        for key, peer in peers.items():
            if channel := self._channels.get(key):
                channel.peer = peer
                channel.wake()
                continue
            parts = (self._core, self._peers, self._sent, self._routes)
            self._channels[key] = Channel(*parts, peer, self._started_at)
            self._running[key] = self._tasks.start(forever(self._channels[key].run))

    def _on_queued(self, operator: str) -> None:
        if channel := self._channels.get(operator):
            channel.wake()

    def _on_verdict(self, sender: str, mail_id: str, refusal: str) -> None:
        if (peer := self._peers.of(sender)) and (channel := self._channels.get(peer.operator)):
            channel.owe_receipt(mail_id, refusal)

    def _on_link_up(self, url: str) -> None:
        for channel in self._channels.values():
            if url in self._routes.urls(channel.peer):
                channel.greet()

    def _on_grant(self, grant: Grant) -> None:
        if grant.role is Role.AGENT:
            for channel in self._channels.values():
                channel.greet()

    @api.ListPeers.handler
    async def _list(self, *_: object) -> list[api.PeerStatus]:
        return list(map(self._status, self._peers.all()))

    def _status(self, peer: api.Peer) -> api.PeerStatus:
        health, routes = self._channel(peer).health, self._routes.open(peer)
        links = list(map(self._routes.links.status, self._routes.urls(peer)))
        answers = health.last_heard is not None and health.unanswered_ping is None
        state: api.PeerState = "down" if self._routes.links.is_on else "off"
        if routes:
            state = "up" if answers or routes[0].direct else "waiting"
        errors = [health.last_error, *(link.last_error for link in links)]
        return api.PeerStatus(
            **asdict(peer),
            state=state,
            backlog=self._sent.backlog(peer.operator),
            last_error=next(filter(None, errors), None),
            last_heard=health.last_heard,
            round_trip_ms=health.round_trip_ms,
            uptime_s=health.uptime_s,
            replicates=self._peers.replicated(peer),
            links=links,
        )
