"""Keeping chosen kinds the same on two relays. Only a new event is passed on, so a ring is safe."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentbox.api.mesh import LinkStatus
from agentbox.background import wait_for
from agentbox.core.core import Core
from agentbox.errors import Unavailable
from agentbox.mesh.relays.catch_up import CATCH_UP_SECONDS, Checkpoint, Feed, batches
from agentbox.nostr.event import Event
from agentbox.nostr.filter import Filter
from agentbox.nostr.wire import may_pass
from agentbox.relay.replica import Replica

if TYPE_CHECKING:
    from agentbox.relay.client import RelayLink


class Replication:
    """Both ways over one link, so that it is enough for one box to dial the other."""

    def __init__(
        self,
        core: Core,
        replica: Replica,
        link: "RelayLink",
        status: LinkStatus,
        keys: Sequence[str],
    ) -> None:
        self._core, self._replica, self._link, self._status = core, replica, link, status
        self._kinds, name = frozenset(status.replicates), ",".join(map(str, status.replicates))
        fetched = Checkpoint(core.db, status.url, f"fetched {name}")
        self._feed = Feed(link, status, replica, fetched, {"kinds": self._kinds}, self._take, keys)
        self._uploaded = Checkpoint(core.db, status.url, f"uploaded {name}")
        self._theirs: set[str] = set()
        """What came by this link, and so is not to be sent back."""
        self._news = asyncio.Event()

    async def run(self) -> None:
        with self._replica.watching(self._hear):
            await self._feed.follow(self._keep_even)

    async def _keep_even(self) -> None:
        while True:
            await self._catch_up()
            await self._upload_live(asyncio.get_running_loop().time() + CATCH_UP_SECONDS)

    async def _catch_up(self) -> None:
        days = self._core.settings.relay.retention_days  # What it has deleted is not to come back.
        head, since = self._replica.head, days and max(int(time.time()) - days * 86400, 0)
        self._theirs.clear()
        if (lacking := await self._feed.catch_up(since)) is not None:
            for ids in batches(lacking):
                await self._upload(await self._replica.by_ids(ids))
            await self._uploaded.set(head)

    async def _upload_live(self, until: float) -> None:
        wanted, seq = Filter(kinds=self._kinds), self._uploaded.get()
        while (left := until - asyncio.get_running_loop().time()) > 0:
            events, reached = await self._replica.after(seq, wanted)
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
        self._theirs.update(event.id for event in events)
        await self._replica.store(events)

    def _hear(self, event: Event) -> None:
        if event.kind in self._kinds:
            self._news.set()
