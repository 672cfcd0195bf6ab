"""Single-use tokens. A use is on disk before it takes effect, so a restart forgets none."""

import asyncio
import time
from collections import defaultdict

from agentbox.errors import Unauthorized
from agentbox.storage.database import Database, Transaction


class ReplayGuard:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._spent: defaultdict[int, set[str]] = defaultdict(set)
        self._swept_at = 0
        for stale_at, token in db.reader.execute("SELECT stale_at, id FROM spent_tokens"):
            self._spent[stale_at].add(token)

    def spend(self, token: str, stale_at: int) -> asyncio.Future[None]:
        """Refuse a token that was used before; `stale_at` must follow from its signed content."""
        if token in self._spent[stale_at]:
            raise Unauthorized(
                "This token was already used (replay). Sign each request afresh, "
                "with a random tag so that equal requests in one second differ."
            )
        self._spent[stale_at].add(token)
        return self._db.write(lambda tx: self._record(tx, token, stale_at))

    def _record(self, tx: Transaction, token: str, stale_at: int) -> None:
        tx.execute("INSERT OR IGNORE INTO spent_tokens VALUES (?, ?)", (stale_at, token))
        if (now := int(time.time())) != self._swept_at:
            self._swept_at = now
            tx.execute("DELETE FROM spent_tokens WHERE stale_at < ?", (now,))
            for second in [second for second in self._spent if second < now]:
                del self._spent[second]
