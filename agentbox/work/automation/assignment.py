"""The box as matcher, coordinator, attestor and labeler. Each of these steps is one write."""

import time
from dataclasses import dataclass

from agentbox.api import work_records as wire
from agentbox.storage.database import Transaction, Write
from agentbox.work.actions import Actions
from agentbox.work.model.next_steps import choice, stampable
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import pending_steps, queries
from agentbox.work.store.pending_steps import Handling, while_open
from agentbox.work.trust import ranking, score
from agentbox.work.workers import Workers

LABEL_TASKS = 3
LABEL_SCORE = 0.6
LABEL_SECONDS = 90 * 86400


@dataclass
class Services(WorkPart):
    actions: Actions
    workers: Workers

    def rank(self, tx: Transaction, state: TaskState, key: str) -> None:
        is_quick = self.keys.service_name(key) == "speed-first"
        matcher: wire.Matcher = "speed-first" if is_quick else "trust-first"
        ranked = ranking.rank(tx, state, state.standing_bids, matcher)
        body = wire.Recommendation(
            task=state.task.id,
            attempt=len(state.attempts) + 1,
            matcher=matcher,
            ranking=self.workers.with_the_absent_last(tx, ranked),
        )
        ending = state.latest and state.latest.ending
        self.log.write(tx, key, body, [ending.id] if ending else [])

    def assign(self, tx: Transaction, state: TaskState, key: str) -> None:
        if chosen := choice(state):
            worker, bid, advice = chosen
            self.actions.assign(tx, key, state, worker, bid=bid, advice=advice)

    def stamp(self, tx: Transaction, state: TaskState, key: str) -> None:
        for worker, evidence in stampable(state, key).items():
            result = state.get(evidence[0].body.result, wire.Result)
            began = queries.arrival(tx, result.body.assignment or result.id)
            body = wire.Stamp(
                task=state.task.id,
                subject=worker,
                domain=state.task.body.domain,
                assessment="verified" if evidence[0].body.verdict == "passed" else "failed",
                verifications=tuple(verification.id for verification in evidence),
                decision=state.final.id if state.final else None,
                seconds=min(max(1, queries.arrival(tx, result.id) - began), 366 * 86400),
            )
            self.log.write(tx, key, body)

    def label(self, tx: Transaction, state: TaskState, key: str) -> None:
        task = state.task.body
        for stamp in state.stamps:
            known = score.in_task(tx, task, stamp.body.subject)
            earned = known.verified >= LABEL_TASKS and known.score >= LABEL_SCORE
            if earned and not score.labels_of(tx, known.subject, task.domain, [key]):
                body = wire.Label(
                    task=state.task.id,
                    subject=known.subject,
                    label=score.label_for(task.domain),
                    domain=task.domain,
                    space=task.space,
                    evidence=tuple(known.stamps[:16]),
                    valid_until=int(time.time()) + LABEL_SECONDS,
                )
                self.log.write(tx, key, body, [stamp.id])

    async def take(self, step: Handling, _: TaskState) -> Write:
        moves = {"rank": self.rank, "assign": self.assign, "stamp": self.stamp, "label": self.label}

        def write(tx: Transaction, state: TaskState) -> None:
            moves[step.move](tx, state, step.participant)
            if step.move == "label":  # No record shows that a labeler had nothing to give.
                pending_steps.set_aside(tx, step.seq, "")

        return while_open(step, write)
