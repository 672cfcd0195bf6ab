"""The tasks that go no further until the operator decides something."""

from dataclasses import dataclass

from apsw import Connection

from agentbox.api import attention as api
from agentbox.words import Wanted
from agentbox.work.notices import why_a_decision
from agentbox.work.part import WorkPart
from agentbox.work.stalls import Stalls
from agentbox.work.store import queries, task_index

# A step that is set aside with no reason has nothing to mend.
_CANDIDATES = """
SELECT t.seq, t.id, max(move = 'review'), max(set_aside) FROM (
    SELECT task, move, set_aside FROM work_handlings
    WHERE coalesce(set_aside != '', move = 'review')
    UNION ALL SELECT task, '', NULL FROM work_watches WHERE told_at IS NOT NULL
) CROSS JOIN work_tasks t ON t.id = task GROUP BY t.seq ORDER BY t.seq DESC
"""


@dataclass
class Waiting(WorkPart):
    stalls: Stalls

    @api.ListWaitingTasks.handler
    async def _list(self, _: str, asked: api.ListWaitingTasks) -> api.WaitingTasks:
        db, wanted = self.core.db.reader, Wanted(asked.query)
        found = [
            (seq, task, set_aside)
            for seq, task, is_review, set_aside in await self.core.db.query(_CANDIDATES)
            if (is_review or set_aside or self._stall(db, task))
            and (not asked.query or wanted.is_in(task_index.summary(db, task).title))
        ]
        rest = [row for row in found if asked.before is None or row[0] < asked.before]
        tasks = [self._shown(db, task, set_aside) for _, task, set_aside in rest[: asked.limit]]
        following = rest[asked.limit - 1][0] if rest[asked.limit :] else None
        return api.WaitingTasks(tasks, len(found), following)

    def _stall(self, db: Connection, task: str) -> str | None:
        return self.stalls.why(db, queries.find_state(db, task))

    def _shown(self, db: Connection, task: str, set_aside: str | None) -> api.WaitingTask:
        summary = task_index.summary(db, task)
        why = set_aside or self._stall(db, task) or why_a_decision(summary.status)
        return api.WaitingTask(task, summary.title, why, summary.updated_at)
