"""Whether a home's database is the one that it had, which is asked before anything relies on it."""

import struct
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import apsw

from agentbox.errors import Damaged
from agentbox.home import Home, sync
from agentbox.storage.blob_file import BlobFile
from agentbox.storage.connection import (
    CHECKSUM_BYTES,
    check_for_zeros,
    check_pages,
    damaged,
    opened,
    write_checksums,
)
from agentbox.storage.migrate import format_of, migrate
from agentbox.storage.stamp import Stamp

_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_LOG_INDEX_HEADER = struct.Struct("=16x I 76x I")
"""The frames in the log, and those copied out of it: https://sqlite.org/walformat.html, 2.1."""
_PUT_BACK = (
    "Put the right one back, with agentbox.db-wal if it had one, or restore a backup into a new "
    "home. To go on without what is missing, run `agentbox repair`. Nothing was changed."
)


def check_database(home: Home, tables: Sequence[str] | None = None) -> Stamp | None:
    """Gives the database's stamp, or `None` before a first run. `tables` limits what is read."""
    if not has_database(home):
        _check_unused(home)
        return None
    # A running box checked its files as it started, and they are changing.
    at_rest = not home.is_serving()
    if at_rest and not home.stamp.exists() and _index_outlives_log(home):
        raise _lacks_writes(home)
    with opened(home.database) as db:
        if not format_of(db):
            _check_unused(home)
            return None
        inside = Stamp.inside(db)
        if inside.id and db.reserve_bytes() != CHECKSUM_BYTES:
            raise damaged("it has lost its checksums", only_checksums=True)
        check_for_zeros(db, tables if inside.id else None)  # Format 1 is about to be rewritten.
        if at_rest:
            _check_length(home, db)
            if format_of(db) == 1 and _blobs_outlive_log(home, db):
                raise _lacks_writes(home)
    if at_rest and (known := Stamp.read(home.stamp)):
        _compare(home, inside, known)
    return inside


def has_database(home: Home) -> bool:
    """Ask before opening it, since SQLite would delete the log of an empty one."""
    return _size(home.database) > 0


def altered_documents(db: apsw.Connection) -> list[str]:
    """The fault of each small pod resource whose body is not what was stored."""
    if not db.table_exists("main", "stamp"):  # Format 1 kept no CRC.
        return []
    rows = db.execute("SELECT parent || name FROM pod_resources WHERE crc != crc32(body)")
    return [f"{path!s} is damaged. Store it again." for (path,) in rows]


def known_blobs(db: apsw.Connection) -> set[str]:
    return {str(name) for (name,) in db.execute("SELECT sha256 FROM blobs")}


def altered_blobs(db: apsw.Connection, home: Home) -> dict[str, str]:
    """The fault of each blob that is missing or altered, by its digest. It reads them all."""
    paths = dict(db.execute("SELECT blob, parent || name FROM pod_resources WHERE blob NOT NULL"))
    faults = {}
    for name in sorted(known_blobs(db)):
        try:
            with BlobFile(home.blobs / name, paths.get(name, "A task's artifact")) as file:
                file.check()
        except Damaged as error:
            if db.execute("SELECT 1 FROM blobs WHERE sha256 = ?", (name,)).get:  # Not just deleted.
                faults[name] = str(error)
    return faults


def adopt(home: Home) -> Path | None:
    """Take the database as it now is, if it is sound, and put the box on hold.

    A log that has no database is set aside. Gives where.
    """
    set_aside = None
    if not has_database(home):
        if _size(home.database_log):
            set_aside = home.database_log.rename(home.database_log.with_suffix(".db-wal-unclaimed"))
        home.database.touch(0o600)
    with opened(home.database) as db:
        db.pragma("checksum_verification", False)
        format_of(db)
        _check_length(home, db)
        check_pages(db)
        migrate(db)
        home.hold.touch(0o600)
        write_checksums(db)
    home.stamp.unlink(missing_ok=True)
    sync(home.path)
    return set_aside


def _check_unused(home: Home) -> None:
    """Each of these is made only once there is a database."""
    traces = (home.stamp, home.database_log, *home.keys.glob("agent-*"))
    if any(map(_size, traces)) or any(home.blobs.glob("*")):
        raise Damaged(f"{home.database} is missing or empty, but this home had data. {_PUT_BACK}")


def _compare(home: Home, inside: Stamp, known: Stamp) -> None:
    if inside.id and inside.id != known.id:
        raise Damaged(f"{home.database} is not the database that this home had. {_PUT_BACK}")
    if inside.commits < known.commits or _is_older_than_its_log(home, known):
        raise _lacks_writes(home)


def _lacks_writes(home: Home) -> Damaged:
    return Damaged(
        f"{home.database} lacks the box's latest writes: it is an older copy, or its log is "
        f"lost or damaged. {_PUT_BACK}"
    )


def _index_outlives_log(home: Home) -> bool:
    """Without a stamp, only the log's index shows what the log held. Opening resets the index."""
    index = home.database.with_suffix(".db-shm")
    if _size(home.database_log) or _size(index) < _LOG_INDEX_HEADER.size:
        return False
    frames, copied = _LOG_INDEX_HEADER.unpack_from(index.read_bytes())
    return bool(frames > copied)


def _blobs_outlive_log(home: Home, db: apsw.Connection) -> bool:
    """Only a crash leaves a blob that the database does not know, and a crash leaves a log too."""
    stored = {path.name for path in home.blobs.glob("[!.]*")}
    return not _size(home.database_log) and bool(stored - known_blobs(db))


def _check_length(home: Home, db: apsw.Connection) -> None:
    """SQLite fills part of a page up with zeros, unchecked. A full disk may leave such a part too,
    but then the log has the whole page (https://sqlite.org/fileformat.html#wal_file_format)."""
    page_bytes = db.pragma("page_size")
    whole_pages, rest = divmod(_size(home.database), page_bytes)
    if not rest:
        return
    log = home.database_log.read_bytes() if home.database_log.exists() else b""
    frames = range(_LOG_HEADER_BYTES, len(log), _FRAME_HEADER_BYTES + page_bytes)
    if whole_pages + 1 not in {int.from_bytes(log[at : at + 4]) for at in frames}:
        raise damaged("it is cut short")


def _is_older_than_its_log(home: Home, known: Stamp) -> bool:
    """SQLite would lay the log that a crash left over any file that has been put in its place."""
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    without_log = f"{home.database.absolute().as_uri()}?immutable=1"
    # A crash during a checkpoint leaves a file that cannot be read alone, and does no harm.
    with suppress(apsw.Error), closing(apsw.Connection(without_log, flags)) as db:
        return Stamp.inside(db).commits < known.settled
    return False


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
