"""A node's folder. It keeps pieces of snapshots and runs without a patch, and checks work in it.

Each check is a process of its own, so they share it by file locks, which end with the process.
"""

import asyncio
import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from agentbox.sandbox.supervisor.scratch import remove

MAX_NODE_CACHE_BYTES = 10 << 30
UNUSED_SECONDS = 7 * 86400
_TRIM_SECONDS = 600


@dataclass(frozen=True)
class Cache:
    folder: Path

    @property
    def _kept(self) -> Path:
        return self.folder / "kept"

    @asynccontextmanager
    async def own_folder(self) -> AsyncIterator[Path]:
        """For one check. Those of checks that were killed are removed first."""
        running = self.folder / "running"
        for folder in (self.folder, self._kept, running):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        async with self.entry(b"running") as trimmed:
            for folder in running.iterdir():
                _remove_unless_held(folder)
            self._trim_if_due(trimmed)
            own = tempfile.mkdtemp(prefix="", dir=running)
            held = os.open(own, os.O_RDONLY)
            fcntl.flock(held, fcntl.LOCK_EX)
        try:
            yield Path(own)
        finally:
            remove(own)
            os.close(held)

    @asynccontextmanager
    async def entry(self, key: bytes) -> AsyncIterator[BinaryIO]:
        """A file that is empty at first, and that one check holds at a time."""
        path = self._kept / f"{hashlib.sha256(key).hexdigest()}.entry"
        path.touch(0o600)
        with path.open("r+b") as file:
            while not _lock(file.fileno()):  # A thread that waited could not be cancelled.
                await asyncio.sleep(0.1)
            yield file

    def take(self, digests: Iterable[str], own: Path) -> list[str]:
        """Link pieces into a check's folder, which is never trimmed. Gives those that it lacks."""
        return [digest for digest in dict.fromkeys(digests) if not self._take(digest, own)]

    def add(self, piece: bytes, own: Path) -> None:
        path = own / hashlib.sha256(piece).hexdigest()
        path.write_bytes(piece)
        with suppress(FileExistsError):
            os.link(path, self._kept / path.name)

    def _take(self, digest: str, own: Path) -> bool:
        path = own / digest
        try:
            os.link(self._kept / digest, path)
        except FileNotFoundError:
            return False
        if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            path.unlink()
            (self._kept / digest).unlink(missing_ok=True)
            return False
        path.touch()
        return True

    def _trim_if_due(self, last_time: BinaryIO) -> None:
        now = time.time()
        if abs(now - int.from_bytes(last_time.read(8))) < _TRIM_SECONDS:
            return
        last_time.seek(0)
        last_time.write(int(now).to_bytes(8))
        files = []
        for path in self._kept.iterdir():
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        room = MAX_NODE_CACHE_BYTES
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            room -= stat.st_size
            if room < 0 or now - stat.st_mtime > UNUSED_SECONDS:
                path.unlink(missing_ok=True)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove_unless_held(folder: Path) -> None:
    with suppress(FileNotFoundError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            if _lock(descriptor):
                remove(str(folder))
        finally:
            os.close(descriptor)
