"""The rows that can still be read in a damaged database, copied into a sound one."""

from collections.abc import Iterator
from typing import Any

import apsw

from agentbox.storage.connection import damaged, is_damage, write_checksums
from agentbox.storage.migrate import format_of, migrate
from agentbox.storage.zeroed import zeroed_condition

_ESSENTIAL = {"grants", "pods", "blobs", "stamp", "relay_state", "inbox_state"}
"""Without one of their rows, the other tables would be misread."""
_TABLES = """
SELECT name, wr FROM pragma_table_list
WHERE schema = 'main' AND type = 'table' AND name != 'sqlite_schema'
ORDER BY name = 'sqlite_sequence'
"""


def salvage(source: apsw.Connection, target: apsw.Connection) -> list[str]:
    """Gives the tables that have lost rows. Indexes are built anew."""
    migrate(target, to=format_of(source))
    target.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
    with target:
        tables: list[Any] = target.execute(_TABLES).fetchall()
        short = [name for name, keyed in tables if not _copy(source, target, name, keyed)]
        target.execute("INSERT INTO memory_index (memory_index) VALUES ('rebuild')")
        target.execute("UPDATE relay_state SET searched = 0")
    if lost := _ESSENTIAL.intersection(short):
        raise damaged(f"the table {min(lost)} cannot be read")
    if format_of(target) > 1:
        write_checksums(target)
    return short


def _copy(source: apsw.Connection, target: apsw.Connection, table: str, keyed: bool) -> bool:
    """Whether the table was whole. If not, read from each end up to the damage."""
    described: list[Any] = target.execute(
        "SELECT name, pk FROM pragma_table_info(?) ORDER BY pk", (table,)
    ).fetchall()
    keys = [f'"{name}"' for name, in_key in described if in_key] if keyed else ["rowid"]
    columns = ([] if keyed else keys) + [f'"{name}"' for name, _ in described]
    names = ", ".join(columns)
    marks = ", ".join("?" * len(columns))
    select = f"SELECT {names}, {zeroed_condition(target, table)} FROM {table} NOT INDEXED"
    is_whole = True

    def rows(direction: str) -> Iterator[Any]:
        nonlocal is_whole
        order = ", ".join(f"{key} {direction}" for key in keys)
        try:
            for *row, is_zeroed in source.execute(f"{select} ORDER BY {order}"):
                if is_zeroed:
                    is_whole = False
                else:
                    yield row
        except apsw.Error as error:
            if not is_damage(error):
                raise
            is_whole = False

    insert = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})"
    target.execute(f"DELETE FROM {table}")
    target.executemany(insert, rows("ASC"))
    if not is_whole:
        target.executemany(insert, rows("DESC"))
    return is_whole
