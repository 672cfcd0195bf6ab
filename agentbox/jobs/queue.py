"""Running jobs: each lane in order, each job at its time, and one policy for every failure.

A passing failure is tried again with growing waits, and its lane waits with it. A lasting one is
recorded on the job, which stays until the operator retries or drops it, and its lane goes on.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any, TypeVar

import msgspec

from agentbox.background import Background, Backoff, forever, retry, wait_for
from agentbox.errors import PASSING, AgentboxError, NotFound, Unprocessable
from agentbox.handlers import HandlerTable
from agentbox.jobs import store
from agentbox.jobs.job import Job
from agentbox.jobs.store import Row
from agentbox.storage.connection import naming_damage
from agentbox.storage.database import Database, Transaction, Write
from agentbox.storage.disk import naming_a_full_disk

SomeJob = TypeVar("SomeJob", bound=Job)
Handler = Callable[[Any], Awaitable[Write | None]]
"""Does a job. The write that it may give is made in the transaction that marks the job as done."""

FEWEST_ATTEMPTS = 10
"""Before a passing failure counts as lasting, so that a leap of the clock ends no job."""
ERROR_CHARACTERS = 1000

log = logging.getLogger(__name__)


@dataclass
class _Running:
    task: asyncio.Task[None]
    try_now: asyncio.Event = field(default_factory=asyncio.Event)


class JobQueue:
    def __init__(
        self, db: Database, resumed: Callable[[], Awaitable[None]], mask: Callable[[str], str]
    ) -> None:
        """`resumed` returns once the box is not paused after a restore. `mask` hides secrets."""
        self._db, self._resumed, self._mask = db, resumed, mask
        self.on_give_up: list[Callable[[Transaction, Job, str], object]] = []
        """Each gets a job that has failed for good or was dropped, and the reason."""
        self.on_failure: list[Callable[[str, str, str], object]] = []
        """Each gets a failed job's kind, subject and cause, even if nothing could be stored."""
        self.on_clock_set_back: list[Callable[[], object]] = []
        self._handlers = HandlerTable[str, tuple[type[Job], Handler]]()
        self._background = Background()
        self._started = False
        self._busy_lanes: set[str] = set()
        self._unrecorded: set[int] = set()
        """Failed jobs that a damaged database still shows as due."""
        self._running: dict[int, _Running] = {}
        self._next_time = inf
        self._time_changed = asyncio.Event()

    def add_handler(self, kind: type[Job], handler: Handler) -> None:
        self._handlers[kind.kind] = kind, handler

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._background:
            self._started = True
            self._background.start(forever(self._keep_time))
            try:
                yield
            finally:
                self._started = False

    def put(self, tx: Transaction, job: Job, *, at: float = store.AT_ONCE) -> None:
        """Owe a job, in place of any with its kind and subject. One under way is left to end."""
        store.put(tx, job, at)
        tx.after_commit(partial(self._schedule, job.lane, at))

    def cancel(self, tx: Transaction, job: Job) -> None:
        """Stop owing a job, and interrupt it if it is under way."""
        if row := store.by_subject(tx, job.kind, job.subject):
            self._remove(tx, row)

    def find(self, kind: type[SomeJob], subject: str) -> SomeJob | None:
        row = store.by_subject(self._db.reader, kind.kind, subject)
        return msgspec.json.decode(row.payload, type=kind) if row else None

    def owed(self, kind: type[SomeJob], lane: str | None = None) -> list[SomeJob]:
        """The jobs of a kind that wait or are under way, in order."""
        db = self._db.reader
        rows = store.of_kind(db, kind.kind) if lane is None else store.in_lane(db, lane)
        wanted = [row for row in rows if row.kind == kind.kind and not row.failed]
        return [msgspec.json.decode(row.payload, type=kind) for row in wanted]

    def mark_acted(self, tx: Transaction, job: Job) -> None:
        """Commit this before a job's first effect that must not be repeated blindly."""
        store.mark_acted(tx, job)

    def has_acted(self, job: Job) -> bool:
        """Whether an earlier attempt may have had such an effect."""
        row = store.by_subject(self._db.reader, job.kind, job.subject)
        return bool(row and row.acted)

    def routine_kinds(self) -> list[str]:
        return [name for name, (kind, _) in self._handlers.items() if kind.is_routine]

    def is_running(self, job_id: int) -> bool:
        return job_id in self._running

    def retry(self, tx: Transaction, job_id: int) -> Row:
        """Run a job now, whether it has failed, is backing off or waits for its time."""

        def wake() -> None:
            self._unrecorded.discard(job_id)
            if running := self._running.get(job_id):
                running.try_now.set()
            self._wake(row.lane)

        store.make_due(tx, job_id)
        row = _existing(tx, job_id)
        tx.after_commit(wake)
        return row

    def drop(self, tx: Transaction, job_id: int) -> Row:
        """Give a job up, because the operator says so."""
        row = _existing(tx, job_id)
        self._remove(tx, row)
        if not row.failed:
            self._announce_giving_up(tx, row, "The operator dropped its job.")
        return row

    def _remove(self, tx: Transaction, row: Row) -> None:
        def interrupt() -> None:
            if running := self._running.get(row.id):
                running.task.cancel()

        store.delete(tx, row.id)
        tx.after_commit(interrupt)

    def _schedule(self, lane: str, at: float) -> None:
        if at <= time.time():
            self._wake(lane)
        elif at < self._next_time:
            self._next_time = at
            self._time_changed.set()

    async def _keep_time(self) -> None:
        now = inf
        while True:
            before, now = now, time.time()
            if now < before:
                for listener in self.on_clock_set_back:
                    listener()
            if self._next_time <= now or now < before:
                for lane in store.due_lanes(self._db.reader, now):
                    self._wake(lane)
                self._next_time = store.next_time(self._db.reader, now) or inf
            # The wall clock decides, and it leaps when a laptop wakes. So look at it each second.
            await wait_for(self._time_changed, min(1, self._next_time - now))

    def _wake(self, lane: str) -> None:
        if self._started and lane not in self._busy_lanes:
            self._busy_lanes.add(lane)
            self._background.start(self._run_lane(lane))

    async def _run_lane(self, lane: str) -> None:
        try:
            while rows := self._next_in(lane):
                await asyncio.wait([self._start(row) for row in rows])
        finally:
            self._busy_lanes.remove(lane)

    def _next_in(self, lane: str) -> list[Row]:
        rows = self._due(lane, 1)
        if rows and rows[0].kind in self._handlers:
            kind, _ = self._handlers[rows[0].kind]
            if kind.at_once > 1:
                return self._due(lane, kind.at_once)
        return rows

    def _due(self, lane: str, limit: int) -> list[Row]:
        rows = store.next_in_lane(self._db.reader, lane, limit + len(self._unrecorded))
        return [row for row in rows if row.id not in self._unrecorded][:limit]

    def _start(self, row: Row) -> asyncio.Task[None]:
        task = self._background.start(self._run(row))
        self._running[row.id] = _Running(task)
        task.add_done_callback(lambda _: self._running.pop(row.id))
        return task

    async def _run(self, row: Row) -> None:
        try:
            job = self._decode(row)
            if job.waits_for_resume:
                await self._resumed()
            last_write = await self._attempt_until_done(row, job)
            await self._write(partial(_finish, job_id=row.id, last_write=last_write))
        except AgentboxError as error:
            log.warning("job %d (%s) failed: %s", row.id, row.kind, error)
            await self._give_up(row, self._shown(error))
        except Exception:
            log.exception("job %d (%s) failed", row.id, row.kind)
            await self._give_up(row, "A fault in agentbox, which the box's log shows.")

    async def _attempt_until_done(self, row: Row, job: Job) -> Write | None:
        _, handler = self._handlers[row.kind]
        backoff, attempts = Backoff(), row.attempts
        while True:
            try:
                with naming_a_full_disk(), naming_damage():
                    return await handler(job)
            except PASSING as error:
                attempts += 1
                too_old = time.time() > max(row.created_at, row.due_at) + job.patience_seconds
                if too_old and attempts >= FEWEST_ATTEMPTS:
                    raise
                await self._note_passing_failure(row, error, is_first=attempts == 1)
            await wait_for(self._running[row.id].try_now, backoff.next())

    async def _note_passing_failure(self, row: Row, error: Exception, *, is_first: bool) -> None:
        if is_first:
            log.warning("job %d (%s) will be tried again: %s", row.id, row.kind, error)
        note = partial(store.note_failure, job_id=row.id, error=self._shown(error), lasting=False)
        with suppress(*PASSING):  # A full disk may be the very failure.
            await self._db.write(note)

    async def _give_up(self, row: Row, cause: str) -> None:
        try:
            await self._write(partial(self._fail, row=row, cause=cause))
        except Exception:
            self._unrecorded.add(row.id)
            raise
        finally:
            for listener in self.on_failure:
                listener(row.kind, row.subject, cause)

    def _fail(self, tx: Transaction, row: Row, cause: str) -> None:
        store.note_failure(tx, row.id, cause, lasting=True)
        if tx.changes():  # Otherwise it was replaced or cancelled meanwhile.
            self._announce_giving_up(tx, row, cause)

    def _announce_giving_up(self, tx: Transaction, row: Row, reason: str) -> None:
        """A listener's fault must not undo the record, or the job would run again and again."""
        for listener in self.on_give_up:
            try:
                with tx:
                    listener(tx, self._decode(row), reason)
            except Unprocessable:
                return
            except Exception:
                log.exception("job %d (%s) could not be given up cleanly", row.id, row.kind)

    def _decode(self, row: Row) -> Job:
        try:
            kind, _ = self._handlers[row.kind]
            return msgspec.json.decode(row.payload, type=kind)
        except (KeyError, ValueError):
            raise Unprocessable(
                "This job cannot be read. `agentbox job drop` removes it."
            ) from None

    async def _write(self, write: Write) -> None:
        await retry(lambda: self._db.write(write), "recording how a job ended")

    def _shown(self, error: Exception) -> str:
        return self._mask(str(error))[:ERROR_CHARACTERS]


def _finish(tx: Transaction, job_id: int, last_write: Write | None) -> None:
    store.delete(tx, job_id)
    if last_write:
        last_write(tx)


def _existing(tx: Transaction, job_id: int) -> Row:
    if (row := store.by_id(tx, job_id)) is None:
        raise NotFound(f"No job has the id {job_id}; it may be done. See `agentbox job list`.")
    return row
