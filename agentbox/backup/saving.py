"""A consistent copy of a home, as a gzipped tar, whether or not its box is running."""

import errno
import gzip
import io
import os
import stat
import tarfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from agentbox.backup import cipher, snapshot
from agentbox.backup.contents import (
    FAULTS,
    MAX_DEPTH,
    MAX_PATH_BYTES,
    RAW_DATABASE,
    Gaps,
    Progress,
    shown,
)
from agentbox.backup.plain_files import plain_file_faults
from agentbox.config.file import load
from agentbox.errors import AgentboxError, Conflict, Damaged, Invalid, NotFound
from agentbox.home import DRAFT, Home, scratch_folder, sweep_scratch, sync
from agentbox.identity.keystore import KeyStore
from agentbox.storage.checks import check_database
from agentbox.storage.connection import opened

MAX_HOLE_BYTES = 1 << 30


def save(home: Home, target: Path, password: str | None, progress: Progress) -> Gaps:
    """The target appears whole or not at all, and never in place of another file."""
    gaps = Gaps()
    try:
        if check_database(home) is None:
            raise NotFound(f"There is no box in {home.path}. Check AGENTBOX_HOME.")
    except Damaged as error:  # What can be read is still worth saving.
        gaps.damaged.append(str(error))
    _check_free(target)
    if target.resolve().is_relative_to(home.path):
        raise Invalid("A backup inside the home would be lost with it. Put it elsewhere.")
    home.sweep()
    sweep_scratch(target.parent)
    with scratch_folder(home.path, ".backup-") as staging, scratch_folder(target.parent) as scratch:
        taken = Home(staging)
        gaps.damaged += snapshot.take(home, taken, is_damaged=bool(gaps.damaged))
        if taken.database.exists():
            gaps.damaged += _faults_beside_database(home, taken)
        draft = scratch / target.name
        draft.touch(0o600)
        with ExitStack() as stack:
            file: BinaryIO = stack.enter_context(draft.open("wb"))
            if password is not None:
                file = stack.enter_context(cipher.encrypting(file, password))
            zipped = stack.enter_context(gzip.GzipFile("", "wb", 1, file))
            archive = stack.enter_context(tarfile.open(None, "w|", zipped))
            _write(archive, home, taken, gaps, progress)
        sync(draft)
        _check_free(target)
        draft.replace(target)
    sync(target.parent)
    return gaps


def _check_free(target: Path) -> None:
    if target.exists():
        raise Conflict(f"{target} exists. Choose a new name, or delete it first.")


def _faults_beside_database(home: Home, taken: Home) -> list[str]:
    with opened(taken.database) as db:
        faults = KeyStore(home).faults(db)
        try:
            return faults + plain_file_faults(home, load(home.config), db)
        except (AgentboxError, OSError) as error:
            return [*faults, str(error)]


def _write(
    archive: tarfile.TarFile, home: Home, taken: Home, gaps: Gaps, progress: Progress
) -> None:
    """Keys go after the snapshot, since each is on disk before the database names it."""
    own = _Packer(archive, progress, gaps.damaged, follow_links=True)
    raw_database = taken.path / RAW_DATABASE
    for path in (taken.database, raw_database, home.config, home.keys, home.secrets, taken.blobs):
        own.add(path.name, str(path))
    agents = _Packer(archive, progress, gaps.left_out, follow_links=False)
    agents.add(home.workspaces.name, str(home.workspaces.resolve()))
    if gaps.damaged:
        listed = msgspec.json.encode(gaps.damaged)
        entry = tarfile.TarInfo(FAULTS)
        entry.size = len(listed)
        archive.addfile(entry, io.BytesIO(listed))


@dataclass
class _Packer:
    """Walks by descriptor, so that an agent cannot swap a folder for a link to something else."""

    archive: tarfile.TarFile
    progress: Progress
    unsaved: list[str]
    follow_links: bool
    """A key or secret that the operator has linked from elsewhere is saved as the file itself."""

    def add(self, path: str, name: str, parent: int | None = None) -> None:
        entry = tarfile.TarInfo(path)
        with ExitStack() as held:
            try:  # Only reading is in here: a failure to write ends the backup.
                descriptor = self._describe(entry, name, parent, held)
                children = os.listdir(descriptor) if entry.isdir() else []  # noqa: PTH208
            except FileNotFoundError:
                return
            except OSError as error:
                self.unsaved.append(f"{shown(path)} is left out: {error.strerror}.")
                return
            content = _Padded(descriptor, lambda read: self.progress(self.archive.offset + read))
            self.archive.addfile(entry, content)
            if content.is_short:
                self.unsaved.append(f"{shown(path)} shrank or failed as it was read.")
            self.progress(self.archive.offset)
            for child in sorted(children):
                if not child.startswith(DRAFT):
                    self.add(f"{path}/{child}", child, descriptor)

    def _describe(
        self, entry: tarfile.TarInfo, name: str, parent: int | None, held: ExitStack
    ) -> int:
        """Fill the entry in, and give a descriptor for its content: -1 for a link."""
        if entry.name.count("/") >= MAX_DEPTH or len(os.fsencode(entry.name)) > MAX_PATH_BYTES:
            raise OSError(errno.ENAMETOOLONG, "It is nested too deeply")
        found = os.stat(name, dir_fd=parent, follow_symlinks=self.follow_links)
        entry.mtime = found.st_mtime
        entry.mode = found.st_mode & 0o700
        if stat.S_ISLNK(found.st_mode):
            entry.type = tarfile.SYMTYPE
            entry.linkname = os.readlink(name, dir_fd=parent)
            return -1
        if not (stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode)):
            raise OSError(errno.EINVAL, "It is a pipe, a socket or a device")
        flags = os.O_RDONLY | os.O_NONBLOCK | (0 if self.follow_links else os.O_NOFOLLOW)
        descriptor = os.open(name, flags, dir_fd=parent)
        held.callback(os.close, descriptor)
        opened_as = os.fstat(descriptor)
        if stat.S_ISDIR(opened_as.st_mode):
            entry.type = tarfile.DIRTYPE
        elif not self.follow_links and _is_mostly_holes(descriptor):
            raise OSError(errno.EFBIG, "It is a sparse file with over 1 GiB of holes")
        else:
            entry.size = opened_as.st_size
        return descriptor


def _is_mostly_holes(descriptor: int) -> bool:
    """A tar stores each hole as zeros, so a restore would need room that the file never took."""
    found = os.fstat(descriptor)
    if found.st_size - found.st_blocks * 512 <= MAX_HOLE_BYTES:
        return False
    return os.lseek(descriptor, 0, os.SEEK_HOLE) < found.st_size  # Else the disk compresses it.


@dataclass
class _Padded:
    """A running program may shorten its file while we read it, and tar needs the size it gave."""

    _descriptor: int
    _progress: Progress
    _position: int = 0
    is_short: bool = False

    def read(self, size: int = 0, /) -> bytes:
        data = b""
        with suppress(OSError):
            data = os.pread(self._descriptor, size, self._position)
        self._position += size
        self._progress(self._position)
        self.is_short |= len(data) < size
        return data.ljust(size, b"\0")
