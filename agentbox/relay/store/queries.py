"""Stored results, counts and sync sets. All come from `filter_sql.select`, and so one read rule."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from apsw import Connection

from agentbox.nostr.event import Event, decode
from agentbox.nostr.filter import Filter
from agentbox.nostr.negentropy import Records
from agentbox.relay import limits
from agentbox.relay.connection.reasons import Blocked
from agentbox.relay.read_policy import Viewer
from agentbox.relay.store import filter_sql, index_terms
from agentbox.relay.store.filter_sql import IndexPath, Selection
from agentbox.relay.store.search import SearchIndex
from agentbox.relay.store.writer import EventWriter
from agentbox.storage.database import Database

Hit = tuple[int, int, int]
"""An event's sort key, seq and audience."""

_HIT = "t.place, t.seq, t.audience"
# Without the plus, SQLite would plan the statement again each time it is run.
_NEWEST = "ORDER BY t.place DESC LIMIT +?"
_PAGE_EVENTS, _PAGE_BYTES = 256, 512 * 1024
_CACHE_BYTES, _LARGEST_CACHED = 48 * 1024 * 1024, 4096
_FILTERS_PER_TURN = 5
_INLINE_HITS = 1000  # Making the rows costs time that SQLite's count of steps does not show.
_SAMPLED_TERMS, _SAMPLED_EVENTS = 4, 4000
_sort_key_of = itemgetter(0)
seq_of = itemgetter(1)
audience_in = itemgetter(2)


class Queries:
    def __init__(self, db: Database, store: EventWriter, search: SearchIndex) -> None:
        self._db, self._store, self._search = db, store, search
        # A seq is never reused and the index decides what exists, so no entry can go stale.
        self._cache: dict[int, bytes] = {}
        self._cached_bytes = 0

    def __enter__(self) -> None:
        """While a query runs, the writer keeps the index up to date."""
        self._store.readers += 1

    def __exit__(self, *_: object) -> None:
        self._store.readers -= 1
        self._store.read_at = time.monotonic()

    async def find(
        self, filters: Sequence[Filter], viewer: Viewer, most: int = limits.RESULTS
    ) -> list[Hit]:
        """Newest first, or best first for a search."""
        with self:
            if len(filters) == 1:
                return await self._find(filters[0], viewer, most)
            found: dict[int, Hit] = {}
            for turn, filter in enumerate(filters, 1):
                if turn % _FILTERS_PER_TURN == 0:
                    await asyncio.sleep(0)
                found |= {hit[1]: hit for hit in await self._find(filter, viewer, most)}
        if any(filter.words is not None for filter in filters):
            return list(found.values())
        return sorted(found.values(), key=_sort_key_of, reverse=True)

    async def events(self, filters: Sequence[Filter], viewer: Viewer, most: int) -> list[Event]:
        return self.decoded([seq for _, seq, _ in await self.find(filters, viewer, most)])

    def decoded(self, seqs: Sequence[int]) -> list[Event]:
        return [decode(body) for _, page in self.pages(seqs) for body in page]

    async def count(self, filters: Sequence[Filter], viewer: Viewer) -> int:
        with self:
            selections = [await self._selection(filter, viewer) for filter in filters]
            union = " UNION ".join(selection.select("t.seq") for selection in selections)
            params = [param for selection in selections for param in selection.params]
            sql = f"SELECT count(*) FROM ({union})"
            rows = None
            if all(filter.words is None for filter in filters):
                rows = self._db.query_if_short(sql, params)
            rows = rows or await self._on_thread(sql, params)
        return int(rows[0][0])

    async def records(self, filter: Filter, viewer: Viewer, most: int) -> Records:
        """The set that NIP-77 reconciles."""
        limit = most + 1 if filter.limit is None else min(filter.limit, most + 1)
        with self:
            selection = await self._selection(filter, viewer)
            sql = selection.select(
                f"t.place, {filter_sql.ID_OF_ROW}", "ORDER BY t.place DESC, 2 LIMIT ?"
            )

            def load(reader: Connection) -> Records:
                rows = reader.execute(sql, [*selection.params, limit])
                return Records((key >> index_terms.ID_BITS, id) for key, id in rows)

            records = await self._db.read(load, seconds=limits.SYNC_IDLE_SECONDS)
        if len(records) > most:
            raise Blocked(f"more than {most} events match; sync by spans of since and until")
        return records

    async def arrivals(self, filter: Filter, viewer: Viewer, after: int, most: int) -> list[int]:
        """The seqs that follow `after`, in order."""
        with self:
            selection = await self._selection(filter, viewer, by_arrival=True)
            selection.where("t.seq > ?", after)
            sql = selection.select("t.seq", "ORDER BY t.seq LIMIT ?")
            params = [*selection.params, most]
            return await self._db.read(lambda db: [seq for (seq,) in db.execute(sql, params)])

    def pages(self, seqs: Sequence[int]) -> Iterator[tuple[int, list[bytes]]]:
        """The bodies, a bounded size at a time, each with how many seqs are dealt with so far."""
        at = 0
        while at < len(seqs):
            wanted = seqs[at : at + _PAGE_EVENTS]
            bodies: list[Any] = list(map(self._cache.get, wanted))
            if not all(bodies):
                self._load(wanted, bodies)
            at += len(bodies)
            yield at, list(filter(None, bodies))

    def _load(self, seqs: Sequence[int], bodies: list[bytes | None]) -> None:
        """Fill the gaps, and cut the list short once the page is full. Deleted ones stay empty."""
        if self._cached_bytes > _CACHE_BYTES:
            self._cache = {}
            self._cached_bytes = 0
        gaps = [index for index, body in enumerate(bodies) if body is None]
        rows = self._db.reader.execute(
            "SELECT (SELECT body FROM relay_events WHERE seq = value) FROM json_each(?)",
            (filter_sql.as_json([seqs[index] for index in gaps]),),
        )
        loaded = 0
        for index, (body,) in zip(gaps, rows, strict=True):
            if body is None:
                continue
            bodies[index] = body
            size = len(body)
            if size <= _LARGEST_CACHED:
                self._cache[seqs[index]] = body
                self._cached_bytes += size + 128
            loaded += size
            if loaded > _PAGE_BYTES:
                del bodies[index + 1 :]
                rows.close()
                return

    async def _find(self, filter: Filter, viewer: Viewer, most: int) -> list[Hit]:
        limit = most if filter.limit is None else min(filter.limit, most)
        if not limit:
            return []
        if filter.words is not None:
            selection = await self._selection(filter, viewer)
            sql = selection.select(_HIT, "ORDER BY bm25(relay_search), t.place DESC LIMIT ?")
            return await self._on_thread(sql, [*selection.params, limit])
        if not self._store.is_indexed:
            await self._store.catch_up()
        # The likeliest plan is tried at once. Only if that proves long is a better one sought.
        hashes = self._store.terms
        selection = filter_sql.select(
            filter, viewer, hashes, filter_sql.index_paths(filter, hashes)
        )
        sql = selection.select(_HIT, _NEWEST)
        hits = self._db.query_if_short(sql, [*selection.params, min(limit, _INLINE_HITS) + 1])
        if hits is None or min(len(hits), limit) > _INLINE_HITS:
            selection = await self._selection(filter, viewer)
            sql = selection.select(_HIT, _NEWEST)
            hits = await self._on_thread(sql, [*selection.params, limit + 1])
        if len(set(map(_sort_key_of, hits))) == len(hits):
            return hits[:limit]
        # Two events share a second and the start of their ids, so the whole ids must decide.
        selection.where("t.place >= ?", hits[-1][0])
        sql = selection.select(_HIT, f"ORDER BY t.place DESC, {filter_sql.ID_OF_ROW} LIMIT ?")
        return await self._db.query(sql, [*selection.params, limit], seconds=limits.QUERY_SECONDS)

    async def _selection(
        self, filter: Filter, viewer: Viewer, *, by_arrival: bool = False
    ) -> Selection:
        if filter.words is not None:
            await self._search.catch_up()
        if not self._store.is_indexed:
            await self._store.catch_up()
        index_paths = [] if by_arrival else filter_sql.index_paths(filter, self._store.terms)
        if len(index_paths) > 1:
            index_paths.sort(key=self._estimated_rows)
        return filter_sql.select(filter, viewer, self._store.terms, index_paths)

    def _estimated_rows(self, path: IndexPath) -> int:
        """About how many events a path would walk through, counted no further than is cheap."""
        sample = path.terms[:_SAMPLED_TERMS]
        found: int = self._db.reader.execute(
            "SELECT count(*) FROM (SELECT 1 FROM json_each(?) "
            f"CROSS JOIN relay_terms ON term = value LIMIT {_SAMPLED_EVENTS})",
            (filter_sql.as_json(sample),),
        ).get
        return (found + 1) * len(path.terms) // max(len(sample), 1)

    async def _on_thread(self, sql: str, params: list[Any]) -> list[Any]:
        """Searches always come here: they work inside instructions, unseen by the inline budget."""
        return await self._db.read(
            lambda reader: reader.execute(sql, params).fetchall(), seconds=limits.QUERY_SECONDS
        )
