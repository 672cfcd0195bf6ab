"""A consistent copy of a home, as a gzipped tar, whether or not its box is running."""

import gzip
import os
import stat
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

import apsw

from agentbox.backup import cipher
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.home import Home, sync

SNAPSHOT_TRIES = 20
Progress = Callable[[int], object]
"""Hears how many bytes are done."""


def save(home: Home, target: Path, password: str | None, progress: Progress) -> None:
    """The target appears whole or not at all, and never in place of another file."""
    if not home.database.exists():
        raise NotFound(f"There is no box in {home.path}. Check AGENTBOX_HOME.")
    if target.exists():
        raise Conflict(f"{target} exists. Choose a new name, or delete it first.")
    if target.resolve().is_relative_to(home.path):
        raise Invalid("A backup inside the home would be lost with it. Put it elsewhere.")
    with (
        tempfile.TemporaryDirectory(dir=home.path, prefix=".backup-") as staging,
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as scratch,
    ):
        _snapshot(home, snapshot := Home(Path(staging)))
        (draft := Path(scratch, target.name)).touch(0o600)
        with ExitStack() as stack:
            file: BinaryIO = stack.enter_context(draft.open("wb"))
            if password is not None:
                file = stack.enter_context(cipher.encrypting(file, password))
            zipped = stack.enter_context(gzip.GzipFile("", "wb", 1, file))
            _write(stack.enter_context(tarfile.open(None, "w|", zipped)), home, snapshot, progress)
        sync(draft)
        draft.replace(target)
    sync(target.parent)


def _snapshot(home: Home, into: Home) -> None:
    """The database at one moment, and links that keep that moment's blobs from being deleted."""
    into.blobs.mkdir()
    with closing(apsw.Connection(str(home.database), apsw.SQLITE_OPEN_READWRITE)) as live:
        live.set_busy_timeout(5000)
        for _ in range(SNAPSHOT_TRIES):
            with live:
                if (gone := _link_blobs(live, home, into)) is None:
                    with closing(apsw.Connection(str(into.database))) as copy:
                        with copy.backup("main", live, "main") as backup:
                            backup.step()
                        copy.pragma("journal_mode", "delete")  # So that it is one file.
                    return
    raise NotFound(f"{gone} is missing from the home. Run `agentbox doctor`.")


def _link_blobs(live: apsw.Connection, home: Home, into: Home) -> Path | None:
    """The first blob that the box has deleted since this snapshot began, if any."""
    for (name,) in live.execute("SELECT sha256 FROM blobs"):
        try:
            with suppress(FileExistsError):
                (into.blobs / name).hardlink_to(home.blobs / name)
        except FileNotFoundError:
            return home.blobs / str(name)
    return None


def _write(archive: tarfile.TarFile, home: Home, snapshot: Home, progress: Progress) -> None:
    """Keys go after the snapshot, since each is on disk before the database names it."""
    archive.add(snapshot.database, home.database.name)
    if home.config.exists():
        archive.add(home.config.resolve(), home.config.name)
    for folder in (home.keys, home.secrets, snapshot.blobs, home.workspaces):
        if not folder.exists():
            continue
        # By descriptor, so that an agent cannot swap a folder for a link to something else.
        root, keep_links = folder.resolve(), folder == home.workspaces
        for parent, folders, files, descriptor in os.fwalk(root, onerror=_unless_gone):
            for name in sorted(folders + files):
                path = Path(folder.name, Path(parent, name).relative_to(root))
                with suppress(FileNotFoundError):
                    _add(archive, str(path), name, descriptor, keep_links)
                progress(archive.offset)


def _unless_gone(error: OSError) -> None:
    """The walk would pass over a folder that it cannot read, and the backup would lack it."""
    if isinstance(error, PermissionError):
        raise error


def _add(archive: tarfile.TarFile, path: str, name: str, parent: int, keep_links: bool) -> None:
    """A key or secret that the operator has linked from elsewhere is saved as the file itself."""
    found = os.stat(name, dir_fd=parent, follow_symlinks=not keep_links)
    entry = tarfile.TarInfo(path)
    entry.mtime, entry.mode = found.st_mtime, found.st_mode & 0o700
    if stat.S_ISDIR(found.st_mode):
        entry.type = tarfile.DIRTYPE
        archive.addfile(entry)
    elif stat.S_ISLNK(found.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=parent)
        archive.addfile(entry)
    elif stat.S_ISREG(found.st_mode):
        flags = os.O_RDONLY | os.O_NONBLOCK | (os.O_NOFOLLOW if keep_links else 0)
        with os.fdopen(os.open(name, flags, dir_fd=parent), "rb") as file:
            entry.size = os.fstat(file.fileno()).st_size
            archive.addfile(entry, _Padded(file))


class _Padded:
    """A running program may shorten its file while we read it, and tar needs the size it gave."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = 0, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")
