"""The box's links: none when it stands alone, else to its peers' relays and the listed ones."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec

from agentbox.api import mesh as api
from agentbox.background import Background
from agentbox.config.section import BadSetting, base_url
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.mesh.peers import Peers
from agentbox.mesh.relays.connection import Link, Plan
from agentbox.nostr.kinds import EPHEMERAL
from agentbox.relay.hub import RELAY_URN
from agentbox.relay.read_policy import WRAP_KINDS
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction


def own_relays(peer: api.Peer) -> list[str]:
    return list(map(relay_url, peer.urls))


class Links(Part):
    def __init__(self, core: Core, relay: Relay, peers: Peers) -> None:
        self._core, self._relay, self._peers = core, relay, peers
        self.is_on = core.settings.federation.mode == "client"
        self.listed = list(map(relay_url, core.settings.federation.relays))
        self.on_up: Callable[[str], None] = lambda url: None
        self.by_url: dict[str, Link] = {}
        self._running: dict[Plan, asyncio.Task[None]] = {}
        self._tasks: Background | None = None
        peers.listeners.append(self._replan)
        core.grants.listeners.append(self._on_grant)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with Background() as self._tasks:
            try:
                self._replan()
                yield
            finally:
                self._tasks = None

    def status(self, url: str) -> api.LinkStatus:
        if link := self.by_url.get(url):
            return link.status
        if self.is_on:
            return api.LinkStatus(url, "off", last_error=f"{url} is this box's own address")
        return api.LinkStatus(url, "off", replicates=self._chosen().get(url, []))

    def _plans(self) -> set[Plan]:
        peers, chosen = self._peers.all(), self._chosen()
        kinds = {url: set(chosen.get(url, ())) for url in self.listed}
        for peer in peers:
            for url in peer.relays:
                kinds.setdefault(url, set())
            for url in own_relays(peer):
                kinds.setdefault(url, set()).update(self._peers.replicated(peer))
        keys, is_own = tuple(self._peers.own_keys()), self._core.addresses.is_relay
        return {Plan(url, keys, tuple(sorted(kinds[url]))) for url in kinds if not is_own(url)}

    def _replan(self) -> None:
        if self._tasks is None or not self.is_on:
            return
        plans = self._plans()
        for plan in self._running.keys() - plans:
            self._running.pop(plan).cancel()
            del self.by_url[plan.url]
        for plan in plans - self._running.keys():
            link = self.by_url[plan.url] = Link(self._core, self._relay, plan, self.on_up)
            self._running[plan] = self._tasks.start(link.run())

    def _on_grant(self, grant: Grant) -> None:
        if grant.role is Role.AGENT:
            self._replan()

    def _chosen(self) -> dict[str, list[int]]:
        rows = self._core.db.reader.execute("SELECT url, kinds FROM mesh_replicated")
        return {url: msgspec.json.decode(kinds) for url, kinds in rows}

    @api.ListLinks.handler
    async def _list(self, *_: object) -> list[api.LinkStatus]:
        return list(map(self.status, self.listed))

    @api.Replicate.handler
    async def _replicate(self, caller: str, order: api.Replicate) -> list[int]:
        def choose(tx: Transaction) -> None:
            if "://" not in order.target:
                self._peers.replicate(tx, caller, order.target, kinds)
                return
            row = (self._listed_as(order.target), msgspec.json.encode(kinds))
            tx.execute("INSERT OR REPLACE INTO mesh_replicated VALUES (?, ?)", row)
            self._core.activity.record(tx, caller, "configure", RELAY_URN, replicates=row[0])
            tx.after_commit(self._replan)

        for kind in (kinds := sorted(set(order.kinds))):
            if kind in WRAP_KINDS or kind in EPHEMERAL:
                raise Invalid(f"Kind {kind} is mail or is never stored, so it cannot replicate.")
        await self._core.db.write(choose)
        return kinds

    def _listed_as(self, typed: str) -> str:
        try:
            url = relay_url(base_url("relay", typed))
        except BadSetting as bad:
            raise Invalid(f"A relay's address {bad.problem}.") from None
        if url not in self.listed:
            raise NotFound(f"{url} is not in federation.relays. Add it there, and restart the box.")
        return url
