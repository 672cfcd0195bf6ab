"""Uploading a snapshot in pieces, of which the box asks only for those that it lacks."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.api.work_limits import MAX_PIECES
from agentbox.api.work_records import Artifact, Hex
from agentbox.identity.rights import Right

PIECES = "/v1/work/pieces"
"""POST pieces here, as a MessagePack array of binaries."""
BATCH_BYTES = 8 << 20
BATCH_PIECES = 256
"""A request or an answer ends once it has so many bytes, or so many pieces."""


class StoredSnapshot(Struct, omit_defaults=True):
    artifact: Artifact | None = None
    missing: Annotated[list[str], Meta(description="Upload these pieces, and call again.")] = []


class StoreSnapshot(Operation[StoredSnapshot]):
    """Join the pieces that you have uploaded into a snapshot, or learn which are missing."""

    route = Route("POST", "/v1/work/snapshots", Right.ACT)
    sha256: Annotated[Hex, Meta(description="Of the whole tar.gz.")]
    pieces: Annotated[
        list[Hex], Meta(max_length=MAX_PIECES, description="The SHA-256 of each, in order.")
    ]
