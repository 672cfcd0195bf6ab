"""The tasks that go no further until the operator decides something."""

import asyncio
from dataclasses import dataclass, field

from apsw import Connection

from agentbox.api import attention as api
from agentbox.words import Wanted
from agentbox.work.notices import why_a_decision
from agentbox.work.part import WorkPart
from agentbox.work.stalls import Stalls
from agentbox.work.store import queries, task_index

# A step that is set aside with no reason has nothing to mend.
_CANDIDATES = """
SELECT t.seq, t.id, max(set_aside), max(is_certain), summary, max(told_at) FROM (
    SELECT task, set_aside, true AS is_certain, 0 AS told_at FROM work_handlings
    WHERE coalesce(set_aside != '', move = 'review')
    UNION ALL SELECT task, NULL, false, told_at FROM work_watches WHERE told_at IS NOT NULL
) CROSS JOIN work_tasks t ON t.id = task GROUP BY t.seq ORDER BY t.seq DESC
"""


@dataclass
class Waiting(WorkPart):
    stalls: Stalls
    _is_stalled: dict[tuple[bytes, int], bool] = field(default_factory=dict)
    """By a task's summary, and when it was told of. The console asks at every change of the box."""

    @api.ListWaitingTasks.handler
    async def _list(self, _: str, asked: api.ListWaitingTasks) -> api.WaitingTasks:
        db, wanted = self.core.db.reader, Wanted(asked.query)
        found, is_stalled = [], {}
        for seq, task, set_aside, is_certain, *version in await self.core.db.query(_CANDIDATES):
            if not is_certain:
                if (waits := self._is_stalled.get(tuple(version))) is None:
                    waits = bool(self._stall(db, task))
                    await asyncio.sleep(0)
                is_stalled[tuple(version)] = waits
            is_wanted = not asked.query or wanted.is_in(task_index.summary(db, task).title)
            if is_wanted and (is_certain or waits):
                found.append((seq, task, set_aside))
        self._is_stalled = is_stalled
        rest = [row for row in found if asked.before is None or row[0] < asked.before]
        with self.core.db.snapshot():
            tasks = [self._shown(db, task, set_aside) for _, task, set_aside in rest[: asked.limit]]
        following = rest[asked.limit - 1][0] if rest[asked.limit :] else None
        return api.WaitingTasks(tasks, len(found), following)

    def _stall(self, db: Connection, task: str) -> str | None:
        return self.stalls.why(db, queries.find_state(db, task))

    def _shown(self, db: Connection, task: str, set_aside: str | None) -> api.WaitingTask:
        summary = task_index.summary(db, task)
        why = set_aside or self._stall(db, task) or why_a_decision(summary.status)
        return api.WaitingTask(task, summary.title, why, summary.updated_at)
