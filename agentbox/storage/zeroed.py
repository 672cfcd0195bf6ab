"""Rows whose end has been overwritten by zeros.

A page of zeros passes SQLite's checksum. SQLite refuses one anywhere else, but as the last page of
a long row it reads as data. BLOB columns hold JSON or hashes, which never end in a run of zeros.
"""

from collections.abc import Sequence
from contextlib import suppress

import apsw

READ_AT_START = ("grants", "peers", "triggers", "jobs")
"""A start checks only these, which do not grow with use. The rest are checked daily."""
_COLUMNS_OF_ANY_BYTES = {
    ("pod_resources", "body"),  # It has a CRC.
    ("work_chunks", "data"),  # Checked against its artifact's digest.
    ("deliveries", "record"),
    ("memory_vectors", "signs"),
    ("memory_vectors", "vector"),
}
_BLOB_COLUMNS = "SELECT name FROM pragma_table_info(?) WHERE type = 'BLOB'"
_TABLES = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"


def zeroed_condition(db: apsw.Connection, table: str) -> str:
    """SQL that is true of such a row of this table."""
    tests = [
        f"length({column}) > 0 AND substr({column}, -16) = zeroblob(min(length({column}), 16))"
        for (column,) in db.execute(_BLOB_COLUMNS, (table,))
        if (table, column) not in _COLUMNS_OF_ANY_BYTES
    ]
    return f"({' OR '.join(tests) or 'false'}) IS true"


def tables_with_zeroed_rows(db: apsw.Connection, among: Sequence[str] | None) -> list[str]:
    """With `None` for `among`, it reads most of the database."""
    found = []
    for table in among or [str(name) for (name,) in db.execute(_TABLES)]:
        query = f"SELECT 1 FROM {table} WHERE {zeroed_condition(db, table)} LIMIT 1"
        # Other damage is named by whatever needs that page, and the rest of the box goes on.
        with suppress(apsw.CorruptError, apsw.IOError):
            if db.execute(query).get:
                found.append(table)
    return found
