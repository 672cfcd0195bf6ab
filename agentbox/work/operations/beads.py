"""Beads: a view of the same records. Each method takes the caller's hex key first."""

from copy import copy

from apsw import Connection

from agentbox.api import work_records as said
from agentbox.api.work import PostTask
from agentbox.api.work_beads import Bead, Dependency
from agentbox.core.core import Core
from agentbox.errors import Conflict, NotFound
from agentbox.identity.urn import ADDRESS_PREFIX, Urn
from agentbox.storage.database import Transaction
from agentbox.times import utc
from agentbox.work.actions import Acts
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import Story
from agentbox.work.names import Directory
from agentbox.work.store import queries, task_index


class Beads:
    def __init__(self, core: Core, directory: Directory, acts: Acts) -> None:
        self._db, self._directory, self._acts = core.db, directory, acts
        self._space: str | None = None

    def within(self, space: str) -> "Beads":
        """The beads of one space, and no others."""
        (confined := copy(self))._space = space
        return confined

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
        return await self._create(
            caller, PostTask(title, space=self._space, priority=priority, tags=tags or {}), actor
        )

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
        parent = self._story(self._db.reader, caller, parent_id).task
        order = PostTask(
            title, space=parent.body.space, priority=priority, tags=tags or {}, parent=parent.id
        )
        return await self._create(caller, order, actor)

    async def claim(self, caller: str, bead_id: str, actor: str) -> Bead:
        """Only the holder may claim again."""

        def claim(tx: Transaction) -> Bead:
            story = self._story(tx, caller, bead_id)
            if story.live is None:
                self._acts.assign(tx, caller, story, caller, taken_as=actor)
            elif (story.live.worker, holder := self._actor(tx, story)) != (caller, actor):
                raise Conflict(f"That bead is already claimed by {holder!r}.")
            return self._bead(tx, story.task.id)

        return await self._db.write(claim)

    async def close(self, caller: str, bead_id: str, outcome: str = "done") -> Bead:
        def close(tx: Transaction) -> Bead:
            story = self._story(tx, caller, bead_id)
            if not (story.final and story.final.body.reason == outcome):
                self._acts.decide(tx, caller, story, "close", outcome)
            return self._bead(tx, story.task.id)

        return await self._db.write(close)

    async def show(self, caller: str, bead_id: str) -> Bead:
        db = self._db.reader
        return self._bead(db, self._story(db, caller, bead_id).task.id)

    async def add_dependency(
        self, caller: str, child_id: str, blocker_id: str, relation: said.Relation = "blocks"
    ) -> Dependency:
        def link(tx: Transaction) -> Dependency:
            child, blocker = (self._story(tx, caller, i) for i in (child_id, blocker_id))
            self._acts.link(tx, caller, child, relation, blocker.task.id)
            return Dependency(_urn(child.task), _urn(blocker.task), relation)

        return await self._db.write(link)

    async def get_ready(
        self, caller: str, parent_id: str | None = None, limit: int = 1000
    ) -> list[Bead]:
        db, directory = self._db.reader, self._directory
        parent = self._story(db, caller, parent_id).task if parent_id else None
        space = parent.body.space if parent else directory.space(db, caller, self._space)
        found = task_index.ready(db, limit, space=space, parent=parent.id if parent else None)
        return [self._bead(db, task.id) for task in found]

    async def _create(self, caller: str, order: PostTask, actor: str | None) -> Bead:
        def create(tx: Transaction) -> Bead:
            task = self._acts.post(tx, caller, order)
            if actor is not None:
                self._acts.assign(
                    tx, caller, queries.find_story(tx, task.id), caller, taken_as=actor
                )
            return self._bead(tx, task.id)

        return await self._db.write(create)

    def _story(self, db: Connection, caller: str, bead_id: str) -> Story:
        story = self._directory.story(db, caller, bead_id)
        if self._space and story.task.body.space != self._directory.space(db, caller, self._space):
            raise NotFound(f"There is no bead {bead_id!r:.140}.")
        return story

    def _actor(self, db: Connection, story: Story) -> str | None:
        if (attempt := story.latest) is None or attempt.ending:
            return None
        return attempt.assignment.body.taken_as or self._directory.name(db, attempt.worker)

    def _bead(self, db: Connection, task_id: str) -> Bead:
        story = queries.find_story(db, task_id)
        task, final = story.task, story.final
        parent = next((queries.record(db, other) for other in story.linked("parent")), None)
        return Bead(
            id=_urn(task),
            title=task.body.title,
            type="child" if parent else "epic",
            parent_id=_urn(parent) if parent else None,
            status="closed" if final else "claimed" if story.live else "open",
            priority=task.body.priority,
            actor=self._actor(db, story),
            tags=task.body.tags | ({"outcome": final.body.reason or story.status} if final else {}),
            created_at=utc(task.at),
            updated_at=utc(story.updated_at),
        )


def _urn(task: Record[said.Task]) -> str:
    return str(Urn("bead", task.signer, ADDRESS_PREFIX + short(task.id)))
