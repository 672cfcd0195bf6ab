"""What takes the space in a box's home, and freeing it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

Worth = Literal["working", "stored", "evidence"]
"""Working state expires by itself. What users stored, and evidence, go only when asked."""
LEAST_AGE_SECONDS = 3600
"""Anything younger may be part of a request that is still under way."""


class KindOnDisk(Struct):
    name: str
    worth: Worth
    bytes: int
    holds: str
    how_to_free: str


class DiskUse(Struct):
    home: str
    bytes: int
    free_bytes: Annotated[int, Meta(description="What the home's file system has left.")]
    kinds: Annotated[list[KindOnDisk], Meta(description="Largest first.")]


class GetDiskUse(Operation[DiskUse]):
    """What takes the space in the home, and how to free each kind of it."""

    route = Route("GET", "/v1/disk", Right.OPERATE)


class PrunedKind(Struct):
    name: str
    worth: Worth
    items: Annotated[int, Meta(description="Rows, files and folders.")]
    bytes: Annotated[int, Meta(description="Of rows it is an estimate, without their indexes.")]
    error: Annotated[str | None, Meta(description="Why it stopped early.")] = None


class Pruned(Struct):
    dry_run: bool
    bytes: Annotated[int, Meta(description="What the file system got back, or about would.")]
    kinds: Annotated[list[PrunedKind], Meta(description="Those in which something went.")]


class Prune(Operation[Pruned]):
    """Remove the working state that has expired, and give the space back to the file system."""

    route = Route("POST", "/v1/disk/prune", Right.OPERATE)
    dry_run: Annotated[bool, Meta(description="Only say what would go.")] = False
    kinds: Annotated[
        tuple[str, ...],
        Meta(max_length=100, description="Also remove what is old of these, as `disk` names them."),
    ] = ()
    stored: Annotated[
        bool, Meta(description="Also remove old conversations, chat files and relay events.")
    ] = False
    evidence: Annotated[
        bool, Meta(description="Also remove ended tasks' files, and the activity log's start.")
    ] = False
    older_than: Annotated[
        Annotated[int, Meta(ge=0, le=100 * 366 * 86400)] | None,
        Meta(description="In seconds: the age from which those go."),
    ] = None
    confirm: Annotated[bool, Meta(description="Needed with an age: nothing comes back.")] = False
