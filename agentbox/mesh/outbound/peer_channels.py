"""A channel for each peer, and what peers say about the mail that passes between us."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from msgspec.structs import asdict

from agentbox.api import mesh as api
from agentbox.background import Background, forever
from agentbox.core.core import Core, Part
from agentbox.errors import Unavailable
from agentbox.identity.rights import Grant, Role
from agentbox.mesh.inbound.admit import Admission
from agentbox.mesh.outbound.last_heard import LastHeard
from agentbox.mesh.outbound.peer_delivery import PeerDelivery
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol.message import Mail
from agentbox.mesh.protocol.sequence import Report, Stream
from agentbox.nostr.event import Rumor


@dataclass
class PeerChannels(Part):
    core: Core
    peers: Peers
    admission: Admission
    sent: SentMail
    peer_routes: Routes
    heard: LastHeard
    _channels: dict[str, PeerDelivery] = field(default_factory=dict)
    _running: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _background: Background | None = None
    _started_at: float = field(default_factory=time.monotonic)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with Background() as self._background:
            try:
                self.follow_peers()
                yield
            finally:
                self._background = None

    async def on_ping(self, peer: api.Peer, mail: Mail) -> None:
        # The report that came ahead of it is still being stored, and may spare us a resend.
        await self.core.db.write(lambda _: None)
        self._channel(peer).on_ping(mail)

    async def on_report(self, peer: api.Peer, report: Report) -> None:
        verdicts = {id: why or "refused" for id, why in report.refused.items()}
        verdicts |= dict.fromkeys(report.admitted, "")
        await self.core.db.write(lambda tx: self.sent.settle(tx, peer.operator, verdicts))
        self._channel(peer).note_heard()
        for floor in report.floors:
            if floor.sender in peer.keys and self.peers.is_own(floor.recipient):
                stream = Stream(floor.sender, floor.recipient, floor.stream)
                await self.admission.skip_to(stream, floor.number)
        if report.card:
            held = await self.peers.update_agents(peer, report.card)
            self._channel(peer).note_card(held)
        if await self.peers.raise_revision(report.held_revision):
            self._channel(peer).ping_soon()

    def _channel(self, peer: api.Peer) -> PeerDelivery:
        if (channel := self._channels.get(peer.operator)) is None:
            raise Unavailable("that peer is not enrolled just now")
        return channel

    def follow_peers(self) -> None:
        if self._background is None:
            return
        peers = {peer.operator: peer for peer in self.peers.all()}
        for gone in self._channels.keys() - peers.keys():
            self._running.pop(gone).cancel()
            del self._channels[gone]
        for key, peer in peers.items():
            if channel := self._channels.get(key):
                channel.peer = peer
                channel.wake()
                continue
            parts = (self.core, self.peers, self.sent, self.peer_routes, self.heard)
            self._channels[key] = PeerDelivery(*parts, peer, self._started_at)
            self._running[key] = self._background.start(forever(self._channels[key].run))

    def on_queued(self, operator: str) -> None:
        if channel := self._channels.get(operator):
            channel.wake()

    def on_verdict(self, rumor: Rumor, refusal: str) -> None:
        peer = self.peers.of(rumor.pubkey)
        if peer and (channel := self._channels.get(peer.operator)):
            channel.owe_receipt(rumor.id, refusal)

    def on_link_up(self, url: str) -> None:
        for channel in self._channels.values():
            if url in self.peer_routes.urls(channel.peer):
                channel.ping_soon()

    def on_grant(self, grant: Grant) -> None:
        if grant.role is Role.AGENT:
            for channel in self._channels.values():
                channel.ping_soon()

    @api.ListPeers.handler
    async def _list(self, *_: object) -> list[api.PeerStatus]:
        return list(map(self._status, self.peers.all()))

    def is_down(self, peer: api.Peer) -> bool:
        return self._status(peer).state == "down"

    def _status(self, peer: api.Peer) -> api.PeerStatus:
        channel = self._channel(peer)
        routes = self.peer_routes.open(peer)
        links = list(map(self.peer_routes.connections.status, self.peer_routes.urls(peer)))
        answers = channel.last_heard is not None and not channel.awaits_pong
        state: api.PeerState = "down" if self.peer_routes.connections.is_on else "off"
        if routes:
            state = "up" if answers or routes[0].direct else "waiting"
        errors = [channel.last_error, *(link.last_error for link in links)]
        return api.PeerStatus(
            **asdict(peer),
            state=state,
            backlog=self.sent.backlog(peer.operator),
            last_error=next(filter(None, errors), None),
            last_heard=channel.last_heard or self.heard.stored(peer.operator),
            round_trip_ms=channel.round_trip_ms,
            uptime_s=channel.uptime_s,
            replicates=self.peers.replicated(peer),
            links=links,
        )
