"""Large bodies as files named by their SHA-256.

A blob is received first, then kept by the transaction that refers to it, and released by the
one that drops the reference. Its file goes when nothing refers to it and nobody is receiving it.
"""

import asyncio
import hashlib
import json
import logging
import os
import secrets
import shutil
import sys
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from msgspec import Struct

from agentbox.home import Home, sync
from agentbox.storage.blob_file import BlobFile
from agentbox.storage.database import Database, Transaction
from agentbox.storage.disk import naming_a_full_disk

CHUNK_BYTES = 1024 * 1024

log = logging.getLogger(__name__)


class Blob(Struct, frozen=True):
    sha256: str
    size: int


class Blobs:
    """A box has one of these, because it knows which files are about to be kept."""

    def __init__(self, db: Database, folder: Path) -> None:
        self._db = db
        self._folder = folder
        self._arriving: Counter[str] = Counter()

    @asynccontextmanager
    async def receive(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[Blob]:
        """Put a body on disk, synced. It lasts if a write queued inside the block keeps it."""
        draft = self._scratch()
        try:
            with naming_a_full_disk():
                self._folder.mkdir(0o700, exist_ok=True)
                blob = await _save(chunks, draft)
        except BaseException:
            self._discard(draft)
            raise
        self._arriving[blob.sha256] += 1
        try:
            await asyncio.to_thread(self._place, draft, blob)
            yield blob
        finally:
            # Queued behind the caller's write, which runs even if the caller was cancelled.
            arrival = self._db.write(lambda _: None)
            arrival.add_done_callback(lambda _: self._arrived(blob.sha256))

    def keep(self, tx: Transaction, sha256: str) -> None:
        tx.execute(
            "INSERT INTO blobs (sha256, users) VALUES (?, 1) "
            "ON CONFLICT DO UPDATE SET users = users + 1",
            (sha256,),
        )

    def release(self, tx: Transaction, sha256: str) -> None:
        tx.execute("UPDATE blobs SET users = users - 1 WHERE sha256 = ?", (sha256,))
        tx.execute("DELETE FROM blobs WHERE sha256 = ? AND users = 0", (sha256,))
        tx.after_commit(lambda: self._collect(sha256))

    def open(self, sha256: str, label: str = "A stored file") -> BlobFile:
        """Call this with no `await` after reading the reference; the file then stays readable.

        `label` is what the user knows the blob as, for the error if it is damaged.
        """
        return BlobFile(self._folder / sha256, label)

    def sweep(self) -> None:
        """Clear up after a crash. Call it before any blob is received.

        A blob that the database does not know is only set aside, since the database may be what
        is wrong. It comes back once a database does know it.
        """
        aside = Home(self._folder.parent).unclaimed
        for path in aside.glob("*"):
            if self._is_kept(path.name) and not (self._folder / path.name).exists():
                self._folder.mkdir(0o700, exist_ok=True)
                shutil.move(path, self._folder)
        for name in self._unknown_names():
            path = self._folder / name
            if name.startswith("."):
                self._discard(path)
            else:
                log.warning(
                    "the database does not know blobs/%s; it is now in %s", path.name, aside
                )
                aside.mkdir(0o700, exist_ok=True)
                shutil.move(path, aside / path.name)

    def _unknown_names(self) -> list[str]:
        """In one query, since a start waits for it."""
        names = os.listdir(self._folder) if self._folder.exists() else []  # noqa: PTH208
        query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT sha256 FROM blobs)"
        return [str(name) for (name,) in self._db.reader.execute(query, (json.dumps(names),))]

    def _is_kept(self, name: str) -> bool:
        return bool(self._db.reader.execute("SELECT 1 FROM blobs WHERE sha256 = ?", (name,)).get)

    def _place(self, draft: Path, blob: Blob) -> None:
        draft.replace(self._folder / blob.sha256)
        sync(self._folder)
        sync(self._folder.parent)

    def _arrived(self, sha256: str) -> None:
        self._arriving -= Counter([sha256])
        self._collect(sha256)

    def _collect(self, name: str) -> None:
        if not self._is_kept(name) and name not in self._arriving:
            with suppress(FileNotFoundError):
                self._discard((self._folder / name).rename(self._scratch()))

    def _discard(self, scratch: Path) -> None:
        """On a thread, because freeing a gigabyte takes long enough to stall the box."""
        asyncio.get_running_loop().run_in_executor(None, scratch.unlink, True)

    def _scratch(self) -> Path:
        return self._folder / f".{secrets.token_hex(8)}"


async def chunks_of(file: BufferedIOBase, size: int) -> AsyncIterator[bytes]:
    """The next `size` bytes of a file, read off the event loop."""
    while size and (chunk := await asyncio.to_thread(file.read, min(size, CHUNK_BYTES))):
        size -= len(chunk)
        yield chunk


async def _save(chunks: AsyncIterable[bytes], path: Path) -> Blob:
    digest = hashlib.sha256()
    size = 0
    pending: list[bytes] = []  # Joining them would cost the event loop more than receiving did.
    path.touch(0o600)
    with path.open("wb") as file:

        def append(parts: list[bytes]) -> None:
            start = file.tell()
            for part in parts:
                digest.update(part)
                file.write(part)
            file.flush()
            _start_writing_out(file, start)

        async for chunk in chunks:
            pending.append(chunk)
            size += len(chunk)
            if size >= CHUNK_BYTES:
                await asyncio.to_thread(append, pending)
                pending = []
                size = 0
        await asyncio.to_thread(append, pending)
        await asyncio.to_thread(os.fsync, file.fileno())
        return Blob(digest.hexdigest(), file.tell())


def _start_writing_out(file: BufferedIOBase, start: int) -> None:
    """Or all of a large body would go to the disk at its sync, ahead of every commit's.

    Told that pages are not needed, Linux starts to write them. Until then they stay cached.
    """
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
