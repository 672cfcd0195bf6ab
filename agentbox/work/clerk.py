"""Makes the moves that need no judgement, each in a task of its own, and again after a restart."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from agentbox.errors import AgentboxError
from agentbox.mesh.retry import persist
from agentbox.runtime.core import Core, Part, Tasks
from agentbox.storage.database import Transaction
from agentbox.work import handlings, store
from agentbox.work.handlings import Handling, Handlings
from agentbox.work.moves import Kind
from agentbox.work.story import Story

Duty = Callable[[Handling, Story], Awaitable[None]]


class Clerk(Part):
    def __init__(self, core: Core, source: Handlings) -> None:
        self._db, self._hold = core.db, core.hold
        self.duties: dict[Kind, Duty] = {}
        self._tasks = Tasks()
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
        for handling in handlings.select(self._db.reader, due, *bindings):
            self._start(handling)

    def _start(self, handling: Handling) -> None:
        if self._open and handling.move in self.duties and handling.seq not in self._doing:
            self._doing[handling.seq] = task = self._tasks.start(self._do(handling))
            task.add_done_callback(lambda _: self._doing.pop(handling.seq, None))

    def is_open(self, handling: Handling) -> bool:
        return handlings.find(self._db.reader, handling.seq) is not None

    async def make(self, handling: Handling, move: Callable[[Transaction, Story], object]) -> None:
        """Make a move on the task as it now stands, unless the Handling has lapsed."""

        def job(tx: Transaction) -> None:
            if handlings.find(tx, handling.seq):
                move(tx, store.find_story(tx, handling.task))

        await persist(lambda: self._db.write(job), "storing a record")

    def _lapsed(self, handling: Handling) -> None:
        """An agent that has handed in its work is left to end its turn."""
        if handling.move != "work" and (task := self._doing.get(handling.seq)):
            task.cancel()

    async def _do(self, handling: Handling) -> None:
        async def duty() -> None:
            story = store.find_story(self._db.reader, handling.task)
            await self.duties[handling.move](handling, story)

        # After a restore, the move may have been made already, later than the backup.
        await self._hold.released()
        try:
            await persist(duty, f"the move `{handling.move}`")
        except AgentboxError as error:
            await self._db.write(partial(handlings.set_aside, seq=handling.seq, reason=str(error)))
