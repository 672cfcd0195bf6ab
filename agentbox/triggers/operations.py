"""The operations by which the operator and their devices manage triggers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from agentbox.agents.runtimes.base import Orchestrator
from agentbox.api import triggers as api
from agentbox.core import restore_pause
from agentbox.core.core import Core, Part
from agentbox.core.repeats import once
from agentbox.core.slots.pods import Pods
from agentbox.errors import AgentboxError, Conflict, Forbidden, NotFound
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.pod import paths
from agentbox.storage.database import Transaction
from agentbox.triggers import lifetime, making, store, webhooks, wording
from agentbox.triggers.pod_changes import PodChanges
from agentbox.triggers.runs import ENDED, MAX_FAILURES_IN_A_ROW, Runs
from agentbox.triggers.schedule import Cron, Every, Once, Schedule, local_time
from agentbox.triggers.store import PodPath, Trigger, Webhook

UNKNOWN = "No trigger has that id. One that runs once is gone after its run."
_KINDS: dict[type, Literal["cron", "every", "at", "webhook", "pod"]] = {
    Cron: "cron",
    Every: "every",
    Once: "at",
    Webhook: "webhook",
    PodPath: "pod",
}

Change = Callable[[Transaction, Trigger], object]


@dataclass
class TriggerOperations(Part):
    core: Core
    runs: Runs
    pod_changes: PodChanges
    pods: Pods
    orchestrator: Orchestrator

    def add(self, tx: Transaction, actor: str, trigger: Trigger) -> api.TriggerInfo:
        self.runs.plan(trigger)
        self.runs.save(tx, trigger)
        self._record(tx, actor, "schedule", trigger)
        if isinstance(trigger.cause, PodPath):
            tx.after_commit(self.pod_changes.added.set)
        return self.info(trigger)

    def info(self, trigger: Trigger, *, with_secrets: bool = False) -> api.TriggerInfo:
        cause, zone = trigger.cause, self.runs.zone_of(trigger)
        has_ended = not self.core.grants.stand(trigger.sources)
        is_planned = isinstance(cause, Schedule) and not (trigger.paused or has_ended)
        next_at = trigger.times.next_at if is_planned else None
        info = api.TriggerInfo(
            id=trigger.id,
            agent=self.core.agent_name(trigger.agent) or "",
            text=trigger.text,
            kind=_KINDS[type(cause)],
            when=wording.cause_in_words(cause, zone),
            plain=trigger.plain,
            state="ended" if has_ended else _state(trigger),
            next_at=None if next_at is None else int(next_at),
            next=None if next_at is None else local_time(next_at, zone),
            last_run=trigger.last_run,
            last=local_time(trigger.last_run.at, zone) if trigger.last_run else None,
            made_by=did(trigger.agent if trigger.by_agent else trigger.sender),
            made_for=did(trigger.party),
            note=ENDED if has_ended else trigger.paused or self._obstacle(trigger),
        )
        if with_secrets and isinstance(cause, Webhook):
            info.url = self.core.addresses.public + webhooks.PATH + cause.token
            info.secret = cause.signing_secret
        return info

    def _obstacle(self, trigger: Trigger) -> str:
        if holdup := self._holdup(trigger):
            return holdup
        name = self.core.agent_name(trigger.agent) or ""
        if not (trigger.plain or self.orchestrator.can_answer(name)):
            cure = f"Attach one with `agentbox agent add {name} --model PROVIDER:MODEL`."
            return f"{name} has no model to run it. {cure}"
        lineage = filter(None, self.core.grants.lineage(trigger.sources))
        ends = [one.expires_at for one in lineage if one.role is Role.TOKEN and one.expires_at]
        last_run_at = trigger.cause.at if isinstance(trigger.cause, Once) else float("inf")
        if ends and min(ends) < last_run_at:
            return (
                f"It ends with the token that made it, on "
                f"{local_time(min(ends), self.core.time_zone)}. For it to last, run "
                f"`agentbox trigger keep {trigger.id}`, or send /triggers keep {trigger.id} from "
                "a phone."
            )
        return ""

    def _holdup(self, trigger: Trigger) -> str:
        if self.core.restore_pause:
            return restore_pause.REASON
        if self.runs.is_held_by_its_agent(trigger):
            name = self.core.agent_name(trigger.agent)
            return f"{name} is paused. `agentbox agent resume {name}` lets it run."
        return ""

    @api.AddTrigger.handler
    async def _add(self, caller: str, order: api.AddTrigger) -> api.TriggerInfo:
        core, agent = self.core, self.core.agent_key(order.agent)
        cause = making.cause_in(core, order)
        trigger = making.by_person(core, caller, agent, order.text, cause, plain=order.plain)

        def add(tx: Transaction) -> Trigger:
            number = once(tx, caller, order, lambda: self.add(tx, caller, trigger).id)
            return _existing(store.by_id(tx, number))

        info = self.info(await core.db.write(add), with_secrets=True)
        if isinstance(cause, PodPath) and not (trigger.plain or await self._may_read(agent, cause)):
            cure = f"`agentbox pod grant {info.agent} {cause.path}` lets it read them."
            info.note = (
                f"{info.agent} will get only the names of what changes. {cure} {info.note}".strip()
            )
        return info

    async def _may_read(self, agent: str, watched: PodPath) -> bool:
        above = paths.parent(watched.path) or "/"
        try:
            readable = await self.pods.readable(agent, self.core.operator, above)
        except AgentboxError:
            return False
        nearest_first = (watched.path, paths.twin(watched.path), above)
        return next(readable[path] for path in nearest_first if path in readable)

    @api.ListTriggers.handler
    async def _list(self, _: str, asked: api.ListTriggers) -> list[api.TriggerInfo]:
        agent = None if asked.agent is None else self.core.agent_key(asked.agent)
        found = store.page(self.core.db.reader, agent=agent, after=asked.after, limit=asked.limit)
        return [self.info(trigger, with_secrets=True) for trigger in found]

    @api.GetTrigger.handler
    async def _get(self, _: str, asked: api.GetTrigger) -> api.TriggerInfo:
        trigger = _existing(store.by_id(self.core.db.reader, asked.id))
        info = self.info(trigger, with_secrets=True)
        info.earlier_runs = trigger.earlier_runs
        return info

    @api.RunTrigger.handler
    async def _run(self, caller: str, order: api.RunTrigger) -> api.TriggerInfo:
        def run(tx: Transaction, trigger: Trigger) -> None:
            self._require_standing(trigger)
            if holdup := self._holdup(trigger):
                raise Conflict(holdup)
            if trigger.failures >= MAX_FAILURES_IN_A_ROW:
                self._unpause(trigger)
            store.move_inputs(tx, trigger, "failed", "waiting")
            trigger.asked_to_run = True
            self.runs.save(tx, trigger)

        return self.info(await self.change(caller, "run", order.id, run))

    @api.PauseTrigger.handler
    async def _pause(self, caller: str, order: api.PauseTrigger) -> api.TriggerInfo:
        def pause(tx: Transaction, trigger: Trigger) -> None:
            trigger.paused, trigger.asked_to_run = "The operator paused it.", False
            trigger.failures = 0
            self.runs.save(tx, trigger)

        return await self._stop_run(await self.change(caller, "pause", order.id, pause))

    @api.ResumeTrigger.handler
    async def _resume(self, caller: str, order: api.ResumeTrigger) -> api.TriggerInfo:
        def resume(tx: Transaction, trigger: Trigger) -> None:
            self._require_standing(trigger)
            self._unpause(trigger)
            self.runs.save(tx, trigger)

        return self.info(await self.change(caller, "resume", order.id, resume))

    @api.KeepTrigger.handler
    async def _keep(self, caller: str, order: api.KeepTrigger) -> api.TriggerInfo:
        def keep(tx: Transaction, trigger: Trigger) -> None:
            if trigger.party != self.core.operator:
                raise Forbidden(
                    "A caller asked for that trigger, so it ends with the caller's grant. "
                    "Make your own with `agentbox trigger add`."
                )
            if lifetime.is_lasting(self.core.grants, trigger.sources):
                return  # A phone's pairing would only shorten it.
            trigger.sender = caller
            trigger.sources = making.persons_sources(self.core, caller, trigger.agent)
            if trigger.paused == ENDED:
                self._unpause(trigger)
            self.runs.save(tx, trigger)

        return self.info(await self.change(caller, "keep", order.id, keep))

    @api.RemoveTrigger.handler
    async def _remove(self, caller: str, order: api.RemoveTrigger) -> api.TriggerInfo:
        removed = await self.change(caller, "unschedule", order.id, self.runs.remove)
        return await self._stop_run(removed)

    async def change(self, actor: str, verb: str, trigger_id: int, change: Change) -> Trigger:
        def write(tx: Transaction) -> Trigger:
            trigger = _existing(store.by_id(tx, trigger_id))
            change(tx, trigger)
            self._record(tx, actor, verb, trigger)
            return trigger

        return await self.core.db.write(write)

    async def _stop_run(self, trigger: Trigger) -> api.TriggerInfo:
        if trigger.running:
            await self.runs.turns.stop(trigger.running.turn)
        return self.info(trigger)

    def _unpause(self, trigger: Trigger) -> None:
        if trigger.paused:
            trigger.paused, trigger.failures, trigger.hops = "", 0, 0
            self.runs.plan(trigger)

    def _require_standing(self, trigger: Trigger) -> None:
        if not self.core.grants.stand(trigger.sources):
            raise Conflict(f"{ENDED} `agentbox trigger keep {trigger.id}` makes it yours.")

    def _record(self, tx: Transaction, actor: str, verb: str, trigger: Trigger) -> None:
        self.core.activity.record(tx, actor, verb, did(trigger.agent), trigger=trigger.id)


def _state(trigger: Trigger) -> Literal["waiting", "running", "paused"]:
    if trigger.paused:
        return "paused"
    return "running" if trigger.running or trigger.asked_to_run else "waiting"


def _existing(trigger: Trigger | None) -> Trigger:
    if trigger is None:
        raise NotFound(UNKNOWN)
    return trigger
