"""Beads: a view of the same records. Each method takes the caller's hex key first."""

from dataclasses import dataclass, replace

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work import PostTask
from agentbox.api.work_beads import Bead, Dependency
from agentbox.errors import Conflict, NotFound
from agentbox.identity.urn import ADDRESS_PREFIX, Urn
from agentbox.storage.database import Transaction
from agentbox.times import utc
from agentbox.work.actions import Actions
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import queries, task_index


@dataclass
class Beads(WorkPart):
    actions: Actions
    _space: str | None = None

    def within(self, space: str) -> "Beads":
        """The beads of one space, and no others."""
        return replace(self, _space=space)

    async def create_epic(
        self,
        caller: str,
        title: str,
        *,
        priority: int = 1,
        actor: str | None = None,
        tags: dict[str, str] | None = None,
    ) -> Bead:
        """With an actor, it is claimed at once."""
        order = PostTask(title, space=self._space, priority=priority, tags=tags or {})
        return await self._create(caller, order, actor)

    async def create_child(
        self,
        caller: str,
        parent_id: str,
        title: str,
        *,
        priority: int = 1,
        actor: str | None = None,
        tags: dict[str, str] | None = None,
    ) -> Bead:
        parent = self._state(self.core.db.reader, caller, parent_id).task
        order = PostTask(
            title, space=parent.body.space, priority=priority, tags=tags or {}, parent=parent.id
        )
        return await self._create(caller, order, actor)

    async def claim(self, caller: str, bead_id: str, actor: str) -> Bead:
        """Only the holder may claim again."""

        def claim(tx: Transaction) -> Bead:
            state = self._state(tx, caller, bead_id)
            if state.live is None:
                self.actions.assign(tx, caller, state, caller, taken_as=actor)
            elif state.live.worker != caller or self._actor(tx, state) != actor:
                raise Conflict(f"That bead is already claimed by {self._actor(tx, state)!r}.")
            return self._bead(tx, state.task.id)

        return await self.core.db.write(claim)

    async def close(self, caller: str, bead_id: str, outcome: str = "done") -> Bead:
        def close(tx: Transaction) -> Bead:
            state = self._state(tx, caller, bead_id)
            if not (state.final and state.final.body.reason == outcome):
                self.actions.decide(tx, caller, state, "close", outcome)
            return self._bead(tx, state.task.id)

        return await self.core.db.write(close)

    async def show(self, caller: str, bead_id: str) -> Bead:
        with self.core.db.snapshot() as db:
            return self._bead(db, self._state(db, caller, bead_id).task.id)

    async def add_dependency(
        self, caller: str, child_id: str, blocker_id: str, relation: wire.Relation = "blocks"
    ) -> Dependency:
        def link(tx: Transaction) -> Dependency:
            child, blocker = (self._state(tx, caller, i) for i in (child_id, blocker_id))
            self.actions.link(tx, caller, child, relation, blocker.task.id)
            return Dependency(_urn(child.task), _urn(blocker.task), relation)

        return await self.core.db.write(link)

    async def get_ready(
        self, caller: str, parent_id: str | None = None, limit: int = 1000
    ) -> list[Bead]:
        with self.core.db.snapshot() as db:
            parent = self._state(db, caller, parent_id).task if parent_id else None
            space = parent.body.space if parent else self.names.space(db, caller, self._space)
            found = task_index.ready(db, limit, space=space, parent=parent.id if parent else None)
            return [self._bead(db, task.id) for task in found]

    async def _create(self, caller: str, order: PostTask, actor: str | None) -> Bead:
        def create(tx: Transaction) -> Bead:
            task = self.actions.post(tx, caller, order)
            if actor is not None:
                state = queries.find_state(tx, task.id)
                self.actions.assign(tx, caller, state, caller, taken_as=actor)
            return self._bead(tx, task.id)

        return await self.core.db.write(create)

    def _state(self, db: Connection, caller: str, bead_id: str) -> TaskState:
        state = self.access.readable_task(db, caller, bead_id)
        if self._space and state.task.body.space != self.names.space(db, caller, self._space):
            raise NotFound(f"There is no bead {bead_id!r:.140}.")
        return state

    def _actor(self, db: Connection, state: TaskState) -> str | None:
        if (attempt := state.latest) is None or attempt.ending:
            return None
        return attempt.assignment.body.taken_as or self.names.of(db, attempt.worker)

    def _bead(self, db: Connection, task_id: str) -> Bead:
        state = queries.find_state(db, task_id)
        task = state.task
        final = state.final
        parent = queries.record(db, state.parent) if state.parent else None
        return Bead(
            id=_urn(task),
            title=state.body.title,
            type="child" if parent else "epic",
            parent_id=_urn(parent) if parent else None,
            status="closed" if final else "claimed" if state.live else "open",
            priority=state.body.priority,
            actor=self._actor(db, state),
            tags=task.body.tags | ({"outcome": final.body.reason or state.status} if final else {}),
            created_at=utc(task.at),
            updated_at=utc(state.updated_at),
        )


def _urn(task: Record[wire.Task]) -> str:
    return str(Urn("bead", task.signer, ADDRESS_PREFIX + short(task.id)))
