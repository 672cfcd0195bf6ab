"""The job of a task's step: it passes the step to the code for its move."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from agentbox.storage.database import Write
from agentbox.work.model.next_steps import Kind
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import pending_steps
from agentbox.work.store.pending_steps import Handling, PendingSteps, TaskStep
from agentbox.work.sync.catch_up import CatchUp

ByMove = dict[Kind, Callable[[Handling, TaskState], Awaitable[Write | None]]]


@dataclass
class StepHandler(WorkPart):
    steps: PendingSteps
    catch_up: CatchUp
    by_move: ByMove

    @TaskStep.handler
    async def _take(self, job: TaskStep) -> Write | None:
        db = self.core.db
        state = await self.catch_up.settled_state(job.task)
        step = pending_steps.find(db.reader, job.seq)
        if step is None:
            return None
        if step.set_aside:  # `job retry` has woken it.
            await db.write(partial(pending_steps.set_aside, seq=step.seq, reason=None))
        if not self.steps.is_automatic(step):  # Its agent was paused, but may be back by the write.
            return partial(self.steps.queue, step=step)
        return await self.by_move[step.move](step, state)
