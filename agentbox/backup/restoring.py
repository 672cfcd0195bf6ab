"""A backup into an empty home, whole or not at all."""

import errno
import gzip
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from contextlib import closing
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import apsw

from agentbox.backup import cipher
from agentbox.backup.saving import Progress
from agentbox.errors import Conflict, Invalid
from agentbox.home import Home, sync
from agentbox.identity.keystore import KeyStore
from agentbox.storage.migrate import migrate

_BAD_NAME = (errno.EEXIST, errno.ENAMETOOLONG, errno.ENOENT, errno.ENOTDIR, errno.EILSEQ)
_NOT_A_BACKUP = "That is no agentbox backup, or it is damaged or cut short"


def restore(source: Path, home: Home, password: Callable[[], str], progress: Progress) -> None:
    """Settings that the new home already has, such as its own host name, are kept."""
    with source.open("rb") as file, home.held():
        if not home.is_new():
            raise Conflict(f"{home.path} is not empty. Restore into a new AGENTBOX_HOME.")
        with tempfile.TemporaryDirectory(dir=home.path, prefix=".restore-") as staging:
            _unpack(_plain(file, password), unpacked := Home(Path(staging)), progress)
            _check(unpacked)
            if home.config.exists() and unpacked.config.exists():
                unpacked.config.rename(unpacked.config.with_suffix(".toml.restored"))
            home.hold.touch(0o600)
            # The keys go last: without them, a home that a crash left half full does not start.
            for path in sorted(unpacked.path.iterdir(), key=lambda path: path == unpacked.keys):
                path.rename(home.path / path.name)
        sync(home.path)


def _plain(file: BufferedReader, password: Callable[[], str]) -> BinaryIO:
    if not file.peek().startswith(cipher.MAGIC):
        return file
    file.read(len(cipher.MAGIC))
    return cipher.decrypting(file, password())


def _unpack(file: BinaryIO, into: Home, progress: Progress) -> None:
    links: list[tuple[Path, str]] = []
    try:
        with gzip.GzipFile(fileobj=file) as zipped, tarfile.open(None, "r|", zipped) as archive:
            for entry in archive:
                (path := _place(entry, into)).parent.mkdir(0o700, parents=True, exist_ok=True)
                if entry.isdir():
                    path.mkdir(0o700, exist_ok=True)
                elif entry.issym():
                    links.append((path, entry.linkname))
                else:
                    _copy(archive, entry, path)
                progress(archive.offset)
            while zipped.read(1 << 20):  # Its checksum is at the very end.
                pass
        for folder in [path for path in into.path.rglob("*") if path.is_dir()]:
            sync(folder)
        for path, target in links:  # Last, so that nothing is written through one.
            path.symlink_to(target)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Invalid(f"{_NOT_A_BACKUP} ({error}). Copy it again.") from None
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        raise Invalid(f"{_NOT_A_BACKUP} ({error.strerror}). Copy it again.") from None


def _place(entry: tarfile.TarInfo, home: Home) -> Path:
    parts = PurePosixPath(entry.name).parts
    tops = (home.database, home.config, home.keys, home.secrets, home.blobs, home.workspaces)
    ours = parts and home.path / parts[0] in tops and ".." not in parts
    ours = ours and "\0" not in entry.name + entry.linkname
    link = entry.issym() and len(parts) > 1 and parts[0] == home.workspaces.name
    if not ours or not (entry.isdir() or entry.type == tarfile.REGTYPE or link):
        raise Invalid(f"{_NOT_A_BACKUP}: it holds {entry.name!r:.100}.")
    return home.path.joinpath(*parts)


def _copy(archive: tarfile.TarFile, entry: tarfile.TarInfo, path: Path) -> None:
    if entry.size > (free := shutil.disk_usage(path.parent).free):
        raise Invalid(f"{entry.name!r:.100} needs {entry.size} bytes, and {free} are free.")
    path.touch(0o600 | entry.mode & 0o100, exist_ok=False)
    with path.open("wb") as file:
        shutil.copyfileobj(archive.extractfile(entry) or file, file)
    sync(path)


def _check(home: Home) -> None:
    if not (home.database.is_file() and home.keys.is_dir()):
        raise Invalid(f"{_NOT_A_BACKUP}: it lacks the database or the keys.")
    KeyStore(home).operator  # noqa: B018 (reading the key checks it)
    try:
        with closing(apsw.Connection(str(home.database))) as db:
            migrate(db)
            verdict = db.pragma("quick_check")
    except apsw.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise Invalid(f"The backup's database is damaged ({verdict!s:.200}). Use an earlier one.")
