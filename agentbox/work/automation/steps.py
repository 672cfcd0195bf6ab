"""Makes the moves that need no judgement, each in a task of its own, and again after a restart."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

from agentbox.background import Background, retry
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, StorageFull
from agentbox.storage.database import Transaction
from agentbox.storage.disk import has_room, naming_a_full_disk
from agentbox.work.model.next_steps import Kind
from agentbox.work.model.state import Story
from agentbox.work.store import pending_steps, queries
from agentbox.work.store.pending_steps import Handling, Handlings

T = TypeVar("T")
Duty = Callable[[Handling, Story], Awaitable[None]]
TRIES_ON_A_FULL_DISK = 3
"""Not more, since the work may be what fills it."""


class Clerk(Part):
    def __init__(self, core: Core, source: Handlings) -> None:
        self._db, self._hold, self._home = core.db, core.restore_pause, core.home.path
        self.duties: dict[Kind, Duty] = {}
        self._tasks = Background()
        self._doing: dict[int, asyncio.Task[None]] = {}
        self._open = False
        source.on_open.append(self._start)
        source.on_end.append(self._lapsed)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._tasks:
            self._open = True
            self.start_where("move NOT IN ('bid', 'work', 'review')")  # Those may be thousands.
            yield
            self._open = False

    def start_where(self, condition: str, *bindings: str) -> None:
        due = f"INDEXED BY work_handlings_next WHERE set_aside IS NULL AND {condition}"
        for handling in pending_steps.select(self._db.reader, due, *bindings):
            self._start(handling)

    def _start(self, handling: Handling) -> None:
        if self._open and handling.move in self.duties and handling.seq not in self._doing:
            self._doing[handling.seq] = task = self._tasks.start(self._do(handling))
            task.add_done_callback(lambda _: self._doing.pop(handling.seq, None))

    def is_open(self, handling: Handling) -> bool:
        return pending_steps.find(self._db.reader, handling.seq) is not None

    async def make(self, handling: Handling, move: Callable[[Transaction, Story], object]) -> None:
        """Make a move on the task as it now stands, unless the Handling has lapsed."""

        def job(tx: Transaction) -> None:
            if pending_steps.find(tx, handling.seq):
                move(tx, queries.find_story(tx, handling.task))

        await retry(lambda: self._db.write(job), "storing a record")

    async def with_room(self, work: Callable[[], Awaitable[T]], is_good: Callable[[T], bool]) -> T:
        """Work that went badly while the disk was full proves nothing, and is done again."""
        for _ in range(TRIES_ON_A_FULL_DISK):
            while not has_room(self._home):
                await asyncio.sleep(1)
            failed_before = self._db.failed_commits
            try:
                with naming_a_full_disk():
                    outcome = await work()
            except StorageFull:
                continue
            except AgentboxError:
                if self._had_room(failed_before):
                    raise
            else:
                if is_good(outcome) or self._had_room(failed_before):
                    return outcome
        raise StorageFull(f"The box's disk filled up in each of {TRIES_ON_A_FULL_DISK} tries.")

    def _had_room(self, failed_before: int) -> bool:
        return self._db.failed_commits == failed_before and has_room(self._home)

    def _lapsed(self, handling: Handling) -> None:
        """An agent that has handed in its work is left to end its turn."""
        if handling.move != "work" and (task := self._doing.get(handling.seq)):
            task.cancel()

    async def _do(self, handling: Handling) -> None:
        async def duty() -> None:
            story = queries.find_story(self._db.reader, handling.task)
            await self.duties[handling.move](handling, story)

        # After a restore, the move may have been made already, later than the backup.
        await self._hold.released()
        try:
            await retry(duty, f"the move `{handling.move}`")
        except AgentboxError as error:
            set_aside = partial(pending_steps.set_aside, seq=handling.seq, reason=str(error))
            await retry(lambda: self._db.write(set_aside), "setting a move aside")
