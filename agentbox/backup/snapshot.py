"""The database at one moment, and links that keep that moment's blobs from being deleted."""

from contextlib import closing, suppress

import apsw

from agentbox.backup.contents import RAW_DATABASE
from agentbox.backup.salvage import salvage
from agentbox.errors import Damaged, Unavailable
from agentbox.home import Home
from agentbox.storage.checks import altered_blobs, altered_documents, has_database, known_blobs
from agentbox.storage.connection import CHECKSUM_BYTES, check_pages, opened, write_checksums
from agentbox.storage.migrate import format_of

SNAPSHOT_TRIES = 20
_SEARCH_INDEXES = "SELECT name FROM pragma_table_list WHERE type = 'virtual'"


def take(home: Home, into: Home, *, is_damaged: bool) -> list[str]:
    """Only what is sound stays in the snapshot. Gives the faults of the rest."""
    into.blobs.mkdir()
    try:
        if not has_database(home):
            raise Damaged("There is no database to save.")
        faults = _copy_with_blobs(home, into)
        with opened(into.database) as copy:
            _erase_what_was_deleted(copy)
            faults += _drop_altered(copy, into)
    except Damaged as error:
        into.database.unlink(missing_ok=True)
        _link_raw_database(home, into)
        faults = [f"{error} This backup has no database that works, so only `tar` can unpack it."]
    if is_damaged or not into.database.exists():  # It may have forgotten files that are wanted.
        _link(home, into, {path.name for path in home.blobs.glob("[!.]*")})
    return faults


def _erase_what_was_deleted(copy: apsw.Connection) -> None:
    """Deleted rows stay readable in free pages and in search indexes until those are rebuilt."""
    copy.pragma("journal_mode", "off")  # Which also makes it one file.
    for (index,) in copy.execute(_SEARCH_INDEXES).fetchall():
        copy.execute(f"INSERT INTO {index!s} ({index!s}) VALUES ('optimize')")
    copy.execute("VACUUM")


def _link_raw_database(home: Home, into: Home) -> None:
    folder = into.path / RAW_DATABASE
    folder.mkdir()
    for file in (home.database, home.database_log):
        if file.exists():
            (folder / file.name).symlink_to(file.resolve())


def _copy_with_blobs(home: Home, into: Home) -> list[str]:
    with opened(home.database) as live:
        if not format_of(live):
            raise Damaged("The database is empty.")
        for _ in range(SNAPSHOT_TRIES):
            # An unfinished query holds the snapshot. A bad page would end a transaction.
            with closing(live.execute("SELECT name FROM sqlite_schema")):
                gone = _link(home, into, known_blobs(live))
                # One that the box has deleted since the snapshot began is no longer named.
                with opened(home.database) as later:
                    if not gone or _link(home, into, gone & known_blobs(later)) == gone:
                        return _copy_database(live, into)
    raise Unavailable("The box's files changed too fast to be copied. Try again.")


def _copy_database(live: apsw.Connection, into: Home) -> list[str]:
    into.database.touch(0o600)
    with suppress(Damaged), opened(into.database) as copy:
        if live.reserve_bytes() == CHECKSUM_BYTES:
            # A page from the live log has no checksum yet, so the copy must sum from its start.
            write_checksums(copy)
        copy.pragma("journal_mode", "off")
        with copy.backup("main", live, "main") as backup:
            backup.step()
        check_pages(copy)
        return []
    for file in into.path.glob(f"{into.database.name}*"):
        file.unlink()
    into.database.touch(0o600)
    with opened(into.database) as copy:
        short = salvage(live, copy)
        check_pages(copy)
    lost = f"Rows of {', '.join(short)} are lost" if short else "No row is lost"
    return [f"agentbox.db is damaged. {lost}. Restore this backup, or an earlier one."]


def _drop_altered(copy: apsw.Connection, snapshot: Home) -> list[str]:
    bad = altered_blobs(copy, snapshot)
    sound = known_blobs(copy) - bad.keys()
    for path in snapshot.blobs.iterdir():
        if path.name not in sound:
            path.unlink()
    return [*altered_documents(copy), *bad.values()]


def _link(home: Home, into: Home, names: set[str]) -> set[str]:
    """Gives those that are not there."""
    gone = set()
    for name in names:
        try:
            with suppress(FileExistsError):
                (into.blobs / name).hardlink_to(home.blobs / name)
        except FileNotFoundError:
            gone.add(name)
    return gone
