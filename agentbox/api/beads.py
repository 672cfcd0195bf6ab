"""The `beads` slot: work items with parents and blockers."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.api.work_beads import Bead, Dependency
from agentbox.api.work_records import Priority, Relation
from agentbox.identity.rights import Right

Label = Annotated[str, Meta(min_length=1, max_length=200)]
Tags = Annotated[dict[str, str], Meta(max_length=64)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]


class CreateEpic(Operation[Bead]):
    """Make a bead with no parent. With an actor, it is claimed at once."""

    route = Route("POST", "/v1/beads/epics", Right.ACT, status=201)
    title: str
    priority: Priority = 1
    actor: Label | None = None
    tags: Tags | None = None


class CreateChild(Operation[Bead]):
    """Make a bead below another."""

    route = Route("POST", "/v1/beads/{id}/children", Right.ACT, status=201)
    id: str
    title: str
    priority: Priority = 1
    actor: Label | None = None
    tags: Tags | None = None


class AddDependency(Operation[Dependency]):
    """Let a bead wait for another. A repeat changes nothing, and a cycle gives 409."""

    route = Route("POST", "/v1/beads/{id}/deps", Right.ACT, status=201)
    id: str
    blocker_id: str
    type: Relation = "blocks"


class ClaimBead(Operation[Bead]):
    """Take a bead. One that another actor holds gives 409."""

    route = Route("POST", "/v1/beads/{id}/claim", Right.ACT)
    id: str
    actor: Label


class CloseBead(Operation[Bead]):
    """Close a bead, with the outcome in `tags.outcome`."""

    route = Route("POST", "/v1/beads/{id}/close", Right.ACT)
    id: str
    outcome: Label = "done"


class GetBead(Operation[Bead]):
    """One bead."""

    route = Route("GET", "/v1/beads/{id}", Right.ACT)
    id: str


class ReadyBeads(Struct):
    beads: list[Bead]
    count: int


class ListReadyBeads(Operation[ReadyBeads]):
    """The open beads with no actor and no unclosed blocker, most urgent first."""

    route = Route("GET", "/v1/beads", Right.ACT)
    parent_id: str | None = None
    limit: PageSize = 100
