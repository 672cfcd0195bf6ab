"""The box's links: none when it stands alone, else to its peers' relays and the listed ones."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from agentbox.api import mesh as api
from agentbox.background import Background
from agentbox.config.section import BadSetting, base_url
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.mesh.peers import Peers
from agentbox.mesh.relays.connection import RelayConnection
from agentbox.mesh.relays.replication import Plan
from agentbox.nostr.kinds import EPHEMERAL
from agentbox.relay.hub import RELAY_URN
from agentbox.relay.read_policy import WRAP_KINDS
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction


def own_relays(peer: api.Peer) -> list[str]:
    return list(map(relay_url, peer.urls))


@dataclass
class RelayConnections(Part):
    core: Core
    relay: Relay
    peers: Peers
    on_up: list[Callable[[str], object]] = field(default_factory=list)
    """Each gets the URL of a link that has come up."""
    by_url: dict[str, RelayConnection] = field(default_factory=dict)
    _running: dict[Plan, asyncio.Task[None]] = field(default_factory=dict)
    _background: Background | None = None

    @property
    def is_on(self) -> bool:
        return self.core.settings.federation.mode == "client"

    @property
    def listed(self) -> list[str]:
        return list(map(relay_url, self.core.settings.federation.relays))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with Background() as self._background:
            try:
                self.replan()
                yield
            finally:
                self._background = None

    def status(self, url: str) -> api.LinkStatus:
        if link := self.by_url.get(url):
            return link.status
        if self.is_on:
            return api.LinkStatus(url, "off", last_error=f"{url} is this box's own address")
        return api.LinkStatus(url, "off", replicates=self._chosen().get(url, []))

    def _plans(self) -> set[Plan]:
        chosen = self._chosen()
        kinds = {url: set(chosen.get(url, ())) for url in self.listed}
        owners = {}
        for peer in self.peers.all():
            for url in peer.relays:
                kinds.setdefault(url, set())
            for url in own_relays(peer):
                kinds.setdefault(url, set()).update(self.peers.replicated(peer))
                owners[url] = peer.operator
        keys = tuple(self.peers.own_keys())
        urls = [url for url in kinds if not self.core.addresses.is_relay(url)]
        return {Plan(url, keys, tuple(sorted(kinds[url])), owners.get(url)) for url in urls}

    def replan(self) -> None:
        if self._background is None or not self.is_on:
            return
        plans = self._plans()
        for plan in self._running.keys() - plans:
            self._running.pop(plan).cancel()
            del self.by_url[plan.url]
        for plan in plans - self._running.keys():
            status = api.LinkStatus(plan.url, "down", int(time.time()), replicates=list(plan.kinds))
            link = RelayConnection(self.core, self.relay, plan, status, self.on_up)
            self.by_url[plan.url] = link
            self._running[plan] = self._background.start(link.run())

    def on_grant(self, grant: Grant) -> None:
        if grant.role is Role.AGENT:
            self.replan()

    def _chosen(self) -> dict[str, list[int]]:
        rows = self.core.db.reader.execute("SELECT url, kinds FROM mesh_replicated")
        return {url: msgspec.json.decode(kinds) for url, kinds in rows}

    @api.ListLinks.handler
    async def _list(self, *_: object) -> list[api.LinkStatus]:
        return list(map(self.status, self.listed))

    @api.Replicate.handler
    async def _replicate(self, caller: str, order: api.Replicate) -> list[int]:
        kinds = sorted(set(order.kinds))
        for kind in kinds:
            if kind in WRAP_KINDS or kind in EPHEMERAL:
                raise Invalid(f"Kind {kind} is mail or is never stored, so it cannot replicate.")

        def choose(tx: Transaction) -> None:
            if "://" not in order.target:
                self.peers.replicate(tx, caller, order.target, kinds)
                return
            url = self._listed_as(order.target)
            row = (url, msgspec.json.encode(kinds))
            tx.execute("INSERT OR REPLACE INTO mesh_replicated (url, kinds) VALUES (?, ?)", row)
            self.core.activity.record(tx, caller, "configure", RELAY_URN, replicates=url)
            tx.after_commit(self.replan)

        await self.core.db.write(choose)
        return kinds

    def _listed_as(self, typed: str) -> str:
        try:
            url = relay_url(base_url("relay", typed))
        except BadSetting as bad:
            raise Invalid(f"A relay's address {bad.problem}.") from None
        if url not in self.listed:
            raise NotFound(f"{url} is not in federation.relays. Add it there, and restart the box.")
        return url
