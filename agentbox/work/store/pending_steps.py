"""The steps that this box's keys now owe to tasks. The protocol calls each a Handling.

A person or an agent leases one through a View. One that the box takes by itself is also a job.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.jobs.job import Job
from agentbox.jobs.store import AT_ONCE, Row, by_subject, forget_error
from agentbox.storage.database import Transaction, Write
from agentbox.work.model.next_steps import BY_THE_BOX, Kind, Move, moves
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import inheritance, queries

THE_BOX = ""
COUNTED_UP_TO = 100
STALLS_AFTER_TRIES = 8
"""About half a minute of them, so that a short outage troubles nobody."""
IN_VIEWS = "set_aside IS NULL AND move IN ('bid', 'assign', 'work', 'review')"


class Handling(NamedTuple):
    seq: int
    task: str
    participant: str
    move: Kind
    cue: str
    priority: int
    fence: int
    leased_until: int
    wakes: int
    set_aside: str | None


_COLUMNS = ", ".join(Handling._fields)
StepListener = Callable[[Transaction, TaskState, Handling], object]


class TaskStep(Job, frozen=True):
    kind = "task-step"

    seq: int
    task: str
    move: Kind

    @classmethod
    def of(cls, step: Handling) -> "TaskStep":
        return cls(step.seq, step.task, step.move)

    @property
    def subject(self) -> str:
        return f"{self.move} {self.task} {self.seq}"


@dataclass
class PendingSteps(WorkPart):
    can_wake: Callable[[str], bool]
    """Whether a key is that of an agent which has a runtime, and is not paused."""
    on_opened: list[StepListener] = field(default_factory=list)
    on_closed: list[StepListener] = field(default_factory=list)

    def update(self, tx: Transaction, state: TaskState, held_back: bool) -> None:
        """Open the steps that a task now calls for, and end the others."""
        due = [
            move._replace(key=THE_BOX) if move.kind in BY_THE_BOX else move
            for move in (inheritance.moves(tx, state) if held_back else moves(state, time.time()))
            if self.access.may_act(tx, state, move.key)
        ]
        known = {Move(s.participant, s.move, s.cue): s for s in of_task(tx, state.task.id)}
        if any(step.priority != state.body.priority for step in known.values()):
            reorder = "UPDATE work_handlings SET priority = ? WHERE task = ?"
            tx.execute(reorder, (state.body.priority, state.task.id))
        answered = {result.body.assignment for result in state.all(wire.Result)}
        for move, step in known.items():
            if move not in due:
                tx.execute("DELETE FROM work_handlings WHERE seq = ?", (step.seq,))
                # An agent that has handed in its work is left to end its turn.
                if move.kind != "work" or move.cue not in answered or step.set_aside:
                    self.core.jobs.cancel(tx, TaskStep.of(step))
                for listener in self.on_closed:
                    listener(tx, state, step)
        for move in dict.fromkeys(move for move in due if move not in known):
            row = tx.execute(
                "INSERT INTO work_handlings (task, participant, move, cue, priority) "
                f"VALUES (?, ?, ?, ?, ?) RETURNING {_COLUMNS}",
                (state.task.id, *move, state.body.priority),
            ).get
            awaits_bids = move.kind == "rank" and state.yet_to_bid and not state.attempts
            at = time.time() + state.policy.bid_seconds if awaits_bids else AT_ONCE
            step = Handling(*row)
            self.queue(tx, step, at)
            for listener in self.on_opened:
                listener(tx, state, step)

    def is_automatic(self, step: Handling) -> bool:
        if step.move in ("bid", "work"):
            return self.can_wake(step.participant)
        if step.move == "assign":
            return self.keys.service_name(step.participant) is not None
        return step.move != "review"

    def queue(self, tx: Transaction, step: Handling, at: float = AT_ONCE) -> None:
        if self.is_automatic(step):
            self.core.jobs.put(tx, TaskStep.of(step), at=at)

    def queue_for(self, tx: Transaction, agent: str) -> None:
        """For an agent that was given a runtime, or was resumed, while its steps waited."""
        waiting = f"WHERE participant = ? AND {IN_VIEWS}"
        is_owed = count(tx, agent) and self.can_wake(agent)
        for step in select(tx, waiting, agent) if is_owed else ():
            if not has_job(tx, step):
                self.queue(tx, step)

    def retry(self, tx: Transaction, task: str) -> bool:
        """Take now the steps that failed or wait for another try. Says whether there were any."""
        failed = [step for step in of_task(tx, task) if step.set_aside]
        for step in failed:
            set_aside(tx, step.seq, None)
            self.core.jobs.put(tx, TaskStep.of(step))
        waiting = [step for step in of_task(tx, task) if passing_failure(tx, step)]
        for job in filter(None, (job_of(tx, step) for step in waiting)):
            forget_error(tx, job.id)
            self.core.jobs.retry(tx, job.id)
        return bool(failed or waiting)

    def on_job_given_up(self, tx: Transaction, job: Job, reason: str) -> None:
        if isinstance(job, TaskStep):
            set_aside(tx, job.seq, reason)


def job_of(db: Connection, step: Handling) -> Row | None:
    return by_subject(db, TaskStep.kind, TaskStep.of(step).subject)


def has_job(db: Connection, step: Handling) -> bool:
    return job_of(db, step) is not None


def passing_failure(db: Connection, step: Handling) -> str | None:
    job = job_of(db, step)
    return job.error if job and not job.failed else None


def why_a_check_waits(db: Connection, task: str) -> str | None:
    """The cause, once it has lasted."""
    jobs = (job_of(db, step) for step in of_task(db, task) if step.move == "verify")
    lasting = (job for job in jobs if job and not job.failed and job.attempts >= STALLS_AFTER_TRIES)
    return next((job.error for job in lasting), None)


def forget_failure(tx: Transaction, step: Handling) -> None:
    if job := job_of(tx, step):
        forget_error(tx, job.id)


def while_open(step: Handling, write: Callable[[Transaction, TaskState], object]) -> Write:
    """A write that gets the task as it then stands, and is skipped if the step has lapsed."""
    return lambda tx: find(tx, step.seq) and write(tx, queries.find_state(tx, step.task))


def select(db: Connection, clauses: str, *bindings: Any) -> list[Handling]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM work_handlings {clauses}", bindings)
    return list(map(Handling._make, rows))


def find(db: Connection, seq: int) -> Handling | None:
    return next(iter(select(db, "WHERE seq = ?", seq)), None)


def of_task(db: Connection, task: str) -> list[Handling]:
    return select(db, "WHERE task = ?", task)


def count(db: Connection, key: str) -> int:
    some = f"SELECT 1 FROM work_handlings WHERE participant = ? AND {IN_VIEWS} LIMIT ?"
    return int(db.execute(f"SELECT count(*) FROM ({some})", (key, COUNTED_UP_TO)).get)


def lease(tx: Transaction, key: str, task: str | None, until: int) -> Handling | None:
    """The next that nobody holds. Naming a task takes its Handling over, from an older View too."""
    mine = f"WHERE participant = ? AND {IN_VIEWS}"
    if task:
        # The unary plus keeps SQLite to the task's index, which is the narrower one.
        found = select(tx, f"{mine.replace('participant', '+participant')} AND task = ?", key, task)
    else:
        order = "ORDER BY priority, fence, seq LIMIT 1"
        found = select(tx, f"{mine} AND leased_until <= ? {order}", key, int(time.time()))
    if not found:
        return None
    take = "UPDATE work_handlings SET fence = fence + 1, leased_until = ? WHERE seq = ?"
    tx.execute(take, (until, found[0].seq))
    return find(tx, found[0].seq)


def release(tx: Transaction, seq: int, fence: int) -> None:
    free = "UPDATE work_handlings SET leased_until = 0 WHERE seq = ? AND fence = ?"
    tx.execute(free, (seq, fence))


def count_wake(tx: Transaction, seq: int) -> bool:
    """Gives False if the step has lapsed."""
    tx.execute("UPDATE work_handlings SET wakes = wakes + 1 WHERE seq = ?", (seq,))
    return bool(tx.changes())


def set_aside(tx: Transaction, seq: int, reason: str | None) -> None:
    """An empty reason means that there was nothing to do. `None` takes the step up again."""
    tx.execute("UPDATE work_handlings SET set_aside = ? WHERE seq = ?", (reason, seq))
