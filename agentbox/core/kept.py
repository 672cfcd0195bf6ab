"""How a package says what it keeps in the home, and the means with which it frees that.

Each package has a `kept.py` that lists its kinds. `disk/` measures and prunes them.
"""

import asyncio
import os
import stat
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from apsw import Connection

from agentbox.api.disk import Worth
from agentbox.core.core import Core
from agentbox.storage.database import Transaction

BATCH_ROWS = 200
"""In one write, so that a turn's own writes hardly wait."""
Step = Callable[[Connection], object]


@dataclass(frozen=True, kw_only=True)
class Kept:
    """One kind of thing in the home. Every table and every path belongs to exactly one."""

    name: str
    worth: Worth
    holds: str
    tables: tuple[str, ...] = ()
    shares: Mapping[str, str] = field(default_factory=dict)
    """Its rows in other kinds' tables, as an SQL condition for each table."""
    blobs: str = ""
    """A query for the digests of its blobs. A blob that several have counts for the first."""
    paths: tuple[str, ...] = ()
    """Patterns, from the top of the home. A path that several match counts for the first."""
    free: "Callable[[Pruning], Awaitable[None]] | None" = None
    days: int | None = None
    """The age at which it is freed unasked. With `None`, it never is."""
    takes_an_age: bool = True
    """False where something relies on the age, so that the operator may not choose another."""
    advice: str = ""
    """How else it is freed or bounded."""


def working_days(core: Core) -> int | None:
    return core.settings.disk.keep_days or None


def field_of(name: str, column: str = "record") -> str:
    """SQL for a field of a column that holds JSON."""
    return f"(CAST({column} AS TEXT) ->> '{name}')"


def row_bytes(db: Connection, table: str) -> str:
    """SQL for about how much a row takes."""
    columns = db.execute("SELECT name FROM pragma_table_info(?)", (table,))
    return " + ".join(f'coalesce(octet_length("{name!s}"), 0)' for (name,) in columns)


def bytes_on_disk(path: Path | str) -> int:
    """Of a file, or of a folder with all in it. It follows no link, and it blocks."""
    total = 0
    waiting = [os.fspath(path)]
    while waiting:
        with suppress(OSError):  # It has gone meanwhile.
            found = os.lstat(name := waiting.pop())
            total += found.st_blocks * 512
            if stat.S_ISDIR(found.st_mode):
                waiting += [entry.path for entry in os.scandir(name)]
    return total


@dataclass
class Pruning:
    """The freeing of one kind. In a dry run it only counts."""

    core: Core
    before: float
    """What was last used before this time goes."""
    is_asked: bool
    """Whether the operator named this kind and its age."""
    dry_run: bool
    released: Counter[str]
    """How often a dry run would have released each blob so far, over all kinds."""
    items: int = 0
    row_bytes: int = 0
    file_bytes: int = 0

    async def step(self, step: Step) -> None:
        """One small write. In a dry run it is given a connection that only reads."""
        if self.dry_run:
            await self.core.db.read(step)
            return
        began = time.monotonic()
        await self.core.db.write(step, heavy=True)
        await asyncio.sleep(time.monotonic() - began)  # Others get the writer half of the time.

    async def rows(
        self,
        table: str,
        where: str,
        first: Callable[..., object] | None = None,
        **values: Any,
    ) -> None:
        """Delete the rows that meet a condition, which may use `:before` and the `values`.

        The transaction that deletes a row checks it again, so what has come into use stays.
        `first` gets that transaction and the row's key, to remove what hangs on the row.
        """
        db = self.core.db
        columns = _key_of(db.reader, table)
        key = ", ".join(columns)
        values["before"] = self.before

        def among(name: str) -> str:
            fields = ", ".join(f"value ->> {at}" for at in range(len(columns)))
            return f"SELECT {fields} FROM json_each(:{name})"

        def following(reader: Connection, last: list[Any]) -> list[Any]:
            onward = f"({key}) > ({among('last')})" if last else "true"
            query = f"SELECT {key} FROM {table} WHERE {onward} AND ({where}) ORDER BY {key}"
            bindings = values | {"last": _json(last)}
            return reader.execute(f"{query} LIMIT {BATCH_ROWS}", bindings).fetchall()

        def delete(tx: Connection, keys: list[Any]) -> None:
            chosen = f"FROM {table} WHERE ({key}) IN ({among('keys')})"
            query = f"SELECT {row_bytes(tx, table)}, {key} {chosen} AND ({where})"
            found: list[Any] = tx.execute(query, values | {"keys": _json(keys)}).fetchall()
            for size, *row in found:
                if first:
                    first(tx, *row)
                self.items += 1
                self.row_bytes += size
            self.change(tx, f"DELETE {chosen}", {"keys": _json([row[1:] for row in found])})

        keys: list[Any] = []
        while keys := await db.read(partial(following, last=keys[-1:])):
            await self.step(partial(delete, keys=keys))

    def change(self, tx: Connection, sql: str, bindings: Any = ()) -> None:
        if isinstance(tx, Transaction):
            tx.execute(sql, bindings)

    def release(self, tx: Connection, sha256: str, *, others_going: int = 0) -> None:
        self.count_release(tx, sha256, others_going=others_going)
        if isinstance(tx, Transaction):
            self.core.blobs.release(tx, sha256)

    def count_release(self, tx: Connection, sha256: str, *, others_going: int = 0) -> None:
        """Before a blob is released. A dry run is told how many other users go later."""
        users = tx.execute("SELECT users FROM blobs WHERE sha256 = ?", (sha256,)).get
        if self.dry_run:
            self.released[sha256] += 1
        if users == (self.released[sha256] + others_going if self.dry_run else 1):
            self.file_bytes += bytes_on_disk(self.core.home.blobs / sha256)


def _key_of(db: Connection, table: str) -> list[str]:
    if not db.execute("SELECT wr FROM pragma_table_list(?)", (table,)).get:
        return ["rowid"]
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [str(name) for (name,) in db.execute(query, (table,))]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
