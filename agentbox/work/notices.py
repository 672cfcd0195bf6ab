"""What the operator hears of tasks: when one finishes or needs a decision, and on /tasks."""

from dataclasses import dataclass

from agentbox.agents.turns.request import TurnRequest
from agentbox.governance.action import quoted
from agentbox.governance.alerts import Alerts
from agentbox.storage.database import Transaction
from agentbox.work.model.records import short
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import task_index
from agentbox.work.store.pending_steps import Handling

LISTED_IN_CHAT = 20
_WHY_A_DECISION = {
    "open": "No worker has taken it.",
    "exhausted": "Every attempt has failed.",
    "conflict": "Its records conflict.",
}


def why_a_decision(status: str) -> str:
    return _WHY_A_DECISION.get(status, "Its work is in, and is not verified.")


@dataclass
class TaskNotices(WorkPart):
    alerts: Alerts

    def on_step_opened(self, tx: Transaction, state: TaskState, step: Handling) -> None:
        """An agent is not woken for a review, so the operator hears of its tasks too."""
        if step.move == "review" and step.participant in (state.task.signer, self.core.operator):
            why = why_a_decision(state.status)
            self._tell(tx, state, f"needs your decision. {why}", "a task needs a decision")

    def on_step_closed(self, tx: Transaction, state: TaskState, step: Handling) -> None:
        """A task that a person accepts has no step of the box's to close, and is no news."""
        if step.move == "judge" and state.status == "accepted" and state.latest:
            worker = self.names.of(tx, state.latest.worker)
            verified = ", and verified" if state.facts.verified else ""
            self._tell(tx, state, f"was done by {worker}{verified}.", "a task finished")

    def tell_stalled(self, tx: Transaction, state: TaskState, why: str) -> None:
        self._tell(tx, state, f"is stalled. {why}", "a task needs a decision")

    def _tell(self, tx: Transaction, state: TaskState, news: str, reason: str) -> None:
        task = state.task
        text = f"The task {quoted(state.body.title)} {news}\nagentbox task show {short(task.id)}"
        self.alerts.tell(tx, task.signer, self.core.privacy.mask(text), reason=reason)

    async def list_in_chat(self, _request: TurnRequest, _argument: str) -> str:
        tasks, count = task_index.unfinished(self.core.db.reader, LISTED_IN_CHAT)
        lines = [f"{short(task.id)} {task.standing}: {quoted(task.title)}" for task in tasks]
        if count > len(tasks):
            lines.append(f"{count - len(tasks):,} older ones are in `agentbox task list`.")
        return "\n".join(lines) or "Every task has ended."
