"""The durable inbox: each message is stored before it is acknowledged, and handled once."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import msgspec
from apsw import Connection

from agentbox.errors import Invalid
from agentbox.identity.rights import Terms
from agentbox.mesh.mail import Mail
from agentbox.runtime.core import Part
from agentbox.runtime.tasks import Tasks, persist
from agentbox.storage.database import Database, Transaction

Job = Callable[[Transaction], object]

log = logging.getLogger(__name__)
_decode = msgspec.json.Decoder(Mail).decode


def together(*jobs: Job) -> Job:
    return lambda tx: [job(tx) for job in jobs]


class Handler(Protocol):
    def admit(self, mail: Mail) -> None:
        """Raise the reason, if the mail is not to be accepted."""

    def lane(self, mail: Mail) -> Hashable:
        """Mail in one lane is handled in order of arrival, and lanes run side by side."""

    async def handle(self, mail: Mail, interrupted: bool) -> Job:
        """Do the work, and give the writes that belong with marking the mail as handled.

        After a crash this runs again. `interrupted` says that the last try had called `acting`.
        """


class Inbox(Part):
    def __init__(self, db: Database) -> None:
        self._db = db
        self.handlers: dict[str, Handler] = {}
        self.sources: dict[str, Callable[[Mail], Terms]] = {}
        """For the kinds of mail that set work going, the grants under which a sender does that."""
        self._lanes: dict[Hashable, deque[int]] = {}
        self._tasks = Tasks()
        self._open = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._tasks:
            self._open = True
            unhandled = "SELECT seq, mail FROM inbox WHERE mail IS NOT NULL ORDER BY seq"
            for seq, mail in self._db.reader.execute(unhandled):
                self._queue(seq, _decode(mail))
            yield
            self._open = False

    def restored(self, tx: Transaction) -> None:
        """Whatever was sent before now, and is here or still on a relay, may have been acted on."""
        tx.execute("UPDATE inbox SET acted = 1 WHERE mail IS NOT NULL")
        tx.execute("UPDATE inbox_state SET restored_at = ?", (int(time.time()),))

    def accept(self, mail: Mail) -> asyncio.Future[None]:
        """Refuse mail at once, or store it. A repeat is acknowledged and changes nothing."""
        if self.verdict(self._db.reader, mail.recipient, mail.id) is None:
            self.admit(mail)
        return self._db.write(partial(self.put, mail=mail))

    def admit(self, mail: Mail) -> None:
        if (handler := self.handlers.get(mail.kind)) is None:
            raise Invalid(f"this box takes no {mail.kind} messages")
        handler.admit(mail)

    def verdict(self, db: Connection, recipient: str, mail_id: str) -> str | None:
        """`None` for new mail. For a repeat, why it was refused, or nothing if it was not."""
        seen = "SELECT coalesce(refusal, '') FROM inbox WHERE (recipient, id) = (?, ?)"
        verdict: str | None = db.execute(seen, (recipient, mail_id)).get
        return verdict

    def remember(self, tx: Transaction, recipient: str, mail_id: str, refusal: str = "") -> None:
        """Note mail that no handler is to get, so that a repeat is known for one."""
        tx.execute(
            "INSERT INTO inbox (recipient, id, arrived_at, refusal) VALUES (?, ?, ?, ?)",
            (recipient, mail_id, int(time.time()), refusal or None),
        )

    def put(self, tx: Transaction, mail: Mail) -> None:
        """Store mail that needs no admission."""
        if sources_of := self.sources.get(mail.kind):
            mail = msgspec.structs.replace(mail, sources=sources_of(mail))
        seq = tx.execute(
            "INSERT INTO inbox (recipient, id, arrived_at, mail, acted) "
            "VALUES (?, ?, ?, ?, ? < (SELECT restored_at FROM inbox_state)) "
            "ON CONFLICT DO NOTHING RETURNING seq",
            (mail.recipient, mail.id, mail.arrived_at, msgspec.json.encode(mail), mail.sent_at),
        ).get
        if seq is not None:
            tx.after_commit(lambda: self._queue(seq, mail))

    async def acting(self, mail: Mail) -> None:
        """Call this before the first effect that must not be repeated blindly."""

        def mark(tx: Transaction) -> None:
            where = (mail.recipient, mail.id)
            tx.execute("UPDATE inbox SET acted = 1 WHERE (recipient, id) = (?, ?)", where)

        await self._db.write(mark)

    def _queue(self, seq: int, mail: Mail) -> None:
        if not self._open:  # It is read from the table at the next start.
            return
        lane = self.handlers[mail.kind].lane(mail)
        if lane not in self._lanes:
            self._lanes[lane] = deque()
            self._tasks.start(self._drain(lane))
        self._lanes[lane].append(seq)

    async def _drain(self, lane: Hashable) -> None:
        waiting = self._lanes[lane]
        while waiting:
            try:
                await self._handle(waiting[0])
            except Exception:
                log.exception("a message could not be handled; it is kept for the next start")
            waiting.popleft()
        del self._lanes[lane]

    async def _handle(self, seq: int) -> None:
        async def work() -> Job:
            stored = "SELECT mail, acted FROM inbox WHERE seq = ?"
            body, acted = self._db.reader.execute(stored, (seq,)).get
            return await self.handlers[(mail := _decode(body)).kind].handle(mail, bool(acted))

        def finish(tx: Transaction) -> None:
            outcome(tx)
            tx.execute("UPDATE inbox SET mail = NULL WHERE seq = ?", (seq,))

        outcome = await persist(work, "handling a message")
        await persist(lambda: self._db.write(finish), "storing an answer")
