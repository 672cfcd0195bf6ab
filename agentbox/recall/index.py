"""The one search over memories, notes and past exchanges."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

import apsw

from agentbox.adapters.memory import keywords
from agentbox.adapters.memory.by_guest import prefix_of
from agentbox.background import Background
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError
from agentbox.identity.rights import Grant, Role
from agentbox.pod import paths
from agentbox.recall import ranking, tables, terms
from agentbox.recall.origins import Origins, Reader, Reading
from agentbox.recall.shelf import Shelf
from agentbox.recall.tables import Found, Source

if TYPE_CHECKING:
    from agentbox.adapters.memory.semantic import SemanticIndex

_INLINE_ENTRIES = 2000
"""Up to this size, handing a search to a thread costs more than the search."""


class Index(Part):
    def __init__(self, core: Core, origins: Origins, semantic: "SemanticIndex | None") -> None:
        self._core = core
        self._origins = origins
        self._semantic = semantic
        self._background = Background()
        self._shelves: dict[Reader, Shelf] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Known shelves follow changes from the start, so that no deleted text stays in them."""
        async with self._background:
            for name, shelf in tables.shelves(self._core.db.reader).items():
                self._open(Reader(*name.split(" ")), shelf)
            yield
            for each in self._shelves.values():
                each.stop()
            self._shelves.clear()

    async def shelf(self, reader: Reader) -> Shelf:
        if reader not in self._shelves:
            name = " ".join(reader)
            self._open(reader, await self._core.db.write(partial(tables.add_shelf, name=name)))
        return self._shelves[reader]

    def open_shelf(self, reader: Reader) -> Shelf | None:
        return self._shelves.get(reader)

    async def ranked(
        self, shelf: Shelf, text: str, count: int, *, patient: bool
    ) -> list[tuple[Found, float]]:
        """The best passages with their scores, as they were when indexed.

        A patient search waits for the embedding model, and takes even the commonest words.
        """
        db = self._core.db
        totals = tables.totals(db.reader, shelf.id)
        if not totals.entries or not text.strip():
            return []
        question = self._question(text, patient=patient)
        cosines = None
        if self._semantic:
            compare = self._semantic.cosines if patient else self._semantic.cosines_if_ready
            cosines = await compare(totals, text)

        def search(reader: apsw.Connection) -> list[tuple[Found, float]]:
            scores = ranking.rank(reader, totals, question, cosines)
            best = tables.found(reader, keywords.best(scores, count))
            return [(found, scores[found.id]) for found in best]

        return search(db.reader) if totals.entries <= _INLINE_ENTRIES else await db.read(search)

    def without_words(self, text: str, passages: Iterable[Found]) -> set[Found]:
        """Those that a patient search found only by their neighbours or their meaning."""
        asked = set(self._question(text, patient=True)) - {terms.TIMED}
        zone = self._core.time_zone
        return {one for one in passages if asked.isdisjoint(terms.of_passage(one.passage, zone))}

    async def confirm(
        self, shelf: Shelf, passages: Iterable[Found], seconds: float
    ) -> dict[Source, Reading | None]:
        """Read their sources again. One that has changed, or may not be read now, gives `None`.

        One that does not answer in time is left out.
        """
        versions = {found.source: found.version for found in passages}
        readings: dict[Source, Reading | None] = {}

        async def read(source: Source) -> None:
            try:
                async with asyncio.timeout(seconds):
                    reading = await self._origins.read(shelf.reader, source)
            except (AgentboxError, TimeoutError):
                return
            if reading is None or reading.version != versions[source]:
                shelf.note_change(source)
                reading = None
            readings[source] = reading

        await asyncio.gather(*map(read, versions))
        return readings

    def on_memory_changed(self, owner: str, namespace: str, key: str) -> None:
        if shelf := self._shelves.get(Reader(owner, prefix_of(namespace))):
            shelf.note_change(Source(namespace, key))

    def on_pod_changed(self, owner: str, path: str) -> None:
        if owner != self._core.operator:
            return
        for reader in map(Reader, (owner, *self._core.agents().values())):
            if (shelf := self._shelves.get(reader)) and paths.is_acl(path):
                shelf.note_new_rights()
            elif shelf:
                shelf.note_change(Source("", path))

    def on_grant_changed(self, grant: Grant) -> None:
        if grant.role is Role.MANDATE and (shelf := self._shelves.get(Reader(grant.key))):
            shelf.note_new_rights()
        elif grant.role is Role.AGENT and grant.revoked_at is not None:
            for reader in [one for one in self._shelves if one.key == grant.key]:
                shelf = self._shelves.pop(reader)
                shelf.stop()
                self._core.db.write(partial(tables.empty_shelf, shelf=shelf.id), heavy=True)

    def _question(self, text: str, *, patient: bool) -> list[str]:
        today = datetime.now(self._core.time_zone).date()
        question = terms.of_question(text, today)
        if patient and not question:
            return terms.of_question(text, today, keep_common=True)
        return question

    def _open(self, reader: Reader, shelf_id: int) -> None:
        shelf = Shelf(self._core, self._origins, self._background, reader, shelf_id, self._embed)
        self._shelves.setdefault(reader, shelf)

    def _embed(self, shelf_id: int) -> None:
        if self._semantic:
            self._semantic.catch_up(shelf_id)
