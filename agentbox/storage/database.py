"""One SQLite database with one writer and group commit.

Writes that arrive while a commit is syncing share the next one. An ordinary write runs on the
event loop, since a thread would have to win the GIL back after each of its statements. The writer
thread does the waiting for the disk, and the heavy writes that spend their time inside SQLite.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import apsw

from agentbox.errors import Damaged, StorageFull, Unavailable
from agentbox.storage.connection import CHECKSUM_BYTES, damaged, is_damage, write_checksums
from agentbox.storage.migrate import migrate
from agentbox.storage.stamp import Stamper

T = TypeVar("T")
INLINE_STEPS = 50_000  # About a millisecond of SQLite's instructions.
# SQLite counts steps over a cached statement's whole life, so the first call may come at once.
_FIRST_CALL_IS_FREE = (False,)
HANDOVER_SECONDS = 0.0002

log = logging.getLogger(__name__)


class Transaction(apsw.Connection):
    """What a write is given. If the write raises, nothing that it did is kept."""

    effects: list[Callable[[], object]]

    def after_commit(self, effect: Callable[[], object]) -> None:
        """Run this on the event loop once the write is synced, before its caller wakes."""
        self.effects.append(effect)


class _Reader(apsw.Connection):
    def execute(self, *query: Any, **options: Any) -> apsw.Cursor:
        """Names damage on the way to the first row. For later rows there is `naming_damage`."""
        try:
            return super().execute(*query, **options)
        except apsw.Error as error:
            raise _if_damage(error) from None


Write = Callable[[Transaction], object]


def together(*writes: Write) -> Write:
    return lambda tx: [write(tx) for write in writes]


@dataclass(slots=True)
class _Queued:
    function: Callable[[Transaction], Any]
    heavy: bool
    future: asyncio.Future[Any]
    effects: list[Callable[[], object]] = field(default_factory=list)
    context: Context = field(default_factory=copy_context)
    """Its caller's, so that a write never sees the context variables of another in its batch."""
    result: Any = None
    error: Exception | None = None

    def run(self, tx: Transaction) -> None:
        tx.effects = self.effects
        tx.execute("SAVEPOINT write")
        try:
            self.result = self.context.run(self.function, tx)
        except Exception as error:
            if not tx.in_transaction:  # A full disk rolls back the other writes too.
                raise
            self.error = error
            tx.execute("ROLLBACK TO write")
        tx.execute("RELEASE write")

    def settle(self, failure: Exception | None) -> None:
        error = failure or self.error
        for effect in [] if error else self.effects:
            try:
                effect()
            except Exception:
                log.exception("an effect of a committed write failed")
        if self.future.done():
            return
        if error:
            self.future.set_exception(_explained(error))
            if failure:  # It is logged once, not for each write that nobody awaits.
                self.future.exception()
        else:
            self.future.set_result(self.result)


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loop = asyncio.get_running_loop()
        self._writer = _open_writer(path)
        self._file = path.stat()
        self._stamper = Stamper(self._writer, path.with_suffix(".stamp"))
        self.reader = self._open_reader()
        """For reads on the event loop that an index keeps short. It sees what is committed."""
        self._budgeted = self._open_reader()
        # Checked pages cannot be mapped into memory, so the relay's queries need a cache.
        self._budgeted.pragma("cache_size", -32_000)
        self._spent = iter(_FIRST_CALL_IS_FREE)
        self._budgeted.set_progress_handler(lambda: next(self._spent, True), INLINE_STEPS)
        # More threads than cores, so that a few long reads cannot hold up all the others.
        self._pool = ThreadPoolExecutor(8, "database-reader")
        self._spare_readers: list[apsw.Connection] = []
        self._waiting: list[_Queued] = []
        self._committing = False
        self._must_empty_log = False
        self._logs_emptied = 0
        self._last_commit_failed = False
        self.failed_commits = 0
        self.on_change: Callable[[], object] = lambda: None
        """Hears of each commit that changed a row."""
        self._changes = self._writer.total_changes()
        self._batches: SimpleQueue[list[_Queued]] = SimpleQueue()
        self._batch_taken = threading.Event()
        self._thread = threading.Thread(target=self._commit_batches, name="database-writer")
        self._thread.start()

    @property
    def failing(self) -> bool:
        """Whether it takes no writes, as on a full disk."""
        return self._last_commit_failed or self._has_moved()

    def write(
        self, function: Callable[[Transaction], T], *, heavy: bool = False
    ) -> asyncio.Future[T]:
        """Queue a write. The future gives its result once it is on disk and synced.

        Writes run in order, the heavy ones of a batch last and on the writer thread. A write runs
        even if its caller stops waiting.
        """
        write = _Queued(function, heavy, self._loop.create_future())
        self._waiting.append(write)
        if not self._committing:
            self._committing = True
            self._loop.call_soon(self._begin)
        return write.future

    async def empty_log(self) -> bool:
        """Cut the log, which holds old versions of pages, to nothing. Gives whether it did."""

        def ask(_: Transaction) -> None:
            self._must_empty_log = True

        before = self._logs_emptied
        await self.write(ask)
        return self._logs_emptied > before

    async def query(self, sql: str, bindings: Any = (), *, seconds: float = inf) -> list[Any]:
        """All rows of a query of any cost. One that proves long is run again on a thread."""
        if (rows := self.query_if_short(sql, bindings)) is not None:
            return rows
        return await self.read(lambda db: db.execute(sql, bindings).fetchall(), seconds=seconds)

    def query_if_short(self, sql: str, bindings: Any = ()) -> list[Any] | None:
        """All rows, or `None` if the query would hold up the event loop."""
        self._spent = iter(_FIRST_CALL_IS_FREE)
        try:
            return self._budgeted.execute(sql, bindings).fetchall()
        except apsw.InterruptError:
            return None
        except apsw.Error as error:
            raise _if_damage(error) from None

    async def read(self, function: Callable[[apsw.Connection], T], *, seconds: float = inf) -> T:
        """Run a long read on a thread, against one snapshot, for at most so many seconds."""
        return await self._loop.run_in_executor(self._pool, self._read, function, seconds)

    def snapshot(self) -> AbstractContextManager[apsw.Connection]:
        """`reader`, held at one commit, for an answer whose parts must agree. Await nothing in it.

        Otherwise the writer thread may commit between any two of its statements.
        """
        return _snapshot(self.reader)

    async def close(self) -> None:
        """Finish the queued writes first."""
        while self._committing:
            await asyncio.wait([self.write(lambda _: None)])
        self._batches.put([])
        self._thread.join()
        self._pool.shutdown(cancel_futures=True)
        for reader in (*self._spare_readers, self.reader, self._budgeted):
            reader.close()
        self._stamper.close()
        self._writer.close()

    def _begin(self) -> None:
        batch, self._waiting = self._waiting, []
        try:
            if self._has_moved():  # SQLite would go on writing to a file that no start will find.
                raise Damaged(
                    f"{self._path} was moved or deleted. Put it back, or restore a backup."
                )
            self._writer.execute("BEGIN IMMEDIATE")
            for write in batch:
                if not write.heavy:
                    write.run(self._writer)
            self._count_commit()
        except Exception as error:
            self._settle(batch, error)
        else:
            self._hand_over(batch)

    def _hand_over(self, batch: list[_Queued]) -> None:
        """The thread needs the GIL to begin the commit, and a busy event loop does not offer it.

        Without this wait, the disk would start its work only when the loop had finished its own.
        """
        self._batch_taken.clear()
        self._batches.put(batch)
        self._batch_taken.wait(HANDOVER_SECONDS)

    def _has_moved(self) -> bool:
        try:
            return not os.path.samestat(self._file, self._path.stat())
        except FileNotFoundError:
            return True

    def _commit_batches(self) -> None:
        while batch := self._batches.get():
            self._batch_taken.set()
            failure = None
            try:
                for write in batch:
                    if write.heavy:
                        write.run(self._writer)
                        self._count_commit()
                self._writer.execute("COMMIT")
            except Exception as error:
                failure = error
            if self._must_empty_log and not failure:
                self._empty_log_now()
            self._loop.call_soon_threadsafe(self._settle, batch, failure)

    def _empty_log_now(self) -> None:
        """All writes wait meanwhile, so it hardly waits for readers."""
        self._must_empty_log = False
        self._writer.set_busy_timeout(20)
        with suppress(apsw.Error):
            self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            self._logs_emptied += 1
        self._writer.set_busy_timeout(5000)

    def _count_commit(self) -> None:
        if self._writer.total_changes() != self._changes:
            self._stamper.count()

    def _settle(self, batch: list[_Queued], failure: Exception | None) -> None:
        if self._writer.in_transaction:
            self._writer.execute("ROLLBACK")
        self._stamper.ended(committed=failure is None)
        if not failure and self._writer.total_changes() != self._changes:
            self.on_change()
        self._note_health(failure)
        for write in batch:
            write.settle(failure)
        self._committing = bool(self._waiting)
        if self._committing:
            self._begin()

    def _note_health(self, failure: Exception | None) -> None:
        """A commit that changed nothing shows nothing, since it succeeds on a full disk too."""
        changes = self._writer.total_changes()
        if failure:
            if not self._last_commit_failed:
                log.error("the database takes no writes: %s", _explained(failure))
            self._last_commit_failed = True
            self.failed_commits += 1
        elif self._last_commit_failed and changes != self._changes:
            log.info("the database takes writes again")
            self._last_commit_failed = False
        self._changes = changes

    def _read(self, function: Callable[[apsw.Connection], T], seconds: float) -> T:
        try:
            reader = self._spare_readers.pop()
        except IndexError:
            reader = self._open_reader()
        deadline = time.monotonic() + seconds
        reader.set_progress_handler(lambda: time.monotonic() > deadline, 20 * INLINE_STEPS)
        try:
            with _snapshot(reader):
                return function(reader)
        except apsw.InterruptError:
            raise Unavailable(f"The query took over {seconds:g} seconds. Narrow it.") from None
        except apsw.Error as error:
            raise _if_damage(error) from None
        finally:
            self._spare_readers.append(reader)

    def _open_reader(self) -> apsw.Connection:
        reader = _Reader(str(self._path), flags=apsw.SQLITE_OPEN_READONLY, statementcachesize=256)
        reader.set_busy_timeout(5000)
        return reader


@contextmanager
def _snapshot(reader: apsw.Connection) -> Iterator[apsw.Connection]:
    reader.execute("BEGIN")
    try:
        yield reader
    finally:
        reader.set_progress_handler(None)  # Or a deadline that has passed would stop the rollback.
        if reader.in_transaction:  # SQLite itself ends it when a page fails its checksum.
            reader.execute("ROLLBACK")


def _open_writer(path: Path) -> Transaction:
    path.touch(0o600)
    try:
        writer = Transaction(str(path))
        writer.set_busy_timeout(5000)
        migrate(writer)
        # After the migration, so that no version which knows nothing of checksums can write.
        if writer.reserve_bytes() != CHECKSUM_BYTES or not writer.pragma("auto_vacuum"):
            write_checksums(writer)
        writer.pragma("journal_mode", "wal")
    except apsw.Error as error:
        raise Unavailable(
            f"Cannot open {path}: {error}. Check the disk's free space and the file's owner, "
            "or restore the home from a backup."
        ) from None
    writer.pragma("synchronous", "full")
    writer.pragma("fullfsync", True)  # On macOS a plain fsync leaves data in the drive's cache.
    writer.pragma("foreign_keys", True)
    writer.pragma("secure_delete", True)  # Or what was deleted stays readable in the file.
    writer.pragma("temp_store", "memory")
    writer.pragma("cache_size", -32_000)
    # A longer log copies a busy page less often, but a checkpoint stops all writes while it runs.
    writer.pragma("wal_autocheckpoint", 4000)
    writer.pragma("journal_size_limit", 1 << 26)
    return writer


def _if_damage(error: Exception) -> Exception:
    return damaged(error) if is_damage(error) else error


def _explained(error: Exception) -> Exception:
    error = _if_damage(error)
    if isinstance(error, apsw.FullError):
        return StorageFull("The box's disk is full, and nothing was written. Free some space.")
    if isinstance(error, apsw.IOError | apsw.BusyError):
        return Unavailable(f"The box cannot write to its database ({error}). Check its disk.")
    return error
