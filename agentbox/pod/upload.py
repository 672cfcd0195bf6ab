"""Taking in a request's body: into memory if it is small, and into a blob if not."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from hashlib import sha256
from typing import Self

from msgspec import Struct

from agentbox.errors import TooLarge
from agentbox.pod.paths import Location
from agentbox.pod.store import Content, Store

INLINE_BYTES = 64 * 1024


class Upload(Struct, frozen=True):
    """A body that is read only once its sender is known to have access."""

    content_type: str
    chunks: AsyncIterator[bytes]
    length: int | None = None
    verify: Callable[[str], None] | None = None
    """Is given the body's SHA-256, and raises if the sender signed another."""
    former_bases: tuple[str, ...] = ()
    """URLs that meant the box from which the body was exported."""
    on_written: Callable[[int], None] = lambda _: None
    """Hears how many more of its bytes have gone from memory to disk."""

    @classmethod
    def of(cls, body: bytes, content_type: str) -> Self:
        async def chunks() -> AsyncIterator[bytes]:
            yield body

        return cls(content_type, chunks(), len(body))

    async def read(self, limit: int, what: str) -> bytes:
        if (self.length or 0) > limit or len(body := await self.head(limit)) > limit:
            raise TooLarge(f"{what} may have {limit} bytes. Send a smaller one.")
        if self.verify:
            self.verify(sha256(body).hexdigest())
        return body

    async def head(self, limit: int) -> bytes:
        """The whole body, or else a first part that is longer than the limit."""
        parts = []
        size = 0
        async for chunk in self.chunks:
            parts.append(chunk)
            size += len(chunk)
            if size > limit:
                break
        return b"".join(parts)


class UploadReceiver:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_flight: Counter[str] = Counter()

    async def receive(self, upload: Upload, where: Location, held: AsyncExitStack) -> Content:
        """A blob is held for as long as `held` is open."""
        head = await upload.head(INLINE_BYTES)
        if len(head) <= INLINE_BYTES:
            if upload.verify:
                upload.verify(sha256(head).hexdigest())
            return Content(upload.content_type, len(head), head)
        chunks = self._within_quota(head, upload, where, held)
        blob = await held.enter_async_context(self._store.blobs.receive(chunks))
        if upload.verify:
            upload.verify(blob.sha256)
        return Content(upload.content_type, blob.size, blob=blob.sha256)

    async def _within_quota(
        self, head: bytes, upload: Upload, where: Location, held: AsyncExitStack
    ) -> AsyncIterator[bytes]:
        """Uploads under way count too, or together they could fill the disk before one commits."""
        pod = where.pod
        reserved = 0
        received = len(head)
        replaced = old.size if (old := self._store.get(where)) else 0

        def reserve(total: int) -> None:
            nonlocal reserved
            if (more := total - reserved) > 0:
                if self._in_flight[pod] + more - replaced > max(self._store.room(pod), 0):
                    raise self._store.full()
                self._in_flight[pod] += more
                reserved = total

        held.callback(lambda: self._in_flight.subtract({pod: reserved}))
        reserve(upload.length or received)
        yield head
        async for chunk in upload.chunks:
            received += len(chunk)
            reserve(received)
            yield chunk
            upload.on_written(len(chunk))
