"""Work that can wait: the trailing indexes, delivery marks and expiry (NIP-40)."""

import time
from collections.abc import Iterable

from agentbox.relay.store.filter_sql import as_json
from agentbox.relay.store.search import SearchIndex
from agentbox.relay.store.writer import EventWriter
from agentbox.storage.database import Database, Transaction

_QUIET_SECONDS = 1
_STEP = 1000
# So that a relay which is never quiet does not leave all the indexing to its next search.
_ROUNDS_PER_BUSY_STEP = 10


class Maintenance:
    def __init__(self, db: Database, store: EventWriter, search: SearchIndex) -> None:
        self._db, self._store, self._search = db, store, search
        self._delivered: set[int] = set()
        self._rounds = 0
        self._clock_offset = time.time() - time.monotonic()

    def note_delivered(self, seqs: Iterable[int]) -> None:
        """A mark lost in a crash only keeps its wrap for longer."""
        self._delivered.update(seqs)

    async def run_once(self) -> None:
        await self.mark_delivered()
        await self._delete_expired()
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

    async def _change(self, sql: str, *bindings: int | str) -> None:
        def change(tx: Transaction) -> None:
            tx.execute(sql, bindings)

        await self._db.write(change, heavy=True)
