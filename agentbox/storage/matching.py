"""The rows whose text holds some words, by pages and with their count."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import apsw


class Page(NamedTuple):
    rows: list[Any]
    total: int
    next: int | None


@dataclass
class Search:
    tables: str
    key: str
    """A column of numbers that grow as rows are added."""
    text: str
    """The SQL expression that is searched."""
    columns: str

    def page(
        self,
        db: apsw.Connection,
        query: str,
        before: int | None,
        limit: int,
        equal: dict[str, Any] | None = None,
    ) -> Page:
        """Newest first. `equal` gives expressions their values, and `None` allows any."""
        tests = [(f"{sql} = ?", value) for sql, value in (equal or {}).items() if value is not None]
        for word in query.casefold().split():
            # SQLite folds only ASCII by itself, and that is many times faster than asking Python.
            fold = "lower" if word.isascii() else "casefold"
            tests.append((f"instr({fold}({self.text}), ?)", word))
        if not query.isascii():
            db.create_scalar_function("casefold", _casefold, 1, deterministic=True)
        source = f"FROM {self.tables} WHERE {' AND '.join(sql for sql, _ in tests) or 'true'}"
        values = [value for _, value in tests]
        rows = db.execute(
            f"SELECT {self.key}, {self.columns} {source} AND {self.key} < ? "
            f"ORDER BY {self.key} DESC LIMIT ?",
            (*values, before or 2**62, limit + 1),
        ).fetchall()
        last: Any = rows[limit - 1][0] if len(rows) > limit else None
        return Page(rows[:limit], db.execute(f"SELECT count(*) {source}", values).get, last)


def _casefold(*text: Any) -> str:
    return str(*text).casefold()
