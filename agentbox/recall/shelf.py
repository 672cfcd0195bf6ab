"""Keeping one reader's index in step with the pod and the memory slot.

Nothing is done until the reader first recalls. The shelf then compares listings with what it holds,
which finds whatever an older version, a crash or another server has left, and from there on it
follows the changes that the box announces.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import inf

from agentbox.background import Background
from agentbox.core.core import Core
from agentbox.errors import AgentboxError
from agentbox.recall import tables, terms
from agentbox.recall.origins import Listed, Origins, Reader
from agentbox.recall.passages import Passage
from agentbox.recall.tables import Source, Update
from agentbox.storage.database import Transaction

SETTLE_SECONDS = 1
"""Changes are gathered for so long, unless a search needs them sooner."""
RELIST_SECONDS = 300
"""An external slot can change unannounced, so a search lists it again after so long."""
RETRY_SECONDS = 5
BATCH_PASSAGES = 300
_INLINE_PASSAGES = 20

log = logging.getLogger(__name__)


@dataclass
class Shelf:
    core: Core
    origins: Origins
    background: Background
    reader: Reader
    id: int
    on_added: Callable[[int], object]
    """Gets the shelf's id."""
    failure: AgentboxError | None = None
    """Why the last catching up left something out."""
    _changed: dict[Source, Listed | None] = field(default_factory=dict)
    _failed: dict[Source, Listed | None] = field(default_factory=dict)
    _list_at: float = 0
    _must_list: bool = False
    _work: asyncio.Task[None] | None = None
    _began_at: float = 0
    _timer: asyncio.TimerHandle | None = None

    @property
    def is_behind(self) -> bool:
        return bool(self._changed or (self._work and not self._work.done()))

    def note_change(self, source: Source) -> None:
        if self.origins.covers(self.reader, source):
            self._changed[source] = None
            loop = asyncio.get_running_loop()
            self._timer = self._timer or loop.call_later(SETTLE_SECONDS, self._start)

    def note_new_rights(self) -> None:
        self._list_at = 0

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._work:
            self._work.cancel()

    async def catch_up(self, seconds: float, except_for: str | None = None) -> bool:
        """Whether it did, within so long of beginning. A long backlog thus delays few searches.

        Changes to paths that start with `except_for` can wait.
        """
        if time.monotonic() >= self._list_at:
            self._must_list = True
            self._list_at = inf
        is_behind = any(
            source.namespace or not (except_for and source.name.startswith(except_for))
            for source in self._changed
        )
        if is_behind or self._must_list:
            self._start()
        if self._work and not self._work.done():
            left = self._began_at + seconds - time.monotonic()
            if left > 0:
                await asyncio.wait([self._work], timeout=left)
        return self._work is None or self._work.done()

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._work is None or self._work.done():
            self._began_at = time.monotonic()
            self._work = self.background.start(self._follow())

    async def _follow(self) -> None:
        while self._must_list or self._changed:
            try:
                if self._must_list:
                    await self._compare_listings()
                await self._index_some()
            except AgentboxError as error:  # The database takes no writes.
                self._fail(error)
                return

    async def _compare_listings(self) -> None:
        self._must_list = False
        self.failure = None
        is_external = {"pods", "memory"} & set(self.core.settings.adapters.external)
        if is_external:
            self._list_at = min(self._list_at, time.monotonic() + RELIST_SECONDS)
        self._changed = self._failed | self._changed
        self._failed = {}
        held = await self.core.db.read(partial(tables.listed, shelf=self.id))
        differing: dict[Source, Listed] = {}
        for of_memory, listing in ((True, self.origins.memories), (False, self.origins.documents)):
            try:
                there = await listing(self.reader)
            except AgentboxError as error:
                self._fail(error)
                continue
            gone = [one for one in held if bool(one.namespace) == of_memory and one not in there]
            self._changed |= dict.fromkeys(gone)
            differing |= {one: now for one, now in there.items() if held.get(one) != now.stamp}
        # Oldest first, since a search prefers what was indexed later.
        self._changed |= sorted(differing.items(), key=lambda pair: (pair[1].modified, pair[0]))

    async def _index_some(self) -> None:
        updates: list[Update] = []
        taken: dict[Source, Listed | None] = {}
        size = 0
        while self._changed and size < BATCH_PASSAGES:
            source = next(iter(self._changed))
            if source in taken:  # It changed again, and its update must build on this one.
                break
            listed = taken[source] = self._changed.pop(source)
            try:
                updates.append(await self._update(source, listed))
                size += 1 + len(updates[-1].added)
            except AgentboxError as error:
                self._failed[source] = listed
                self._fail(error)
            await asyncio.sleep(0)
        if not updates:
            return

        def write(tx: Transaction) -> None:
            for update in updates:
                tables.update(tx, self.id, update)

        try:
            await self.core.db.write(write, heavy=size > _INLINE_PASSAGES)
        except AgentboxError:
            self._failed |= taken
            raise
        self.on_added(self.id)

    async def _update(self, source: Source, listed: Listed | None) -> Update:
        db = self.core.db.reader
        if (reading := await self.origins.read(self.reader, source)) is None:
            return Update(source, None, None, 0, [])
        stamp = listed.stamp if listed else None
        held = tables.passages(db, self.id, source)
        if reading.version == tables.version(db, self.id, source):
            return Update(source, reading.version, stamp, len(held), [])
        passages = reading.passages(listed.modified if listed else time.time())
        kept = _same_at_start(held, passages)
        zone = self.core.time_zone
        added = []
        for number, passage in enumerate(passages[kept:], 1):
            added.append((passage, terms.of_passage(passage, zone)))
            if number % _INLINE_PASSAGES == 0:
                await asyncio.sleep(0)
        return Update(source, reading.version, stamp, kept, added)

    def _fail(self, error: AgentboxError) -> None:
        if self.failure is None:
            log.warning("recall is incomplete for now: %s", error)
        self.failure = error
        self._list_at = min(self._list_at, time.monotonic() + RETRY_SECONDS)


def _same_at_start(old: list[Passage], new: list[Passage]) -> int:
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(old), len(new)))
