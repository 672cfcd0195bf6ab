"""Single-use tokens. A use is on disk before it takes effect, so a restart forgets none."""

import asyncio
import time
from collections import defaultdict

from agentbox.errors import Unauthorized
from agentbox.storage.database import Database, Transaction

KEPT_SECONDS = 60
"""By the monotonic clock, so that a wall clock which leaps ahead and comes back frees no token."""


class ReplayGuard:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._spent: defaultdict[int, set[str]] = defaultdict(set)
        self._used_at: dict[int, float] = {}
        self._swept_at = 0
        for stale_at, token in db.reader.execute("SELECT stale_at, id FROM spent_tokens"):
            self._note(token, stale_at)

    def spend(self, token: str, stale_at: int) -> asyncio.Future[None]:
        """Refuse a token that was used before; `stale_at` must follow from its signed content."""
        if token in self._spent[stale_at]:
            raise Unauthorized(
                "This token was already used (replay). Sign each request afresh, "
                "with a random tag so that equal requests in one second differ."
            )
        self._note(token, stale_at)
        return self._db.write(lambda tx: self._record(tx, token, stale_at))

    def _note(self, token: str, stale_at: int) -> None:
        self._spent[stale_at].add(token)
        self._used_at[stale_at] = time.monotonic()

    def _record(self, tx: Transaction, token: str, stale_at: int) -> None:
        tx.execute("INSERT OR IGNORE INTO spent_tokens VALUES (?, ?)", (stale_at, token))
        if (now := int(time.time())) != self._swept_at:
            self._swept_at = now
            long_ago = time.monotonic() - KEPT_SECONDS
            for second in [s for s, at in self._used_at.items() if s < now and at < long_ago]:
                tx.execute("DELETE FROM spent_tokens WHERE stale_at = ?", (second,))
                del self._spent[second], self._used_at[second]
