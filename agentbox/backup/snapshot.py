"""The database at one moment, and links that keep that moment's blobs from being deleted."""

from contextlib import closing, suppress

import apsw

from agentbox.backup.salvage import salvage
from agentbox.errors import Damaged, Unavailable
from agentbox.home import Home
from agentbox.storage.checks import altered_blobs, altered_documents
from agentbox.storage.connection import check_pages, naming_damage, opened

SNAPSHOT_TRIES = 20


def take(home: Home, into: Home) -> list[str]:
    """Only what is sound stays in the snapshot. Gives the faults of the rest."""
    into.blobs.mkdir()
    try:
        faults = _copy_with_blobs(home, into)
        with opened(into.database) as copy:
            copy.pragma("journal_mode", "delete")  # So that it is one file.
            return faults + _drop_altered(copy, into)
    except Damaged as error:
        into.database.unlink(missing_ok=True)
        _link(home, into, {path.name for path in home.blobs.glob("[!.]*")})
        return [f"{error} This backup has no database, so only `tar` can unpack it."]


def _copy_with_blobs(home: Home, into: Home) -> list[str]:
    with opened(home.database) as live:
        for _ in range(SNAPSHOT_TRIES):
            # An unfinished query holds the snapshot. A bad page would end a transaction.
            with closing(live.execute("SELECT name FROM sqlite_schema")):
                gone = _link(home, into, _blobs_of(live))
                # One that the box has deleted since the snapshot began is no longer named.
                with opened(home.database) as later:
                    if not gone or _link(home, into, gone & _blobs_of(later)) == gone:
                        return _copy_database(live, into)
    raise Unavailable("The box's files changed too fast to be copied. Try again.")


def _copy_database(live: apsw.Connection, into: Home) -> list[str]:
    into.database.touch(0o600)
    with suppress(Damaged), opened(into.database) as copy:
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
    sound = _blobs_of(copy) - bad.keys()
    for path in snapshot.blobs.iterdir():
        if path.name not in sound:
            path.unlink()
    return [*altered_documents(copy), *bad.values()]


def _blobs_of(db: apsw.Connection) -> set[str]:
    with naming_damage():
        return {str(name) for (name,) in db.execute("SELECT sha256 FROM blobs")}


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
