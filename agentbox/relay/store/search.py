"""The full-text index. It trails the store by a watermark, so that publishing never pays for it."""

import asyncio

from agentbox.nostr.event import decode
from agentbox.nostr.nip50 import content_words
from agentbox.relay.store.filter_sql import as_json
from agentbox.relay.store.writer import EventWriter
from agentbox.storage.database import Database, Transaction

# The loop is given up after each slice of text, and a commit holds this many slices.
_SLICE_BYTES, _SLICES = 32 * 1024, 16


class SearchIndex:
    def __init__(self, db: Database, store: EventWriter) -> None:
        self._db, self._store = db, store
        self._searched: int = db.reader.execute("SELECT searched FROM relay_state").get
        self._lock = asyncio.Lock()

    @property
    def is_behind(self) -> bool:
        return self._searched < self._store.head

    async def catch_up(self) -> None:
        """Cover every event that has been announced so far."""
        target = self._store.head
        while self._searched < target:
            await self.advance()

    async def advance(self) -> None:
        async with self._lock:
            if not self.is_behind:
                return
            texts: dict[int, str] = {}
            reached, head = self._searched, self._store.head
            for _ in range(_SLICES):
                if (reached := self._split_words(reached, head, texts)) == head:
                    break
                await asyncio.sleep(0)
            await self._insert(texts, reached)

    def _split_words(self, after: int, head: int, texts: dict[int, str]) -> int:
        rows = self._db.reader.execute(
            "SELECT seq, body FROM relay_events WHERE seq > ? AND seq <= ? ORDER BY seq",
            (after, head),
        )
        size = 0
        for seq, body in rows:
            if words := content_words(decode(body)):
                texts[seq] = " ".join(words)
            size += len(body)
            if size > _SLICE_BYTES:
                rows.close()
                return int(seq)
        return head

    def _insert(self, texts: dict[int, str], reached: int) -> asyncio.Future[None]:
        def note() -> None:
            self._searched = max(self._searched, reached)

        def insert(tx: Transaction) -> None:
            tx.execute(
                "INSERT INTO relay_search (rowid, words) SELECT seq, value FROM json_each(?) "
                "CROSS JOIN relay_events ON seq = CAST(key AS INTEGER) "
                "WHERE seq > (SELECT searched FROM relay_state); "
                "UPDATE relay_state SET searched = max(searched, ?)",
                (as_json(texts), reached),
            )
            tx.after_commit(note)

        return self._db.write(insert, heavy=True)
