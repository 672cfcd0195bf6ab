"""Whether a task waits with nobody to take it further, and why."""

import time
from dataclasses import dataclass

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.work.model import describe
from agentbox.work.model.next_steps import Move, moves
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import pending_steps, queries, task_index
from agentbox.work.workers import Workers

_BY_OTHERS = ("bid", "rank", "assign", "work", "verify")


@dataclass
class Stalls(WorkPart):
    workers: Workers

    def why(self, db: Connection, state: TaskState) -> str | None:
        """Only the requester's box knows enough to say."""
        if state.final or not self.keys.holds(state.task.signer):
            return None
        if state.status == "exhausted":
            return "Every attempt is used, and none was accepted."
        if task_index.summary(db, state.task.id).blocked:
            return None
        if state.status == "open" and self.has_lost_a_service(db, state):
            return "Its coordinator or matcher has been removed."
        if cause := pending_steps.why_a_check_waits(db, state.task.id):
            return f"Its check has to wait. {cause}"
        if not (due := awaited_moves(state)):
            return _why_nobody_is_asked(state) if state.status == "open" else None
        obstacles = {move.key: self._obstacle(db, state, move) for move in due}
        # One bid is enough, but every other move is needed.
        if due[0].kind == "bid" and not all(obstacles.values()):
            return None
        return " ".join(dict.fromkeys(filter(None, obstacles.values()))) or None

    def has_lost_a_service(self, db: Connection, state: TaskState) -> bool:
        """Whether it waits for a removed coordinator, matcher or verifier, which its terms fix."""
        needed = [move.key for move in awaited_moves(state) if move.kind in ("rank", "verify")]
        needed += [state.policy.coordinator] if state.status == "open" else []
        is_lost = any(self.workers.absence(db, key) == "removed" for key in needed)
        return is_lost and not state.final and self.keys.holds(state.task.signer)

    def _obstacle(self, db: Connection, state: TaskState, move: Move) -> str | None:
        name = self.names.of(db, move.key)
        if absence := self.workers.absence(db, move.key):
            return f"{name} is paused." if absence == "paused" else f"{name} has been removed."
        peer = self.names.box_of(db, move.key)
        if peer and (refusal := queries.refusals(db, state.task.id).get(peer.operator)):
            return f"{peer.alias} has refused it: {describe.quote(refusal)}."
        silence = int(time.time()) - heard_at(db, state)
        is_silent = silence >= state.policy.silence_seconds and may_lapse(state)
        if is_silent and move.key != self.core.operator and not is_at_work(db, state, move.key):
            return f"{name} has not answered for {describe.span(silence)}."
        return None


def awaited_moves(state: TaskState) -> list[Move]:
    """The moves without which a task does not go on. Once a bid is in, others are not needed."""
    due = [move for move in moves(state, time.time()) if move.kind in _BY_OTHERS]
    return [move for move in due if move.kind != "bid"] or due


def is_a_to_do(state: TaskState) -> bool:
    task = state.task.body
    is_work = task.policy.workers or task.policy.checks or task.artifacts
    return not (is_work or task.for_space or task.held)


def may_lapse(state: TaskState) -> bool:
    """Whoever holds a task of their own, as with a claimed bead, keeps nobody waiting."""
    return state.status != "assigned" or not state.live or state.live.worker not in state.deciders


def is_at_work(db: Connection, state: TaskState, key: str) -> bool:
    """Whether this box is taking a step of the key's, or will as soon as it has room."""
    steps = pending_steps.of_task(db, state.task.id)
    return any(
        step.participant == key and not step.set_aside and pending_steps.has_job(db, step)
        for step in steps
    )


def heard_at(db: Connection, state: TaskState) -> int:
    """When the task last moved, by this box's clock. Only the holder's notes count as moving."""
    holder = state.live and state.live.worker
    signs = (r for r in state.counted.values() if r.signer == holder or not _is_remark(r.body))
    since = db.execute("SELECT since FROM work_watches WHERE task = ?", (state.task.id,)).get
    return max(since or 0, *(queries.arrival(db, record.id) for record in signs))


def _is_remark(body: wire.Body) -> bool:
    return isinstance(body, wire.Note | wire.Link)


def _why_nobody_is_asked(state: TaskState) -> str | None:
    if is_a_to_do(state) or (state.task.body.held and not state.attempts):
        return None
    if state.policy.workers or state.attempts:
        return "Each of its workers has declined, given up, been relieved or is not eligible."
    return "It is offered to nobody, since its space had no agent with a runtime."
