"""A file beside the database that says which one it is, and how many commits it has had.

By itself, an older copy of a database, or one that has lost its log, looks whole.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Self

import apsw
from msgspec import Struct

from agentbox.errors import Damaged
from agentbox.home import write_private


class Stamp(Struct):
    id: str = ""
    commits: int = 0
    settled: int = 0
    """How many of the commits are known to be in the database's own file, not only in its log."""

    @classmethod
    def inside(cls, db: apsw.Connection) -> Self:
        if not db.table_exists("main", "stamp"):
            return cls()
        return cls(*db.execute("SELECT id, commits FROM stamp").get)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            name, commits, settled = path.read_text(encoding="ascii").split()
            return cls(name, int(commits), int(settled))
        except FileNotFoundError:
            return None
        except ValueError:
            raise Damaged(f"{path} is damaged. Run `agentbox repair`.") from None

    def text(self) -> str:
        """Always of one length, so that it can be overwritten in place."""
        return f"{self.id} {self.commits:020} {self.settled:020}\n"


class Stamper:
    """Keeps the file up to date. It may trail the database, and is never ahead of it."""

    def __init__(self, writer: apsw.Connection, path: Path) -> None:
        self._writer = writer
        if (known := Stamp.read(path)) is None:  # A copy gets an id of its own.
            writer.execute("UPDATE stamp SET id = ?", (secrets.token_hex(16),))
        self._stamp = Stamp.inside(writer)
        self._stamp.settled = known.settled if known else 0
        write_private(path, self._stamp.text())
        self._descriptor = os.open(path, os.O_WRONLY)
        self._pending: int | None = None

    def count(self) -> None:
        """Call it last in a transaction that has changed something."""
        self._pending = self._stamp.commits + 1
        self._writer.execute("UPDATE stamp SET commits = ?", (self._pending,))

    def ended(self, *, committed: bool) -> None:
        if committed and self._pending:
            self._stamp.commits = self._pending
            self._write()
        self._pending = None

    def close(self) -> None:
        with suppress(apsw.Error):  # On a full disk the log stays.
            in_log, copied = self._writer.wal_checkpoint()
            if in_log == copied:
                self._stamp.settled = self._stamp.commits
                self._write()
        os.close(self._descriptor)

    def _write(self) -> None:
        with suppress(OSError):  # Trailing is safe, which also spares a sync.
            os.pwrite(self._descriptor, self._stamp.text().encode(), 0)
