"""The operations on tasks."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import msgspec
from apsw import Connection

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.work_board import EditTask
from agentbox.core.repeats import once
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound
from agentbox.identity.urn import Urn
from agentbox.mesh.outbound.peer_channels import PeerChannels
from agentbox.mesh.peers import Peers
from agentbox.storage.database import Transaction
from agentbox.work import rewards
from agentbox.work.actions import Actions
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.editing import Editor
from agentbox.work.guide import Guide
from agentbox.work.model import describe
from agentbox.work.model.records import named_in, short
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.stalls import Stalls, awaited_moves
from agentbox.work.store import inheritance, pending_steps, queries, task_index
from agentbox.work.store.pending_steps import PendingSteps
from agentbox.work.sync.catch_up import CatchUp
from agentbox.work.sync.send import Sender
from agentbox.work.trust import ranking


@dataclass
class TaskOperations(WorkPart):
    actions: Actions
    artifacts: Artifacts
    steps: PendingSteps
    sender: Sender
    catch_up: CatchUp
    editor: Editor
    stalls: Stalls
    guide: Guide
    channels: PeerChannels

    @api.PostTask.handler
    async def _post(self, caller: str, order: api.PostTask) -> api.TaskDetail:
        await self._require_usable(caller, order.artifacts)
        verifiers = (check.partition("@")[2] for check in order.checks)
        await self.sender.learn_services([*verifiers, (order.space or "").rpartition("/")[0]])

        def post(tx: Transaction) -> str:
            return self.actions.post(tx, caller, order, to_any_agent=True).id

        task = await self.core.db.write(lambda tx: once(tx, caller, order, partial(post, tx)))
        return self.detail(caller, task)

    @EditTask.handler
    async def _edit(self, caller: str, order: EditTask) -> api.TaskDetail:
        def edit(tx: Transaction) -> str:
            state = self.access.readable_task(tx, caller, order.id)
            return self.editor.edit(tx, state, order)

        await self._require_usable(caller, (order.snapshot,) if order.snapshot else ())
        await self.sender.learn_services(check.partition("@")[2] for check in order.checks or ())
        task = await self.core.db.write(edit)
        return self.detail(caller, task)

    @api.LinkTask.handler
    @api.PlaceBid.handler
    @api.AssignTask.handler
    @api.AddNote.handler
    @api.SubmitResult.handler
    @api.DecideTask.handler
    @api.RetryTask.handler
    async def _act(self, caller: str, order: Any) -> api.TaskDetail:
        def act(tx: Transaction) -> str:
            state = self.access.readable_task(tx, caller, order.id)
            if getattr(order, "attempt", None) not in (None, now := len(state.attempts)):
                raise Conflict(f"The task has moved on to attempt {now}. Look at it again.")
            return self._dispatch(tx, caller, state, order) or state.task.id

        await self._require_usable(caller, getattr(order, "artifacts", ()))
        try:
            task = await self.core.db.write(act)
        except (Conflict, Forbidden) as refusal:
            found = await self._get(caller, api.GetTask(order.id))
            instead = "".join(f"\n  {step.command}: {step.does}" for step in found.next)
            raise type(refusal)(f"{refusal}{instead and ' You can run:'}{instead}") from None
        return self.detail(caller, task)

    def _dispatch(
        self, tx: Transaction, caller: str, state: TaskState, order: object
    ) -> str | None:
        """Gives the id of the task that has taken this one's place, if any."""
        requester = state.task.signer
        is_operator = caller == self.core.operator
        match order:
            case api.LinkTask():
                self.actions.link(tx, caller, state, order.relation, order.other)
            case api.PlaceBid():
                offer = msgspec.structs.asdict(order)
                del offer["id"]
                self.actions.bid(tx, caller, state, wire.Bid(task=state.task.id, **offer))
            case api.AssignTask(worker=None):
                self.actions.assign(tx, caller, state, caller, taken_as=self.keys.name(caller))
            case api.AssignTask(worker=str(worker)):
                self.actions.assign(tx, caller, state, self.names.key(tx, worker))
            case api.AddNote():
                self.actions.note(tx, caller, state, order.text)
            case api.SubmitResult():
                self.actions.result(tx, caller, state, order)
            case api.DecideTask(ruling="rework") if is_operator and state.status == "exhausted":
                description = f"{state.body.description}\n\n{order.reason}".strip()
                return self.editor.post_again(tx, state, description=description)
            case api.DecideTask():
                is_for_an_agent = is_operator and self.keys.holds(requester)
                signer = requester if is_for_an_agent and caller not in state.deciders else caller
                self.actions.decide(tx, signer, state, order.ruling, order.reason)
            case api.RetryTask():
                return self._retry(tx, caller, state)
        return None

    def _retry(self, tx: Transaction, caller: str, state: TaskState) -> str | None:
        if state.status == "exhausted" or self.stalls.has_lost_a_service(tx, state):
            return self.editor.post_again(tx, state)
        doubtful = state.live.having("inconclusive") if state.live else []
        ours = [verification for verification in doubtful if self.keys.holds(verification.signer)]
        if not self.steps.retry(tx, state.task.id) and not ours:
            stall = self.stalls.why(tx, state) if state.status == "open" else None
            if stall and (workers := self.actions.workers.candidates(tx, state)):
                self.actions.assign(tx, caller, state, workers[0])
                return None
            if stall:
                raise Conflict(f"No worker can take that task now. {stall}")
            where = " Its verifier's operator can run the check again." if doubtful else ""
            raise Conflict(f"This box has given up on nothing in that task.{where}")
        for verification in ours:
            body = wire.Retraction(
                task=state.task.id, target=verification.id, reason="to run again"
            )
            self.log.write(tx, verification.signer, body)
        return None

    async def _require_usable(self, caller: str, artifacts: tuple[wire.Artifact, ...]) -> None:
        if fault := await self.artifacts.fault_in(caller, artifacts):
            raise Invalid(fault)

    def listed_space(self, db: Connection, caller: str, typed: str | None) -> str | None:
        """The operator's lists cover every space, unless one is named."""
        everywhere = typed is None and self.access.can_read_all(caller)
        return None if everywhere else self.names.space(db, caller, typed)

    @api.ListTasks.handler
    async def _list(self, caller: str, wanted: api.ListTasks) -> list[api.TaskSummary]:
        db = self.core.db.reader
        space = self.listed_space(db, caller, wanted.space)
        before = wanted.before and queries.find_id(db, wanted.before, "task")
        return task_index.latest(db, wanted.limit, space=space, status=wanted.status, before=before)

    @api.ListReady.handler
    async def _ready(self, caller: str, wanted: api.ListReady) -> list[api.TaskSummary]:
        db = self.core.db.reader
        if wanted.parent:
            parent = self.access.readable_task(db, caller, wanted.parent).task
            return task_index.ready(db, wanted.limit, space=parent.body.space, parent=parent.id)
        return task_index.ready(db, wanted.limit, space=self.listed_space(db, caller, wanted.space))

    @api.GetTask.handler
    async def _get(self, caller: str, wanted: api.GetTask) -> api.TaskDetail:
        with self.core.db.snapshot() as db:
            return self._detail(db, caller, self.access.readable_task(db, caller, wanted.id))

    @api.RankBids.handler
    async def _rank(self, caller: str, wanted: api.RankBids) -> api.Ranking:
        db = self.core.db.reader
        state = self.access.readable_task(db, caller, wanted.id)
        ranked = ranking.rank(db, state, list(state.bids.values()), wanted.matcher)
        return api.Ranking(wanted.matcher, ranked, self.names.of_all(db, state.bids))

    @api.GetRecord.handler
    async def _record(self, caller: str, wanted: api.GetRecord) -> dict[str, Any]:
        db = self.core.db.reader
        record = queries.find_record(db, wanted.id)
        if record.task:
            self.access.readable_task(db, caller, record.task)
        elif not (self.access.can_read_all(caller) or record.signer == caller):
            raise NotFound("That record is for the operator to read.")
        return msgspec.structs.asdict(record.event)

    def detail(self, caller: str, task: str) -> api.TaskDetail:
        """For a caller who is known to be allowed."""
        with self.core.db.snapshot() as db:
            return self._detail(db, caller, queries.find_state(db, task))

    def _detail(self, db: Connection, caller: str, state: TaskState) -> api.TaskDetail:
        task = state.task
        name = cache(partial(self.names.of, db))
        keys = [task.signer, *named_in(state.policy), *(one.worker for one in state.attempts)]
        waiting = awaited(db, name, state, self.peers) + self._unreachable(db, state)
        if waiting and self.core.restore_pause:
            waiting.append("`agentbox resume`")
        elif waiting:
            behind = self.catch_up.awaited_peers(state)
            waiting += [
                f"the records that {peer.alias} has had since the backup" for peer in behind
            ]
        space = {task.body.space: self.names.space_name(task.body.space)}
        return api.TaskDetail(
            **msgspec.structs.asdict(task_index.summary(db, task.id)),
            task=state.body,
            blocked_by=task_index.blockers(db, state),
            patch=state.latest.patch if state.latest else None,
            inherited=state.inherited,
            waiting_for=waiting,
            stalled=self.stalls.why(db, state),
            next=self.guide.steps(db, state) if self.access.can_read_all(caller) else [],
            steps=describe.steps(state, name),
            names={key: name(key) for key in keys} | space,
        )

    def _unreachable(self, db: Connection, state: TaskState) -> list[str]:
        boxes = filter(None, (self.names.box_of(db, move.key) for move in awaited_moves(state)))
        down = dict.fromkeys(peer.alias for peer in boxes if self.channels.is_down(peer))
        return [f"the link to {alias}, which is down (see `agentbox peer list`)" for alias in down]

    def resolve_urn(self, urn: Urn) -> str | None:
        if urn.kind != "bead":
            return None
        with suppress(NotFound):
            task = queries.find_state(self.core.db.reader, urn.local).task
            return api.GetTask(task.id).to_http()[0] if task.signer == urn.scope else None
        return None


def awaited(db: Connection, name: describe.Namer, state: TaskState, peers: Peers) -> list[str]:
    """What the task waits for, with the failures that only this box knows of."""
    if state.status == "open" and (blockers := task_index.blockers(db, state)):
        return [f"the end of task {short(blocker)}" for blocker in blockers]
    if rewards.is_denied(db, state):
        return []
    if code := rewards.awaited_approval(db, state):
        return [f"the approval of its reward ({code})"]
    task = state.task.id
    is_merging = state.status == "open" and inheritance.is_due(db, state)
    found = ["the merge of its blockers' results"] if is_merging else describe.awaited(state, name)
    if state.task.body.held and state.status == "open" and not found:
        found.append(f"`agentbox task assign {short(task)} WHO`")
    found += [
        f"`agentbox task retry {short(task)}`, once this is put right: {step.set_aside}"
        for step in pending_steps.of_task(db, task)
        if step.set_aside
    ]
    found += [
        f"another try, since the last failed: {why}"
        for step in pending_steps.of_task(db, task)
        if (why := pending_steps.passing_failure(db, step))
    ]
    return found + [
        f"{name(peer)}, which refused a record: {describe.quote(why)}"
        for peer, why in queries.refusals(db, task).items()
        if peers.of(peer)
    ]
