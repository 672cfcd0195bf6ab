"""Getting all that another relay has of a filter: live, and by NIP-77 or paging what was missed."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agentbox.api.mesh import LinkStatus
from agentbox.background import BackgroundWork, first_to_end
from agentbox.errors import Forbidden, Unavailable
from agentbox.nostr.event import Event, encode
from agentbox.nostr.filter import decode_filter
from agentbox.nostr.nip59 import BACKDATE_SECONDS
from agentbox.relay.replica import Replica
from agentbox.storage.database import Database

if TYPE_CHECKING:
    from agentbox.relay.client import RelayClient

# Wraps are dated up to two days back, and clocks differ, so a catch-up starts well before the last.
OVERLAP_SECONDS = BACKDATE_SECONDS + 3600
CATCH_UP_SECONDS = 3600
PAGE_EVENTS = 5000
SMALLEST_USUAL_CAP = 100
_BATCH = 200
_GAPS_KEPT = 100


def batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[at : at + _BATCH] for at in range(0, len(items), _BATCH))


@dataclass
class Checkpoint:
    db: Database
    url: str
    name: str

    def get(self) -> int:
        stored = "SELECT value FROM mesh_checkpoints WHERE (url, name) = (?, ?)"
        return self.db.reader.execute(stored, (self.url, self.name)).get or 0

    async def set(self, value: int) -> None:
        store = "REPLACE INTO mesh_checkpoints (url, name, value) VALUES (?, ?, ?)"
        await self.db.write(lambda tx: tx.execute(store, (self.url, self.name, value)))


@dataclass
class Feed:
    link: "RelayClient"
    status: LinkStatus
    replica: Replica
    checkpoint: Checkpoint
    filter: dict[str, Any]
    take: Callable[[list[Event]], Awaitable[object]]
    """Gets the events that the box's relay lacks."""
    own_keys: Collection[str]
    _live: asyncio.Queue[Event] = field(default_factory=lambda: asyncio.Queue(_BATCH))

    @property
    def resumes_at(self) -> int:
        return max(self.checkpoint.get() - OVERLAP_SECONDS, 0)

    async def follow(self, meanwhile: Callable[[], BackgroundWork]) -> None:
        """Take new events for ever. The other work starts once they flow, so it can catch up."""
        newest = self.filter | {"limit": 1}  # To some relays, 0 is no limit.
        async with aclosing(self.link.subscribe([newest])) as events:
            while await anext(events) is not None:
                pass
            await first_to_end(self._receive(events), self._take_live(), meanwhile())

    async def catch_up(self, since: int) -> list[str] | None:
        """Gives the ids that the other relay lacks, or `None` if it has no NIP-77 to tell by."""
        started = int(time.time())
        filter = self.filter | {"since": since}
        try:
            records = await self.replica.records(decode_filter(encode(filter)), self.own_keys)
            have, need = await self.link.reconcile(filter, records)
        except (Forbidden, Unavailable):
            await self._page(max(since, self.resumes_at))
            await self.checkpoint.set(started)
            return None
        wanted = decode_filter(encode(self.filter))
        for ids in batches(need):
            await self._take_new([e for e in await self.link.fetch_ids(ids) if wanted.matches(e)])
        await self.checkpoint.set(started)
        return have

    async def _page(self, since: int) -> None:
        """Newest first. A page may end within a second, so the next one starts at that second."""
        bounds = {"since": since}
        largest = 0
        crowded: int | None = None  # The second that filled the whole of the last page.
        while page := await self.link.fetch([self.filter | bounds | {"limit": PAGE_EVENTS}]):
            for events in batches(page):
                await self._take_new(list(events))
            if crowded is not None:  # Older events were left out of the last page: it was full.
                self._note_gap(crowded)
            seconds = {event.created_at for event in page}
            oldest = min(seconds)
            crowded = oldest if len(seconds) == 1 else None
            if crowded is not None and len(page) >= max(largest, SMALLEST_USUAL_CAP):
                self._note_gap(crowded)
            largest = max(largest, len(page))
            bounds["until"] = oldest if crowded is None else oldest - 1
            if bounds["until"] < since:
                break

    def _note_gap(self, second: int) -> None:
        self.status.gaps = sorted({*self.status.gaps, second})[-_GAPS_KEPT:]

    async def _receive(self, events: AsyncGenerator[Event | None, None]) -> None:
        async for event in events:
            if event:
                await self._live.put(event)

    async def _take_live(self) -> None:
        while True:
            events = [await self._live.get()]
            events += [self._live.get_nowait() for _ in range(self._live.qsize())]
            await self._take_new(events)

    async def _take_new(self, events: list[Event]) -> None:
        if missing := await self.replica.missing([event.id for event in events]):
            await self.take([event for event in events if event.id in missing])
