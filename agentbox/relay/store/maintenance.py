"""Work that can wait: the trailing indexes, delivery marks, expiry (NIP-40) and retention."""

import asyncio
import time
from collections.abc import Iterable

from agentbox.nostr import kinds
from agentbox.relay.store.filter_sql import as_json
from agentbox.relay.store.search import SearchIndex
from agentbox.relay.store.writer import EventWriter
from agentbox.storage.database import Database, Transaction

# Work records, and the labels that judge them. Their addressable kinds stay like any others.
EVIDENCE_KINDS = (*range(8640, 8656), 8657, 1985)
RETENTION_PASS_SECONDS = 3600
_QUIET_SECONDS = 1
_STEP = 1000
# So that a relay which is never quiet does not leave all the indexing to its next search.
_ROUNDS_PER_BUSY_STEP = 10
_KEPT = ",".join(map(str, (*EVIDENCE_KINDS, kinds.DELETION, kinds.VANISH)))
_PAST_RETENTION = f"""
    seq > ?1 AND seq <= ?2 AND arrived_at < ?3 AND address IS NULL AND kind NOT IN ({_KEPT})
    AND (kind != {kinds.GIFT_WRAP} OR delivered_at < ?3)
"""


class Maintenance:
    def __init__(self, db: Database, store: EventWriter, search: SearchIndex, days: int) -> None:
        self._db, self._store, self._search, self._days = db, store, search, days
        self._delivered: set[int] = set()
        self._retained_at = 0.0
        self._rounds = 0
        self._clock_offset = time.time() - time.monotonic()

    def retain_for(self, days: int) -> None:
        if days != self._days:
            self._days, self._retained_at = days, 0.0

    def note_delivered(self, seqs: Iterable[int]) -> None:
        """A mark lost in a crash only keeps its wrap for longer."""
        self._delivered.update(seqs)

    async def run_once(self) -> None:
        await self.mark_delivered()
        await self._delete_expired()
        if self._days and abs(self._now() - self._retained_at) > RETENTION_PASS_SECONDS:
            await self._apply_retention()
        if not self._store.is_indexed and self._is_quiet():
            await self._store.catch_up()
        self._rounds += 1
        if self._rounds % _ROUNDS_PER_BUSY_STEP == 0:
            await self._search.advance()
        while self._search.is_behind and self._is_quiet():
            await self._search.advance()

    async def mark_delivered(self) -> None:
        if not self._delivered:
            return
        seqs = as_json(self._delivered)
        self._delivered = set()
        await self._change(
            "UPDATE relay_events SET delivered_at = ? "
            "WHERE seq IN (SELECT value FROM json_each(?)) AND delivered_at IS NULL",
            int(time.time()),
            seqs,
        )

    def _now(self) -> float:
        """Deleting can wait, so a clock that leaps ahead while the box runs is not believed."""
        return min(time.time(), time.monotonic() + self._clock_offset)

    def _is_quiet(self) -> bool:
        store = self._store
        used_at = max(store.read_at, store.written_at)
        return not store.readers and time.monotonic() > used_at + _QUIET_SECONDS

    async def _delete_expired(self) -> None:
        expired = f"SELECT seq FROM relay_events WHERE expires_at <= ? LIMIT {_STEP}"
        now = int(self._now())
        while self._db.reader.execute(expired, (now,)).fetchall():
            await self._change(f"DELETE FROM relay_events WHERE seq IN ({expired})", now)

    async def _apply_retention(self) -> None:
        """Walks in order of arrival, a step per commit, so that publishers hardly wait."""
        self._retained_at = now = self._now()
        cutoff = int(now) - self._days * 86400
        reader = self._db.reader
        first_after = "SELECT seq, arrived_at FROM relay_events WHERE seq > ? ORDER BY seq LIMIT 1"
        after = 0
        while (first := reader.execute(first_after, (after,)).get) and first[1] < cutoff:
            after = first[0] + _STEP
            span = (first[0] - 1, after, cutoff)
            if await self._db.query(f"SELECT 1 FROM relay_events WHERE {_PAST_RETENTION}", span):
                await self._change(f"DELETE FROM relay_events WHERE {_PAST_RETENTION}", *span)
            await asyncio.sleep(0)

    async def _change(self, sql: str, *bindings: int | str) -> None:
        def change(tx: Transaction) -> None:
            tx.execute(sql, bindings)

        await self._db.write(change, heavy=True)
