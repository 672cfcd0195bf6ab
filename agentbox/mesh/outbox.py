"""The durable outbox: what the box owes others, written in the transaction that causes it."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from agentbox.runtime.core import Part
from agentbox.runtime.hold import Hold
from agentbox.runtime.tasks import Tasks, persist
from agentbox.storage.database import Database, Transaction

BATCH = 100

Courier = Callable[[str, list[bytes]], Awaitable[None]]
"""Takes payloads to a destination, or raises `Unavailable` to be given them again later.

A crash can repeat a delivery, so the other side must know a payload that it has had.
"""


class Outbox(Part):
    def __init__(self, db: Database, hold: Hold) -> None:
        self._db, self._hold = db, hold
        self.couriers: dict[str, Courier] = {}
        self._draining: set[tuple[str, str]] = set()
        self._tasks = Tasks()
        self._open = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._tasks:
            self._open = True
            for route in self._db.reader.execute(
                "SELECT DISTINCT courier, destination FROM outbox"
            ):
                self._wake(*route)
            yield
            self._open = False

    def put(
        self,
        tx: Transaction,
        courier: str,
        destination: str,
        message_id: str,
        payload: bytes,
        expires_at: int | None = None,
    ) -> int:
        """Gives the seq by which `waiting` finds it."""
        tx.execute(
            "INSERT INTO outbox (courier, destination, id, expires_at, payload) "
            "VALUES (?, ?, ?, ?, ?)",
            (courier, destination, message_id, expires_at, payload),
        )
        tx.after_commit(lambda: self._wake(courier, destination))
        return tx.last_insert_rowid()

    def waiting(self, seq: int) -> bytes | None:
        """A payload, until it is delivered."""
        payload: bytes | None = self._db.reader.execute(
            "SELECT payload FROM outbox WHERE seq = ?", (seq,)
        ).get
        return payload

    def _wake(self, courier: str, destination: str) -> None:
        if self._open and (courier, destination) not in self._draining:
            self._draining.add((courier, destination))
            self._tasks.start(self._drain(courier, destination))

    async def _drain(self, courier: str, destination: str) -> None:
        try:
            await self._hold.released()
            while rows := self._db.reader.execute(
                "SELECT seq, expires_at, payload FROM outbox "
                "WHERE (courier, destination) = (?, ?) ORDER BY seq LIMIT ?",
                (courier, destination, BATCH),
            ).fetchall():
                await persist(partial(self._deliver, courier, destination, rows), "a delivery")
        finally:
            self._draining.discard((courier, destination))

    async def _deliver(self, courier: str, destination: str, rows: list[Any]) -> None:
        def forget(tx: Transaction) -> None:
            tx.executemany("DELETE FROM outbox WHERE seq = ?", [row[:1] for row in rows])

        now = time.time()
        if due := [payload for _, until, payload in rows if until is None or now < until]:
            await self.couriers[courier](destination, due)
        await self._db.write(forget)
