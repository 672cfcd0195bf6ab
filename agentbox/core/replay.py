"""Single-use tokens. A use is on disk before it takes effect, so a restart forgets none."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

from agentbox.errors import Unauthorized
from agentbox.nostr.nip98 import WINDOW_SECONDS
from agentbox.storage.database import Database, Transaction

KEPT_TOKENS = 100_000
"""So many are kept after they have grown too old, for a clock that is then set back."""
SWEEP_SECONDS = 60


class ReplayGuard:
    def __init__(self, db: Database, marker: Path) -> None:
        """On a full disk no row can be stored, but a file's date can be set. `marker` gets the date
        of the newest token that was not stored. After a restart, all up to it count as spent."""
        self._db = db
        self._marker = marker
        self._unstored: set[tuple[int, str]] = set()
        self._swept_at = time.monotonic()
        self._clock_at_sweep = time.time()
        if not marker.exists():
            marker.touch(0o600)
            os.utime(marker, (0, 0))
        self._spent_until = marker.stat().st_mtime
        if self._spent_until > time.time() + 2 * WINDOW_SECONDS:  # It was dated by a wrong clock.
            self._spent_until = 0
        self._marked = self._spent_until

    def spend(self, token: str, stale_at: int) -> asyncio.Future[None]:
        """Refuse a token that was used before; `stale_at` must follow from its signed content."""
        use = stale_at, token
        stored = "SELECT 1 FROM spent_tokens WHERE (stale_at, id) = (?, ?)"
        if (
            stale_at <= self._spent_until
            or use in self._unstored
            or self._db.reader.execute(stored, use).get
        ):
            raise Unauthorized(
                "This token was already used (replay). Sign each request afresh, "
                "with a random tag so that equal requests in one second differ."
            )
        self._unstored.add(use)
        written = self._db.write(partial(self._store, use))
        written.add_done_callback(partial(self._mark_if_unstored, use))
        return written

    def _store(self, use: tuple[int, str], tx: Transaction) -> None:
        tx.execute("INSERT OR IGNORE INTO spent_tokens (stale_at, id) VALUES (?, ?)", use)
        tx.after_commit(lambda: self._unstored.discard(use))
        if time.monotonic() - self._swept_at > SWEEP_SECONDS:
            self._sweep(tx)

    def _mark_if_unstored(self, use: tuple[int, str], _: object) -> None:
        stale_at = use[0]
        if use in self._unstored and stale_at > self._marked:
            self._marked = stale_at
            os.utime(self._marker, (stale_at, stale_at))

    def _sweep(self, tx: Transaction) -> None:
        """By the last sweep's clock too, so that one which leaps ahead and back frees no token."""
        now = time.time()
        too_old = min(now, self._clock_at_sweep)
        self._swept_at = time.monotonic()
        self._clock_at_sweep = now
        self._unstored = {use for use in self._unstored if use[0] >= too_old}
        tx.execute(
            "DELETE FROM spent_tokens WHERE stale_at < min(?, "
            "(SELECT stale_at FROM spent_tokens ORDER BY stale_at DESC LIMIT 1 OFFSET ?))",
            (too_old, KEPT_TOKENS),
        )
