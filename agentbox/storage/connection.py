"""Opening the database file, whose every page carries a checksum, and naming damage to it."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
from apsw import sqlite_extra

from agentbox.errors import Damaged
from agentbox.storage.terms import stored_terms
from agentbox.storage.zeroed import tables_with_zeroed_rows

CHECKSUM_BYTES = 8
"""SQLite's checksum VFS is at work in a database whose pages keep exactly this much spare."""
_CURE = (
    "Restore a backup into a new home, and keep this one as it is. `agentbox backup` still saves "
    "the keys, the files and, if they can be read, the other rows."
)

# It becomes the default for the process. A connection without it would spoil each page it wrote.
sqlite_extra.load(apsw.Connection(""), "cksumvfs")


def is_damage(error: BaseException | None) -> bool:
    bad_checksum = getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_DATA
    return bad_checksum or isinstance(error, apsw.CorruptError | apsw.NotADBError)


def damaged(fault: object, *, only_checksums: bool = False) -> Damaged:
    """`agentbox repair` mends checksums and nothing else, so it is offered only for those."""
    if isinstance(fault, apsw.IOError):
        return damaged("a page does not match its checksum", only_checksums=True)
    text = f"The database agentbox.db is damaged ({fault!s:.200}). {_CURE}"
    if only_checksums:
        text += " If another program has opened the database, run `agentbox repair`."
    return Damaged(text)


@contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        if is_damage(error):
            raise damaged(error) from None
        raise


@contextmanager
def opened(path: Path) -> Iterator[apsw.Connection]:
    """For work beside or before the box. Merely looking changes neither the file nor its log."""
    with naming_damage(), closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as db:
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        db.set_busy_timeout(5000)
        add_functions(db)
        yield db


def add_functions(db: apsw.Connection) -> None:
    db.create_scalar_function("crc32", zlib.crc32, 1, deterministic=True)  # type: ignore[arg-type]
    db.create_scalar_function("memory_terms", stored_terms, 2)  # type: ignore[arg-type]


def write_checksums(db: apsw.Connection) -> None:
    """Write every page anew, in one transaction.

    The VFS sums a file's pages only once it has seen a first page that says so. A checkpoint writes
    that page first. Without a log, a database larger than the cache would have it written last.
    """
    db.pragma("journal_mode", "wal")
    db.reserve_bytes(reserve=CHECKSUM_BYTES)
    db.pragma("auto_vacuum", "incremental")  # So that pruning can shrink the file in small steps.
    db.execute("VACUUM")
    db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)


def check_pages(db: apsw.Connection) -> None:
    """Reads the whole file."""
    with naming_damage():
        if (verdict := db.pragma("quick_check", 1)) != "ok":
            raise damaged(" ".join(verdict.split()))
        check_for_zeros(db)


def check_for_zeros(db: apsw.Connection, among: Sequence[str] | None = None) -> None:
    if tables := tables_with_zeroed_rows(db, among):
        raise damaged(f"a page of {tables[0]} is all zeros")
