"""The files that the box serves by Blossom."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right


class SharedFileInfo(Struct):
    id: int
    holder: Annotated[str, Meta(description="The key that uploaded it, or that it was sent to.")]
    sha256: str
    size: int
    media_type: str
    sent: Annotated[bool, Meta(description="Whether the box sent it in a chat.")]
    stored_at: int
    expires_at: int


class ListSharedFiles(Operation[list[SharedFileInfo]]):
    """The files that members uploaded and that agents sent, oldest first."""

    route = Route("GET", "/v1/blossom/files", Right.OPERATE)
    after: Annotated[int, Meta(ge=0, le=2**62, description="Start after this id.")] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class RemoveSharedFile(Operation[SharedFileInfo]):
    """Delete a shared file, which ends its link. A copy in the pod stays."""

    route = Route("DELETE", "/v1/blossom/files/{id}", Right.OPERATE)
    id: Annotated[int, Meta(ge=1, le=2**62, description="From `agentbox blossom list`.")]
