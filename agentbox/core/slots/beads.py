from typing import Protocol

from agentbox.api.beads import Label, PageSize, Tags
from agentbox.api.work_beads import Bead, Dependency
from agentbox.api.work_records import Priority, Relation


class Beads(Protocol):
    """Work items with parents and blockers. `caller` is a hex key, and an id is a `bead` URN."""

    async def create_epic(
        self,
        caller: str,
        title: str,
        *,
        priority: Priority = 1,
        actor: Label | None = None,
        tags: Tags | None = None,
    ) -> Bead:
        """With an actor, it is claimed at once."""

    async def create_child(
        self,
        caller: str,
        parent_id: str,
        title: str,
        *,
        priority: Priority = 1,
        actor: Label | None = None,
        tags: Tags | None = None,
    ) -> Bead: ...

    async def claim(self, caller: str, bead_id: str, actor: Label) -> Bead:
        """Only the holder may claim again; anyone else gets `Conflict`."""

    async def close(self, caller: str, bead_id: str, outcome: Label = "done") -> Bead: ...

    async def show(self, caller: str, bead_id: str) -> Bead: ...

    async def add_dependency(
        self, caller: str, child_id: str, blocker_id: str, relation: Relation = "blocks"
    ) -> Dependency:
        """A repeat changes nothing, and a cycle is a `Conflict`."""

    async def get_ready(
        self, caller: str, parent_id: str | None = None, limit: PageSize = 100
    ) -> list[Bead]:
        """The open beads with no actor and no unclosed blocker."""
