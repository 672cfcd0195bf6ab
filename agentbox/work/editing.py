"""Changing a task, whose signed record never changes.

A note by the requester changes its words and priority. Bids, assignments and checks were given
under its other terms, so a change to those posts a new task, and cancels this one in its favour.
"""

from dataclasses import dataclass
from typing import Any

from apsw import Connection
from msgspec.structs import asdict, replace

from agentbox.api import work_records as wire
from agentbox.api.work import PostTask
from agentbox.api.work_board import EditTask
from agentbox.errors import Conflict, Forbidden, Invalid
from agentbox.nostr.event import decode
from agentbox.storage.database import Transaction
from agentbox.work.actions import Actions
from agentbox.work.model.records import read, short
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import queries
from agentbox.work.workers import Workers

_IN_PLACE = ("title", "description", "priority")
_MOVED: tuple[wire.Relation, ...] = ("blocks", "parent")


@dataclass
class Editor(WorkPart):
    actions: Actions
    workers: Workers

    def edit(self, tx: Transaction, state: TaskState, order: EditTask) -> str:
        """Gives the id of the task as it then is."""
        self._require_editable(state)
        changes = {name: value for name, value in asdict(order).items() if value is not None}
        del changes["id"], changes["restart"]
        if not changes:
            raise Invalid("Say what to change, such as the title or the priority.")
        if "title" in changes and not changes["title"].split():
            raise Invalid("A task needs a title.")
        why = "New terms make a new task"
        if changes.keys() <= set(_IN_PLACE):
            is_reworded = changes.keys() != {"priority"}
            peer = is_reworded and self._blind_peer(tx, state)
            if not peer and not (order.restart and state.live):
                self._amend(tx, state, changes)
                return state.task.id
            why = f"{peer} may run a release that reads no edits, so this makes a new task"
        if state.live and not order.restart:
            worker = self.names.of(tx, state.live.worker)
            raise Conflict(f"{why}, and gives up {worker}'s attempt. To do that, add --restart.")
        return self.post_again(tx, state, **changes)

    def post_again(self, tx: Transaction, state: TaskState, **changes: Any) -> str:
        """The same requester signs, since a task is trusted as far as its signer is."""
        self._require_editable(state)
        requester = state.task.signer
        if requester != self.core.operator and self.core.agent_name(requester) is None:
            raise Conflict("Its requester has been removed. Post it yourself, and cancel this one.")
        order = _changed(self._as_posted(tx, state), changes)
        new = self.actions.post(tx, requester, order, to_any_agent=True)
        self._move_links(tx, state.task.id, new.id)
        reason = f"It was posted again as {short(new.id)}."
        self.actions.decide(tx, requester, state, "cancel", reason, replaced_by=new.id)
        return new.id

    def _require_editable(self, state: TaskState) -> None:
        if not self.keys.holds(state.task.signer):
            raise Forbidden("Only the box that posted a task can change it or post it again.")
        if state.final:
            raise Conflict(f"The task is already {state.status}.")

    def _amend(self, tx: Transaction, state: TaskState, changes: dict[str, Any]) -> None:
        if "title" in changes:
            changes["title"] = " ".join(changes["title"].split())
        new = {name: value for name, value in changes.items() if value != getattr(state.body, name)}
        if new:
            text = f"Changed the {' and the '.join(new)}."
            body = wire.Note(task=state.task.id, text=text, edit=wire.Edit(**new))
            self.log.write(tx, state.task.signer, body, [note.id for note in state.edits[-1:]])

    def _blind_peer(self, db: Connection, state: TaskState) -> str | None:
        """The alias of one whose worker could be briefed with the old words."""
        workers = [*state.policy.workers, *(attempt.worker for attempt in state.attempts)]
        peers = filter(None, (self.names.box_of(db, key) for key in workers))
        return next((peer.alias for peer in peers if not reads_edits(db, peer.operator)), None)

    def _as_posted(self, db: Connection, state: TaskState) -> PostTask:
        """The order that would post the same task, less what has been removed since."""
        task = state.body
        policy = task.policy
        named = () if task.for_space else policy.workers
        workers = self.workers.without_the_removed(db, named)
        is_held = task.held or bool(named and not workers)
        checks = (
            check.name
            if self.workers.absence(db, check.verifier) == "removed"
            else f"{check.name}@{check.verifier}"
            for check in policy.checks
        )
        return PostTask(
            title=task.title,
            description=task.description,
            space=task.space,
            domain=task.domain,
            capabilities=task.capabilities,
            risk=task.risk,
            priority=task.priority,
            artifacts=task.artifacts,
            checks=tuple(checks),
            protected=task.protected if policy.checks or task.protected else None,
            reward_sats=task.reward_sats,
            workers=workers,
            offer=False if is_held else task.for_space or None,
            human_approval=False if policy.pays_unseen else policy.human_approval or None,
            attempts=policy.attempts,
            silence_seconds=policy.silence_seconds,
            parent=state.parent,
            blocked_by=tuple(state.linked("blocks")),
            tags=task.tags,
        )

    def _move_links(self, tx: Transaction, old: str, new: str) -> None:
        """Before the old task ends, or those that it blocks would start."""
        linking = "SELECT task FROM work_links WHERE other = ? AND relation = ?"
        for relation in _MOVED:
            for task in queries.column(tx, linking, old, relation):
                state = queries.find_state(tx, task)
                signer = next(filter(self.keys.holds, sorted(state.deciders)), None)
                if signer and not state.final:
                    self.actions.require_no_cycle(tx, task, relation, new)
                    earlier = [link.id for link in state.all(wire.Link)[-1:]]
                    body = wire.Link(task=task, relation=relation, other=new)
                    self.log.write(tx, signer, body, earlier)


def _changed(order: PostTask, changes: dict[str, Any]) -> PostTask:
    if snapshot := changes.pop("snapshot", None):
        others = (artifact for artifact in order.artifacts if artifact.role != "snapshot")
        changes["artifacts"] = (*others, replace(snapshot, role="snapshot"))
    if "workers" in changes:
        changes.setdefault("offer", None)
    elif "offer" in changes:
        changes["workers"] = ()
    if changes.get("checks") == ():
        changes.setdefault("protected", ())
    return replace(order, **changes)


def reads_edits(db: Connection, operator: str) -> bool:
    """Whether a peer's latest receipt says so. The first release takes an edit for a plain note."""
    latest = "SELECT receipt FROM work_deliveries WHERE peer = ? AND receipt NOT NULL"
    receipt = db.execute(f"{latest} ORDER BY seq DESC LIMIT 1", (operator,)).get
    return bool(receipt and read(decode(receipt)).body.reads_edits)
