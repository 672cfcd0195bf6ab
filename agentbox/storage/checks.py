"""Whether a home's database is the one that it had, which is asked before anything relies on it."""

from contextlib import closing, suppress
from pathlib import Path

import apsw

from agentbox.errors import Conflict, Damaged
from agentbox.home import Home, sync
from agentbox.storage.blob_file import BlobFile
from agentbox.storage.connection import (
    CHECKSUM_BYTES,
    check_pages,
    damaged,
    opened,
    write_checksums,
)
from agentbox.storage.migrate import format_of, migrate
from agentbox.storage.stamp import Stamp

_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_PUT_BACK = (
    "Put the right one back, with agentbox.db-wal if it had one, or restore a backup into a new "
    "home. To go on without what is missing, run `agentbox repair`. Nothing was changed."
)


def check_database(home: Home) -> Stamp | None:
    """Gives the database's stamp, or `None` before a first run. It reads only a few pages."""
    if not _size(home.database):  # Not opened, since SQLite would delete the log of an empty one.
        _check_unused(home)
        return None
    with opened(home.database) as db:
        if not format_of(db):
            _check_unused(home)
            return None
        inside = Stamp.inside(db)
        if inside.id and db.reserve_bytes() != CHECKSUM_BYTES:
            raise damaged("it has lost its checksums")
        # A mandate is long enough to end in a page of its own, and zeros pass as a page.
        if db.execute("SELECT 1 FROM grants WHERE NOT json_valid(CAST(record AS TEXT))").get:
            raise damaged("a grant cannot be read")
        page_bytes = db.pragma("page_size")
    if home.running_url():  # It was checked as it started, and its files are changing.
        return inside
    if _is_cut_short(home, page_bytes):
        raise damaged("it is cut short")
    if known := Stamp.read(home.stamp):
        _compare(home, inside, known)
    return inside


def altered_documents(db: apsw.Connection) -> list[str]:
    """The fault of each small pod resource whose body is not what was stored."""
    if not db.table_exists("main", "stamp"):  # Format 1 kept no CRC.
        return []
    rows = db.execute("SELECT parent || name FROM pod_resources WHERE crc != crc32(body)")
    return [f"{path!s} is damaged. Store it again." for (path,) in rows]


def altered_blobs(db: apsw.Connection, home: Home) -> dict[str, str]:
    """The fault of each blob that is missing or altered, by its digest. It reads them all."""
    paths = dict(db.execute("SELECT blob, parent || name FROM pod_resources WHERE blob NOT NULL"))
    faults = {}
    for name in [str(name) for (name,) in db.execute("SELECT sha256 FROM blobs")]:
        try:
            with BlobFile(home.blobs / name, paths.get(name, "A task's artifact")) as file:
                file.check()
        except Damaged as error:
            if db.execute("SELECT 1 FROM blobs WHERE sha256 = ?", (name,)).get:  # Not just deleted.
                faults[name] = str(error)
    return faults


def adopt(home: Home) -> None:
    """Take the database as it now is, if it is sound, and put the box on hold."""
    if not _size(home.database):
        if _size(home.database_log):
            home.database_log.rename(home.database_log.with_suffix(".db-wal-unclaimed"))
        home.database.touch(0o600)
    with opened(home.database) as db:
        db.pragma("checksum_verification", False)
        format_of(db)
        check_pages(db)
        migrate(db)
        home.hold.touch(0o600)
        write_checksums(db)
    home.stamp.unlink(missing_ok=True)
    sync(home.path)


def _check_unused(home: Home) -> None:
    """Each of these is made only once there is a database."""
    traces = (home.stamp, home.database_log, *home.keys.glob("agent-*"))
    if any(map(_size, traces)) or any(home.blobs.glob("*")):
        raise Conflict(f"{home.database} is missing or empty, but this home had data. {_PUT_BACK}")


def _compare(home: Home, inside: Stamp, known: Stamp) -> None:
    if inside.id and inside.id != known.id:
        raise Conflict(f"{home.database} is not the database that this home had. {_PUT_BACK}")
    if inside.commits < known.commits or _is_older_than_its_log(home, known):
        raise Conflict(
            f"{home.database} lacks the box's latest writes: it is an older copy, or its log is "
            f"lost or damaged. {_PUT_BACK}"
        )


def _is_cut_short(home: Home, page_bytes: int) -> bool:
    """SQLite fills part of a page up with zeros, unchecked. A full disk may leave such a part too,
    but then the log has the whole page (https://sqlite.org/fileformat.html#wal_file_format)."""
    whole_pages, rest = divmod(_size(home.database), page_bytes)
    if not rest:
        return False
    log = home.database_log.read_bytes() if home.database_log.exists() else b""
    frames = range(_LOG_HEADER_BYTES, len(log), _FRAME_HEADER_BYTES + page_bytes)
    return whole_pages + 1 not in {int.from_bytes(log[at : at + 4]) for at in frames}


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
