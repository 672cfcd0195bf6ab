"""Running triggers. Each has at most one job: its next `Fire`, or the turn of its present run.

One transaction takes a due time and submits its turn, and another ends the turn and plans the next
run. So a kill loses no run and repeats none, and runs never overlap.
"""

import secrets
import time
from dataclasses import dataclass, field
from functools import partial
from zoneinfo import ZoneInfo

from agentbox.agents.turns.reply import Reply
from agentbox.agents.turns.request import ForTrigger, TextPart, TurnRequest
from agentbox.agents.turns.service import Turns
from agentbox.api.triggers import LastRun
from agentbox.background import Changes
from agentbox.clip import clip
from agentbox.core.authentication import PROGRAM_NOTE
from agentbox.core.core import Core, Part
from agentbox.governance.alerts import Alerts
from agentbox.identity.did import did
from agentbox.identity.rights import Grant, Role
from agentbox.jobs.job import Job
from agentbox.jobs.store import AT_ONCE
from agentbox.storage.database import Transaction, Write
from agentbox.times import utc
from agentbox.triggers import lifetime, schedule, store, wording
from agentbox.triggers.answers import Answers
from agentbox.triggers.schedule import LATE_SECONDS, Cron, Due, Once, Schedule, Timetable
from agentbox.triggers.store import PodPath, Run, Trigger, Webhook

MAX_FAILURES_IN_A_ROW = 3
KEPT_ANSWER_BYTES = 1000
ENDED = "The pairing, session or token that made it has ended."


class Fire(Job, frozen=True):
    """It only says to look. What is due is in the trigger's record."""

    kind = "trigger"
    at_once = 20  # Thousands may be due after a long sleep, and the box must still answer.
    trigger: int
    agent: str = ""
    """The one whose pause holds it back, if any. Its lane then waits too."""

    @property
    def lane(self) -> str:
        return f"triggers {self.agent}" if self.agent else "reminders"

    @property
    def subject(self) -> str:
        return str(self.trigger)


@dataclass
class Runs(Part):
    core: Core
    turns: Turns
    alerts: Alerts
    answers: Answers
    _started_at: float = field(default_factory=time.monotonic)
    _agent_resumed: Changes = field(default_factory=Changes)

    def zone_of(self, trigger: Trigger) -> ZoneInfo:
        cause = trigger.cause
        return (
            ZoneInfo(cause.zone) if isinstance(cause, Cron) and cause.zone else self.core.time_zone
        )

    def plan(self, trigger: Trigger, *, keep_owed: bool = False) -> None:
        """Work out a schedule's next time from now."""
        if isinstance(cause := trigger.cause, Schedule):
            zone = self.zone_of(trigger)
            planner = schedule.replan if keep_owed else schedule.plan
            trigger.times = planner(cause, trigger.times, zone, time.time())
            trigger.operators_zone = (
                str(zone) if isinstance(cause, Cron) and not cause.zone else None
            )

    def save(self, tx: Transaction, trigger: Trigger) -> None:
        """Store a trigger, and make its job agree with it."""
        store.save(tx, trigger)
        looks = (_next_look(tx, trigger), self._look_at_its_end(trigger))
        if (at := min((look for look in looks if look is not None), default=None)) is None:
            self.core.jobs.cancel(tx, Fire(trigger.id))
        else:
            job = Fire(trigger.id, trigger.agent if trigger.involves_agent else "")
            self.core.jobs.put(tx, job, at=at)

    def _look_at_its_end(self, trigger: Trigger) -> float | None:
        """Nothing announces an expiry. If the grant was renewed meanwhile, the look moves on."""
        if trigger.running or trigger.paused == ENDED:
            return None
        return lifetime.expiry(self.core.grants, trigger.sources)

    def remove(self, tx: Transaction, trigger: Trigger) -> None:
        store.delete(tx, trigger)
        self.core.jobs.cancel(tx, Fire(trigger.id))

    def tell(self, tx: Transaction, trigger: Trigger, news: str) -> None:
        self.alerts.tell(tx, trigger.agent, f"{wording.title(trigger)} {news}", reason="a trigger")

    def pause(self, tx: Transaction, trigger: Trigger, why: str) -> None:
        """As the box's own decision, of which the operator is told."""
        trigger.paused = why
        self.save(tx, trigger)
        self.tell(tx, trigger, f"is paused. {why}\nTo go on, send /triggers resume {trigger.id}")

    def end(self, tx: Transaction, trigger: Trigger) -> None:
        """Its grants have ended. One of the operator's stays listed, so that they can keep it."""
        if self.core.agent_name(trigger.agent) is None:
            self.remove(tx, trigger)
        elif trigger.party != self.core.operator:
            self.remove(tx, trigger)
            self.tell(tx, trigger, "is removed, since the caller that it was for lost its grant.")
        else:
            if trigger.paused != ENDED:
                cure = f"If you still want it, run `agentbox trigger keep {trigger.id}`."
                self.tell(tx, trigger, f"no longer runs. {ENDED} {cure}")
            trigger.paused, trigger.asked_to_run = ENDED, False
            self.save(tx, trigger)

    def is_held_by_its_agent(self, trigger: Trigger) -> bool:
        return trigger.involves_agent and self.core.grants.holds(trigger.agent, Role.PAUSED)

    def on_grant(self, grant: Grant) -> None:
        def remove_all(tx: Transaction) -> None:
            for trigger in store.page(tx, agent=grant.key):
                self.remove(tx, trigger)

        if grant.role is Role.PAUSED:
            self._agent_resumed.announce()
        elif grant.role is Role.AGENT and grant.revoked_at is not None:
            self.core.db.write(remove_all)
        elif grant.role is Role.BANNED or (grant.revoked_at and grant.note != PROGRAM_NOTE):
            self.core.db.write(self._end_those_without_grants)

    def _end_those_without_grants(self, tx: Transaction) -> None:
        """One that is running ends with its turn."""
        for trigger in store.page(tx, agent=None):
            if not (trigger.running or self.core.grants.stand(trigger.sources)):
                self.end(tx, trigger)

    def on_job_given_up(self, tx: Transaction, job: Job, reason: str) -> None:
        if isinstance(job, Fire) and (trigger := store.by_id(tx, job.trigger)):
            trigger.asked_to_run = False
            self.pause(tx, trigger, reason)

    def on_turn_finished(self, tx: Transaction, request: TurnRequest, reply: Reply) -> None:
        if not isinstance(request.purpose, ForTrigger):
            return
        trigger = store.by_id(tx, request.purpose.id)
        if trigger and trigger.running and trigger.running.turn == request.id:
            self._finish(tx, trigger, trigger.running, reply)

    def restored(self, tx: Transaction) -> None:
        """The box that made the backup may have made the runs that are owed."""
        for trigger in store.page(tx, agent=None):
            if trigger.paused or trigger.plain:  # A second reminder is better than none.
                continue
            trigger.asked_to_run = False
            if self._take_due(trigger) or store.move_inputs(tx, trigger, "waiting", "failed"):
                why = "It may have run after the backup from which this box was restored."
                trigger.note(LastRun(int(time.time()), "skipped", why))
                trigger.paused = why if _is_spent(trigger) else ""
                self.tell(tx, trigger, f"skipped a run. {why}\n{_how_to_run(trigger)}")
            self.save(tx, trigger)

    @Fire.handler
    async def _fire(self, job: Fire) -> Write:
        while self.core.grants.holds(job.agent, Role.PAUSED):
            await self._agent_resumed.next()
        return partial(self._start_what_is_due, trigger_id=job.trigger)

    def _start_what_is_due(self, tx: Transaction, trigger_id: int) -> None:
        trigger = store.by_id(tx, trigger_id)
        if trigger is None or trigger.running:
            return
        if not self.core.grants.stand(trigger.sources):
            self.end(tx, trigger)
            return
        is_asked, trigger.asked_to_run = trigger.asked_to_run, False
        due = None if trigger.paused else self._take_due(trigger)
        inputs = _take_inputs(tx, trigger, is_asked)
        if is_asked or due or inputs:
            self._start(tx, trigger, due, inputs)
        else:
            self.save(tx, trigger)

    def _take_due(self, trigger: Trigger) -> Due | None:
        if not isinstance(trigger.cause, Schedule):
            return None
        zone = self.zone_of(trigger)
        due, trigger.times = schedule.take_due(trigger.cause, trigger.times, zone, time.time())
        return due

    def _start(self, tx: Transaction, trigger: Trigger, due: Due | None, inputs: list[str]) -> None:
        zone = self.zone_of(trigger)
        late = wording.lateness(trigger, due, zone) if due and self._is_late(due) else ""
        trigger.running = run = Run(secrets.token_hex(32), int(time.time()), late)
        self.core.activity.record(
            tx,
            trigger.agent,
            "fire",
            did(trigger.party),
            trigger=trigger.id,
            due=utc(due.at) if due else None,
            missed=due.missed if due else 0,
        )
        if trigger.plain:
            self._finish(tx, trigger, run, Reply(f"Reminder: {trigger.text}"))
            return
        request = TurnRequest(
            id=run.turn,
            agent=trigger.agent,
            sender=trigger.sender,
            sources=trigger.sources,
            content=(
                TextPart(wording.preamble(trigger, due, late, inputs, zone)),
                TextPart(trigger.text, by_operator=not trigger.by_agent),
            ),
            history=(),
            purpose=ForTrigger(trigger.id),
        )
        self.turns.submit(tx, request)
        self.save(tx, trigger)

    def _is_late(self, due: Due) -> bool:
        uptime = time.monotonic() - self._started_at
        return due.missed > 0 or time.time() - due.at > min(LATE_SECONDS, uptime)

    def _finish(self, tx: Transaction, trigger: Trigger, run: Run, reply: Reply) -> None:
        trigger.running, trigger.ended_seq = None, self.core.activity.last_seq(tx)
        has_answer = reply.outcome == "completed"
        store.move_inputs(tx, trigger, "running", "done" if has_answer else "failed")
        kept = clip(reply.text, KEPT_ANSWER_BYTES)
        if not self.core.grants.stand(trigger.sources):
            trigger.note(LastRun(run.at, "failed", ENDED, run.late))
            self.end(tx, trigger)
            return
        if not has_answer:
            cause = clip(reply.cause or reply.text, KEPT_ANSWER_BYTES)
            is_news = not (trigger.last_run and trigger.last_run.text == cause)
            trigger.note(LastRun(run.at, "failed", cause, run.late))
            if reply.is_over_budget and not (trigger.paused or _is_spent(trigger)):
                self._go_on_without_budget(tx, trigger, is_news)
            else:
                self._count_failure(tx, trigger, cause)
            return
        trigger.failures = 0
        if not (trigger.plain or reply.files) and wording.is_silence(reply.text):
            trigger.note(LastRun(run.at, "silent", kept, run.late))
        else:
            trigger.note(LastRun(run.at, "answered", kept, run.late))
            trigger.last_said = kept
            self.answers.send(tx, trigger, run, reply)
        if _is_spent(trigger):
            self.remove(tx, trigger)
        else:
            self.save(tx, trigger)

    def _go_on_without_budget(self, tx: Transaction, trigger: Trigger, is_news: bool) -> None:
        """A budget starts afresh each day, whereas a pause would last."""
        self.save(tx, trigger)
        if is_news:
            news = "misses its runs until its agent has a budget again, and then goes on."
            self.tell(tx, trigger, f"{news}\n{_how_to_run(trigger)}")

    def _count_failure(self, tx: Transaction, trigger: Trigger, cause: str) -> None:
        if trigger.paused:  # The operator stopped this run, or asked for it and can look.
            self.save(tx, trigger)
            return
        trigger.failures += 1
        if _is_spent(trigger):
            self.pause(tx, trigger, f"Its only run failed. {cause}")
        elif trigger.failures >= MAX_FAILURES_IN_A_ROW:
            self.pause(tx, trigger, f"It failed {trigger.failures} times in a row. {cause}")
        else:
            self.save(tx, trigger)
            self.tell(tx, trigger, f"failed. {cause}\n{_how_to_run(trigger)}")


def _is_spent(trigger: Trigger) -> bool:
    return isinstance(trigger.cause, Once) and trigger.times.next_at is None


def _how_to_run(trigger: Trigger) -> str:
    return f"To run it now, send /triggers run {trigger.id}"


def _next_look(tx: Transaction, trigger: Trigger) -> float | None:
    if trigger.running:
        return None
    if trigger.asked_to_run:
        return AT_ONCE
    if trigger.paused:
        return None
    if isinstance(trigger.cause, Schedule):
        return trigger.times.next_at
    if store.count_inputs(tx, trigger, "waiting", most=1):
        return trigger.times.next_at or AT_ONCE
    return None


def _take_inputs(tx: Transaction, trigger: Trigger, is_asked: bool) -> list[str]:
    """Each call of a webhook has a run of its own, and changes in the pod share one."""
    if not is_asked and (trigger.paused or (trigger.times.next_at or 0) > time.time()):
        return []
    match trigger.cause:
        case Webhook():
            return store.take_inputs(tx, trigger, most=1)
        case PodPath():
            trigger.times = Timetable()
            return store.take_inputs(tx, trigger)
        case _:
            return []
