"""Watching unfinished tasks, so that none waits for a worker who is silent, paused or removed.

Each has at most one job, due when something must next be done about it.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentbox.api import work_records as wire
from agentbox.api.work import SubmitResult
from agentbox.errors import TooLarge
from agentbox.identity.rights import Grant, Role
from agentbox.jobs.job import Job
from agentbox.jobs.store import AT_ONCE
from agentbox.storage.database import Transaction, Write
from agentbox.work import stalls
from agentbox.work.actions import Actions
from agentbox.work.model.describe import span
from agentbox.work.model.records import Record
from agentbox.work.model.state import TaskState
from agentbox.work.notices import TaskNotices
from agentbox.work.part import WorkPart
from agentbox.work.stalls import Stalls
from agentbox.work.store import queries, task_index
from agentbox.work.sync.catch_up import CatchUp
from agentbox.work.workers import Workers

GRACE_SECONDS = 300
"""After this box was off or asleep, for the mail that peers could not deliver meanwhile."""
_LATE_SECONDS = 60


class WatchTask(Job, frozen=True):
    kind = "task-watch"

    task: str
    due: float = AT_ONCE

    @property
    def subject(self) -> str:
        return self.task


class Plan(NamedTuple):
    at: float
    act: Callable[[Transaction, TaskState], object]


@dataclass
class Watch(WorkPart):
    actions: Actions
    workers: Workers
    stalls: Stalls
    notices: TaskNotices
    catch_up: CatchUp
    _awake_since: float = field(default_factory=time.time)

    def on_change(self, tx: Transaction, state: TaskState, held_back: bool) -> None:
        task = state.task.id
        if held_back or not self._is_watched(tx, state):
            tx.execute("DELETE FROM work_watches WHERE task = ?", (task,))
            if tx.changes():
                self.core.jobs.cancel(tx, WatchTask(task))
            return
        add = "INSERT OR IGNORE INTO work_watches (task, since) VALUES (?, ?)"
        tx.execute(add, (task, int(time.time())))
        if plan := self._plan(tx, state):
            self.core.jobs.put(tx, WatchTask(task, plan.at), at=plan.at)
        else:
            self.core.jobs.cancel(tx, WatchTask(task))

    def on_grant_changed(self, grant: Grant) -> None:
        if grant.role in (Role.AGENT, Role.PAUSED, Role.PEER):
            self.on_workers_changed()

    def on_workers_changed(self, *_: object) -> None:
        self.core.db.write(self._look_at_all)

    def on_record(self, tx: Transaction, record: Record[Any]) -> None:
        if isinstance(record.body, wire.Space | wire.Participant) and record.body.version > 1:
            self._look_at_all(tx)

    def on_leaving_space(self, tx: Transaction, address: str) -> None:
        """Otherwise each requester would wait out the silence of a worker that has left."""
        for task in queries.column(tx, "SELECT task FROM work_watches"):
            state = queries.find_state(tx, task)
            is_held = state.status == "assigned" and not self.keys.holds(state.task.signer)
            if state.live and is_held and state.task.body.space == address:
                declined = SubmitResult(task, "declined", "This worker's box has left the space.")
                self.actions.result(tx, state.live.worker, state, declined)

    def _look_at_all(self, tx: Transaction) -> None:
        for task in queries.column(tx, "SELECT task FROM work_watches"):
            self.core.jobs.put(tx, WatchTask(task))

    @WatchTask.handler
    async def _look(self, job: WatchTask) -> Write:
        def look(tx: Transaction) -> None:
            state = queries.find_state(tx, job.task)
            held_back = state.status == "open" and not task_index.summary(tx, job.task).ready
            plan = not held_back and self._is_watched(tx, state) and self._plan(tx, state)
            if plan and plan.at <= time.time():
                plan.act(tx, state)
            self.on_change(tx, queries.find_state(tx, job.task), held_back)

        if job.due and time.time() > job.due + _LATE_SECONDS:
            self._awake_since = time.time()
        await self.catch_up.settled_state(job.task)
        return look

    def _is_watched(self, tx: Transaction, state: TaskState) -> bool:
        if state.final or (state.status == "open" and stalls.is_a_to_do(state)):
            return False
        if self.keys.holds(state.task.signer):
            return True
        holder = state.live.worker if state.live and state.status == "assigned" else None
        return bool(holder and self.access.may_act(tx, state, holder))

    def _plan(self, tx: Transaction, state: TaskState) -> Plan | None:
        if state.live and state.status == "assigned":
            return self._for_a_holder(tx, state, state.live.worker)
        awaited = [move.key for move in stalls.awaited_moves(state)]
        absences = [self.workers.absence(tx, key) for key in awaited]
        may_assign = state.status == "open" and self.keys.service_name(state.policy.coordinator)
        if may_assign and all(absences) and self.workers.newcomers(tx, state):
            return Plan(AT_ONCE, self._give_to_a_newcomer)
        if not awaited or self._has_told(tx, state):
            return None
        is_hopeless = set(absences) == {"removed"}
        return Plan(AT_ONCE if is_hopeless else self._deadline(tx, state, awaited), self._tell)

    def _for_a_holder(self, tx: Transaction, state: TaskState, holder: str) -> Plan | None:
        if self.workers.should_give_way(tx, state):
            return Plan(AT_ONCE, self._hand_back if self.keys.holds(holder) else self._relieve)
        if self.workers.absence(tx, holder) or not stalls.may_lapse(state):
            return None
        if self.keys.holds(state.task.signer):
            return Plan(self._deadline(tx, state, [holder]), self._relieve)
        halfway = stalls.heard_at(tx, state) + state.policy.silence_seconds / 2
        return Plan(halfway, self._show_life)

    def _deadline(self, tx: Transaction, state: TaskState, awaited: list[str]) -> float:
        deadline = stalls.heard_at(tx, state) + state.policy.silence_seconds
        is_all_here = all(map(self.keys.holds, awaited))
        return deadline if is_all_here else max(deadline, self._awake_since + GRACE_SECONDS)

    def _hand_back(self, tx: Transaction, state: TaskState) -> None:
        """In the worker's name, so that it also serves a task of another box."""
        assert state.live
        holder = state.live.worker
        why = f"This worker was {self.workers.absence(tx, holder)}."
        self.actions.result(tx, holder, state, SubmitResult(state.task.id, "declined", why))

    def _relieve(self, tx: Transaction, state: TaskState) -> None:
        assert state.live
        holder = state.live.worker
        if stalls.is_at_work(tx, state, holder):
            _count_from_now(tx, state)
            return
        why = f"Its worker gave no sign for {span(state.policy.silence_seconds)}."
        if self.workers.absence(tx, holder):
            why = "Its worker was removed."
        self.actions.decide(tx, state.task.signer, state, "rework", why, automatic=True)

    def _show_life(self, tx: Transaction, state: TaskState) -> None:
        """The requester's box cannot see that an agent here is busy, or next in line."""
        assert state.live
        _count_from_now(tx, state)
        if stalls.is_at_work(tx, state, state.live.worker):
            with suppress(TooLarge):
                self.actions.note(tx, state.live.worker, state, "Still at work.")

    def _give_to_a_newcomer(self, tx: Transaction, state: TaskState) -> None:
        self.actions.assign(tx, state.task.signer, state, self.workers.newcomers(tx, state)[0])

    def _tell(self, tx: Transaction, state: TaskState) -> None:
        if why := self.stalls.why(tx, state):
            told = "UPDATE work_watches SET told_at = ? WHERE task = ?"
            tx.execute(told, (int(time.time()), state.task.id))
            self.notices.tell_stalled(tx, state, why)
        else:
            _count_from_now(tx, state)

    def _has_told(self, tx: Transaction, state: TaskState) -> bool:
        query = "SELECT told_at FROM work_watches WHERE task = ?"
        return bool((tx.execute(query, (state.task.id,)).get or 0) >= stalls.heard_at(tx, state))


def _count_from_now(tx: Transaction, state: TaskState) -> None:
    restart = "UPDATE work_watches SET since = ? WHERE task = ?"
    tx.execute(restart, (int(time.time()), state.task.id))
