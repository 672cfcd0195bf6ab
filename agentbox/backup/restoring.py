"""A backup into an empty home, whole or not at all."""

import errno
import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import apsw
import msgspec

from agentbox.backup import cipher
from agentbox.backup.contents import FAULTS, MAX_DEPTH, RAW_DATABASE, Gaps, Progress, shown
from agentbox.errors import Conflict, Damaged, Invalid
from agentbox.home import Home, scratch_folder, sync
from agentbox.identity.keystore import KeyStore
from agentbox.storage.checks import altered_blobs
from agentbox.storage.connection import check_pages, opened
from agentbox.storage.migrate import format_of, migrate

_BAD_NAME = (errno.EEXIST, errno.ENAMETOOLONG, errno.ENOENT, errno.ENOTDIR, errno.EILSEQ)
_NOT_A_BACKUP = "That is no agentbox backup, or it is damaged or cut short"


def restore(source: Path, home: Home, password: Callable[[], str], progress: Progress) -> Gaps:
    """Settings that the new home already has, such as its own host name, are kept."""
    with source.open("rb") as file, home.held():
        if not home.is_new():
            raise Conflict(f"{home.path} is not empty. Restore into a new AGENTBOX_HOME.")
        with scratch_folder(home.path, ".restore-") as staging:
            unpacked = Home(staging)
            left_out = _unpack(_plain(file, password), unpacked, progress)
            gaps = Gaps(left_out, _check(unpacked))
            if home.config.exists() and unpacked.config.exists():
                unpacked.config.rename(unpacked.config.with_suffix(".toml.restored"))
            home.hold.touch(0o600)
            # The database goes first and the keys last: a home that a crash left half full then
            # neither starts nor looks new.
            order = {unpacked.database: -1, unpacked.keys: 1}
            for path in sorted(unpacked.path.iterdir(), key=lambda path: order.get(path, 0)):
                path.rename(home.path / path.name)
        sync(home.path)
    return gaps


def _plain(file: BufferedReader, password: Callable[[], str]) -> BinaryIO:
    if not file.peek().startswith(cipher.MAGIC):
        return file
    file.read(len(cipher.MAGIC))
    return cipher.decrypting(file, password())


def _unpack(file: BinaryIO, into: Home, progress: Progress) -> list[str]:
    """Gives what was left out."""
    links: list[tuple[Path, str]] = []
    left_out: list[str] = []
    try:
        with gzip.GzipFile(fileobj=file) as zipped, tarfile.open(None, "r|", zipped) as archive:
            for entry in archive:
                path = _place(entry, into)
                if not _fits(path, into):
                    left_out.append(f"{shown(entry.name)} is left out: its path is too long.")
                    continue
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                if entry.isdir():
                    path.mkdir(0o700, exist_ok=True)
                elif entry.issym():
                    links.append((path, entry.linkname))
                else:
                    _copy(archive, entry, path, progress)
                progress(archive.offset)
            while zipped.read(1 << 20):  # Its checksum is at the very end.
                pass
        _finish(into, links)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Invalid(f"{_NOT_A_BACKUP} ({error}). Copy it again.") from None
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        raise Invalid(f"{_NOT_A_BACKUP} ({error.strerror}). Copy it again.") from None
    return left_out


def _finish(home: Home, links: list[tuple[Path, str]]) -> None:
    for folder in [path for path in home.path.rglob("*") if path.is_dir()]:
        sync(folder)
    for path, target in links:  # Last, so that nothing is written through one.
        path.symlink_to(target)


def _fits(path: Path, home: Home) -> bool:
    """Earlier versions saved paths of any length, and this home's own may be a long one."""
    is_shallow = len(path.parts) - len(home.path.parts) <= MAX_DEPTH
    return is_shallow and len(bytes(path)) < os.pathconf(home.path, "PC_PATH_MAX")


def _place(entry: tarfile.TarInfo, home: Home) -> Path:
    parts = PurePosixPath(entry.name).parts
    if parts == (RAW_DATABASE,):
        raise Invalid("That backup has no database that works. Use an earlier one, or `tar`.")
    tops = (home.database, home.config, home.keys, home.secrets, home.blobs, home.workspaces)
    ours = parts and home.path / parts[0] in (*tops, home.path / FAULTS) and ".." not in parts
    ours = ours and "\0" not in entry.name + entry.linkname
    link = entry.issym() and len(parts) > 1 and parts[0] == home.workspaces.name
    if not ours or not (entry.isdir() or entry.type == tarfile.REGTYPE or link):
        raise Invalid(f"{_NOT_A_BACKUP}: it holds {entry.name!r:.100}.")
    return home.path.joinpath(*parts)


def _copy(archive: tarfile.TarFile, entry: tarfile.TarInfo, path: Path, progress: Progress) -> None:
    if entry.size > (free := shutil.disk_usage(path.parent).free):
        raise Invalid(f"{entry.name!r:.100} needs {entry.size} bytes, and {free} are free.")
    path.touch(0o600 | entry.mode & 0o100, exist_ok=False)
    with path.open("wb") as file:
        source = archive.extractfile(entry) or file
        while chunk := source.read(1 << 20):
            file.write(chunk)
            progress(entry.offset_data + file.tell())
    sync(path)


def _check(home: Home) -> list[str]:
    """Gives the damage that the home had when it was saved."""
    if not (home.database.is_file() and home.keys.is_dir()):
        raise Invalid(f"{_NOT_A_BACKUP}: it lacks the database or the keys.")
    try:
        faults = []
        if (listed := home.path / FAULTS).exists():
            faults = msgspec.json.decode(listed.read_bytes(), type=list[str])
            listed.unlink()
        with opened(home.database) as db:
            if not format_of(db):
                raise Damaged
            db.pragma("journal_mode", "delete")  # So that it stays one file.
            check_pages(db)
            migrate(db)
            if not faults and (bad_keys := KeyStore(home).faults(db)):
                raise Invalid(f"The backup's keys are not its database's. {bad_keys[0]}")
            return list(dict.fromkeys([*faults, *altered_blobs(db, home).values()]))
    except (apsw.Error, Damaged, msgspec.DecodeError):
        raise Invalid("The backup's database is damaged. Use an earlier one.") from None
