"""The operations that find tasks, and wait for one."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentbox.api import work_board as api
from agentbox.api.work import TaskDetail
from agentbox.work.guide import Guide
from agentbox.work.operations.tasks import TaskOperations
from agentbox.work.part import WorkPart
from agentbox.work.stalls import Stalls
from agentbox.work.store import queries, search


@dataclass
class Board(WorkPart):
    tasks: TaskOperations
    stalls: Stalls
    guide: Guide

    @api.SearchTasks.handler
    async def _search(self, caller: str, wanted: api.SearchTasks) -> api.TaskPage:
        db = self.core.db.reader
        space = self.tasks.listed_space(db, caller, wanted.space)
        statuses = search.statuses_in(wanted.status)
        before = wanted.before and queries.find_id(db, wanted.before, "task")

        page = partial(search.page, space=space, statuses=statuses, before=before)
        return await self.core.db.read(lambda db: page(db, wanted.query, wanted.limit))

    @api.WaitForTask.handler
    async def _wait(self, caller: str, wanted: api.WaitForTask) -> TaskDetail:
        activity = self.core.activity
        deadline = time.monotonic() + wanted.seconds
        while True:
            seen = activity.last_seq()
            found = self.tasks.detail(caller, wanted.id)
            if not found.goes_on or time.monotonic() >= deadline:
                return found
            with suppress(TimeoutError):  # A step that fails is not in the activity log.
                await asyncio.wait_for(activity.beyond(seen), 1)

    @api.ListStalled.handler
    async def _stalled(self, _: str, wanted: api.ListStalled) -> list[api.StalledTask]:
        db = self.core.db.reader
        watched = (
            "SELECT id FROM work_watches CROSS JOIN work_tasks ON id = task "
            "WHERE seq > coalesce((SELECT seq FROM work_tasks WHERE id = ?), 0) ORDER BY seq"
        )
        after = wanted.after and queries.find_id(db, wanted.after, "task")
        found = []
        for task in queries.column(db, watched, after):
            with self.core.db.snapshot():
                state = queries.find_state(db, task)
                if why := self.stalls.why(db, state):
                    steps = self.guide.steps(db, state)
                    found.append(api.StalledTask(task, state.body.title, why, steps))
            if len(found) == wanted.limit:
                break
            await asyncio.sleep(0)
        return found
