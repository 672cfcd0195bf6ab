"""The operations on tasks."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import msgspec
from apsw import Connection

from agentbox.api import work as api
from agentbox.api import work_records as said
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.urn import Urn
from agentbox.storage.database import Transaction
from agentbox.work.actions import Acts, is_offered
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.worker import Shifts
from agentbox.work.model import describe
from agentbox.work.model.records import named_in, short
from agentbox.work.model.state import Story
from agentbox.work.names import Directory
from agentbox.work.signers import Ring
from agentbox.work.store import pending_steps, queries, task_index
from agentbox.work.store.pending_steps import Handlings
from agentbox.work.store.writer import Log
from agentbox.work.sync.send import Exchange
from agentbox.work.trust import ranking


@dataclass
class Desk(Part):
    core: Core
    ring: Ring
    log: Log
    directory: Directory
    acts: Acts
    artifacts: Artifacts
    handlings: Handlings
    exchange: Exchange
    shifts: Shifts

    @api.PostTask.handler
    async def _post(self, caller: str, order: api.PostTask) -> api.TaskDetail:
        await self._require_usable(caller, order.artifacts)
        verifiers = (check.partition("@")[2] for check in order.checks)
        await self.exchange.meet([*verifiers, (order.space or "").rpartition("/")[0]])
        hands = await self.shifts.hands() if is_offered(order) else []
        task = await self.core.db.write(lambda tx: self.acts.post(tx, caller, order, hands))
        return self._detail(queries.find_story(self.core.db.reader, task.id))

    @api.LinkTask.handler
    @api.PlaceBid.handler
    @api.AssignTask.handler
    @api.AddNote.handler
    @api.SubmitResult.handler
    @api.DecideTask.handler
    @api.RetryTask.handler
    async def _act(self, caller: str, order: Any) -> api.TaskDetail:
        def act(tx: Transaction) -> None:
            self._dispatch(tx, caller, self.directory.story(tx, caller, order.id), order)

        await self._require_usable(caller, getattr(order, "artifacts", ()))
        await self.core.db.write(act)
        return self._detail(queries.find_story(self.core.db.reader, order.id))

    def _dispatch(self, tx: Transaction, caller: str, story: Story, order: object) -> None:
        acts = self.acts
        match order:
            case api.LinkTask():
                acts.link(tx, caller, story, order.relation, order.other)
            case api.PlaceBid():
                offer = msgspec.structs.asdict(order)
                del offer["id"]
                acts.bid(tx, caller, story, said.Bid(task=story.task.id, **offer))
            case api.AssignTask(worker=None):
                acts.assign(tx, caller, story, caller, taken_as=self.ring.name(caller))
            case api.AssignTask(worker=str(worker)):
                acts.assign(tx, caller, story, self.directory.key(tx, worker))
            case api.AddNote():
                acts.note(tx, caller, story, order.text)
            case api.SubmitResult():
                acts.result(tx, caller, story, order)
            case api.DecideTask():
                acts.decide(tx, caller, story, order.ruling, order.reason)
            case api.RetryTask():
                self._retry(tx, story)

    def _retry(self, tx: Transaction, story: Story) -> None:
        doubtful = story.live.having("inconclusive") if story.live else []
        ours = [verification for verification in doubtful if self.ring.holds(verification.signer)]
        if not self.handlings.reopen(tx, story.task.id) and not ours:
            where = " Its verifier's operator can run the check again." if doubtful else ""
            raise Conflict(f"This box has given up on nothing in that task.{where}")
        for verification in ours:
            body = said.Retraction(
                task=story.task.id, target=verification.id, reason="to run again"
            )
            self.log.write(tx, verification.signer, body)

    async def _require_usable(self, caller: str, artifacts: tuple[said.Artifact, ...]) -> None:
        if fault := await self.artifacts.fault_in(caller, artifacts):
            raise Invalid(fault)

    def _space(self, db: Connection, caller: str, typed: str | None) -> str | None:
        """The operator's lists cover every space, unless one is named."""
        everywhere = typed is None and self.directory.sees_all(caller)
        return None if everywhere else self.directory.space(db, caller, typed)

    @api.ListTasks.handler
    async def _list(self, caller: str, wanted: api.ListTasks) -> list[api.TaskSummary]:
        db = self.core.db.reader
        space = self._space(db, caller, wanted.space)
        before = wanted.before and queries.find_id(db, wanted.before, "task")
        return task_index.latest(db, wanted.limit, space=space, status=wanted.status, before=before)

    @api.ListReady.handler
    async def _ready(self, caller: str, wanted: api.ListReady) -> list[api.TaskSummary]:
        db = self.core.db.reader
        if wanted.parent:
            parent = self.directory.story(db, caller, wanted.parent).task
            return task_index.ready(db, wanted.limit, space=parent.body.space, parent=parent.id)
        return task_index.ready(db, wanted.limit, space=self._space(db, caller, wanted.space))

    @api.GetTask.handler
    async def _get(self, caller: str, wanted: api.GetTask) -> api.TaskDetail:
        return self._detail(self.directory.story(self.core.db.reader, caller, wanted.id))

    @api.RankBids.handler
    async def _rank(self, caller: str, wanted: api.RankBids) -> api.Ranking:
        story = self.directory.story(db := self.core.db.reader, caller, wanted.id)
        ranked = ranking.rank(db, story, list(story.bids.values()), wanted.matcher)
        return api.Ranking(wanted.matcher, ranked, self.directory.names(db, story.bids))

    @api.GetRecord.handler
    async def _record(self, caller: str, wanted: api.GetRecord) -> dict[str, Any]:
        record = queries.find_record(db := self.core.db.reader, wanted.id)
        if record.task:
            self.directory.story(db, caller, record.task)
        elif not (self.directory.sees_all(caller) or record.signer == caller):
            raise NotFound("That record is for the operator to read.")
        return msgspec.structs.asdict(record.event)

    def _detail(self, story: Story) -> api.TaskDetail:
        db, task = self.core.db.reader, story.task
        name = cache(partial(self.directory.name, db))
        keys = [task.signer, *named_in(story.policy), *(one.worker for one in story.attempts)]
        waiting = awaited(db, self.directory, story)
        space = {task.body.space: self.directory.space_name(task.body.space)}
        return api.TaskDetail(
            **msgspec.structs.asdict(task_index.summary(db, task.id)),
            task=task.body,
            blocked_by=task_index.blockers(db, story),
            patch=story.latest.patch if story.latest else None,
            waiting_for=waiting + ["`agentbox resume`"] * bool(waiting and self.core.restore_pause),
            steps=describe.steps(story, name),
            names={key: name(key) for key in keys} | space,
        )

    def resolve_urn(self, urn: Urn) -> str | None:
        if urn.kind != "bead":
            return None
        with suppress(NotFound):
            task = queries.find_story(self.core.db.reader, urn.local).task
            return api.GetTask(task.id).to_http()[0] if task.signer == urn.scope else None
        return None


def awaited(db: Connection, directory: Directory, story: Story) -> list[str]:
    """What the task waits for, with the hitches that only this box knows of."""
    if story.status == "open" and (blockers := task_index.blockers(db, story)):
        return [f"the end of task {short(blocker)}" for blocker in blockers]
    name, task = partial(directory.name, db), story.task.id
    found = describe.awaited(story, name)
    found += [
        f"`agentbox task retry {short(task)}`, once this is put right: {handling.set_aside}"
        for handling in pending_steps.of_task(db, task)
        if handling.set_aside
    ]
    refusals = db.execute(
        "SELECT peer, refusal, min(d.seq) FROM work_records r JOIN work_deliveries d "
        "ON record = id WHERE task = ? AND refusal IS NOT NULL GROUP BY peer",
        (task,),
    )
    return found + [
        f"{name(p)}, which refused a record: {describe.quote(why)}" for p, why, _ in refusals
    ]
