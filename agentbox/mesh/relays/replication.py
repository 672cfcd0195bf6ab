"""Keeping chosen kinds the same on two relays. Only a new event is passed on, so a ring is safe."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from agentbox.api.mesh import LinkStatus
from agentbox.background import retry, wait_for
from agentbox.core.core import Core
from agentbox.errors import Unavailable
from agentbox.mesh.relays.catch_up import CATCH_UP_SECONDS, Checkpoint, Feed, batches
from agentbox.nostr.event import Event, encode
from agentbox.nostr.filter import Filter
from agentbox.nostr.wire import may_pass
from agentbox.relay.server import Relay

if TYPE_CHECKING:
    from agentbox.relay.client import RelayClient


class Plan(NamedTuple):
    """What a link is for. It starts over when any of this changes."""

    url: str
    keys: tuple[str, ...]
    kinds: tuple[int, ...]
    peer: str | None
    """The operator's key, if the relay is a peer's own."""


class Replication:
    """Both ways over one link, so that it is enough for one box to dial the other."""

    def __init__(
        self, core: Core, relay: Relay, link: "RelayClient", status: LinkStatus, plan: Plan
    ) -> None:
        self._core, self._relay, self._link, self._status = core, relay, link, status
        self._peer = plan.peer
        self._kinds = frozenset(plan.kinds)
        name = ",".join(map(str, plan.kinds))
        fetched = Checkpoint(core.db, plan.url, f"fetched {name}")
        wanted = {"kinds": self._kinds}
        self._feed = Feed(link, status, relay.replica, fetched, wanted, self._take, plan.keys)
        self._uploaded = Checkpoint(core.db, plan.url, f"uploaded {name}")
        self._theirs: set[str] = set()
        """What came by this link, and so is not to be sent back."""
        self._news = asyncio.Event()

    async def run(self) -> None:
        with self._relay.replica.watching(self._on_event):
            await self._feed.follow(self._keep_in_step)

    async def _keep_in_step(self) -> None:
        while True:
            await self._catch_up()
            await self._upload_live(time.monotonic() + CATCH_UP_SECONDS)

    async def _catch_up(self) -> None:
        days = self._core.settings.relay.retention_days  # What it has deleted is not to come back.
        since = max(int(time.time()) - days * 86400, 0) if days else 0
        head = self._relay.replica.head
        self._theirs.clear()
        if (lacking := await self._feed.catch_up(since)) is not None:
            for ids in batches(lacking):
                await self._upload(await self._relay.replica.by_ids(ids))
            await self._uploaded.set(head)

    async def _upload_live(self, until: float) -> None:
        seq = self._uploaded.get()
        while (left := until - time.monotonic()) > 0:
            events, reached = await self._relay.replica.after(seq, Filter(kinds=self._kinds))
            await self._upload([event for event in events if event.id not in self._theirs])
            self._theirs.difference_update(event.id for event in events)
            if events:
                await self._uploaded.set(reached)
            if reached == seq:
                await wait_for(self._news, left)
            seq = reached

    async def _upload(self, events: Sequence[Event]) -> None:
        for accepted, reason in await self._link.publish(events):
            if may_pass(reason):
                raise Unavailable(f"{self._status.url} says {reason}")
            if not (accepted or reason.startswith("duplicate:")):
                self._status.last_error = f"{self._status.url} refused an event: {reason}"

    async def _take(self, events: list[Event]) -> None:
        async def charge() -> None:
            if self._peer:
                self._relay.charge_peer(self._peer, len(encode(events)))

        await retry(charge, f"taking events from {self._status.url}")
        self._theirs.update(event.id for event in events)
        await self._relay.replica.store(events)

    def _on_event(self, event: Event) -> None:
        if event.kind in self._kinds:
            self._news.set()
