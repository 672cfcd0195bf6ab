"""Tasks in the shape of the ecosystem's `beads` slot."""

from typing import Literal

from msgspec import Struct


class Bead(Struct, kw_only=True):
    id: str
    title: str
    type: Literal["epic", "child"]
    parent_id: str | None
    status: Literal["open", "claimed", "closed"]
    priority: int
    actor: str | None
    tags: dict[str, str]
    created_at: str
    updated_at: str


class Dependency(Struct):
    child_id: str
    blocker_id: str
    type: str
