from collections.abc import AsyncIterator, Callable
from io import BufferedIOBase
from typing import Protocol

from msgspec import Struct

JSON_LD = "application/ld+json"


class Document(Struct, frozen=True):
    body: bytes
    content_type: str
    etag: str


class OpenDocument(Struct, frozen=True):
    file: BufferedIOBase
    """Whoever is given it closes it. Reads block, so use `storage.blobs.chunks_of`."""
    size: int
    content_type: str
    etag: str


class Pods(Protocol):
    """Solid pods. `caller` and `owner` are hex keys, and a path starts with `/` at the pod's root.

    Each call is checked as the caller's own HTTP request would be, and raises the same errors.
    """

    async def create(self, owner: str) -> None:
        """Make a key's pod, unless it has one."""

    async def read(self, caller: str, owner: str, path: str) -> Document: ...

    async def write(
        self,
        caller: str,
        owner: str,
        path: str,
        body: bytes,
        content_type: str = JSON_LD,
        *,
        if_match: str | None = None,
        create_only: bool = False,
    ) -> str:
        """Give the new ETag once the write is synced, or raise `PreconditionFailed`."""

    async def append(self, caller: str, owner: str, path: str, added: bytes) -> None:
        """Add lines to a text file, which is made if it is missing."""

    async def open(self, caller: str, owner: str, path: str) -> OpenDocument:
        """As `read`, for a document of any size."""

    async def write_stream(
        self, caller: str, owner: str, path: str, chunks: AsyncIterator[bytes], content_type: str
    ) -> None:
        """As `write`, for a document of any size. The privacy filter does not see it."""

    async def delete(self, caller: str, owner: str, path: str) -> None: ...

    async def members(self, caller: str, owner: str, container: str) -> list[str]:
        """The paths in a container."""

    async def readable(self, caller: str, owner: str, container: str) -> dict[str, bool]:
        """Which documents below a container the caller may read now, found without a walk.

        A document's own entry holds, or else its nearest container's. `container` has one.
        """

    def watch(
        self, container: str, listener: Callable[[str, str], object], *, deletions: bool = False
    ) -> None:
        """The listener gets the owner and path of what is written there, in any of the pods."""
