"""The index's rows. A shelf holds all that one key may recall, for the operator or for one guest.

It is a namespace of the local memory tables, and so has their keyword and vector search.
Passages that follow one another get ids that do too, within blocks, so that ranking finds a
passage's neighbours with no look-up.
"""

from collections.abc import Iterable
from typing import NamedTuple

import apsw
import msgspec

from agentbox.adapters.memory.keywords import ID_BITS, Namespace, id_range
from agentbox.api.memory import Kind
from agentbox.recall.passages import Passage
from agentbox.storage.database import Transaction
from agentbox.storage.terms import spaced

OWNER = "recall"
BLOCK = 64
REACH = 2
"""How far a passage's neighbours reach on each side."""

_PASSAGE = "p.kind, e.stored_at, CAST(e.value AS TEXT) ->> '$', p.speaker, p.message, p.piece"
_JOINED = "JOIN memory_entries e ON e.id = p.id JOIN recall_sources s ON s.id = p.source"
_FOUND = f"SELECT p.id, s.namespace, s.name, s.version, {_PASSAGE}"
_SOURCE = "(shelf, namespace, name) = (?, ?, ?)"


class Source(NamedTuple):
    namespace: str
    """Empty for a document of the operator's pod."""
    name: str
    """A memory's key, or a document's path."""


class Found(NamedTuple):
    id: int
    source: Source
    version: str
    passage: Passage


class Update(NamedTuple):
    """The first `kept` of a source's passages stay, and `added` follow. With no version it goes."""

    source: Source
    version: str | None
    listed: str | None
    kept: int
    added: list[tuple[Passage, list[str]]]
    """Each with its terms."""


def shelves(db: apsw.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT name, id FROM memory_namespaces WHERE owner = ?", (OWNER,)))


def add_shelf(tx: Transaction, name: str) -> int:
    shelf: int = tx.execute(
        "INSERT INTO memory_namespaces (owner, name) VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET name = name RETURNING id",
        (OWNER, name),
    ).get
    return shelf


def empty_shelf(tx: Transaction, shelf: int) -> None:
    tx.execute("DELETE FROM memory_entries WHERE namespace = ?", (shelf,))
    tx.execute("DELETE FROM recall_sources WHERE shelf = ?", (shelf,))


def totals(db: apsw.Connection, shelf: int) -> Namespace:
    row = db.execute("SELECT id, entries, words FROM memory_namespaces WHERE id = ?", (shelf,)).get
    return Namespace(*row)


def namespaces(db: apsw.Connection, owner: str) -> list[str]:
    """Of a key's memories. An external slot cannot list them, so the box notes them here too."""
    rows = db.execute("SELECT name FROM memory_namespaces WHERE owner = ?", (owner,))
    return [name for (name,) in rows]


def listed(db: apsw.Connection, shelf: int) -> dict[Source, str]:
    rows = db.execute(
        "SELECT namespace, name, listed FROM recall_sources WHERE shelf = ?", (shelf,)
    )
    return {Source(namespace, name): stamp for namespace, name, stamp in rows}


def version(db: apsw.Connection, shelf: int, source: Source) -> str | None:
    sql = f"SELECT version FROM recall_sources WHERE {_SOURCE}"
    stored: str | None = db.execute(sql, (shelf, *source)).get
    return stored


def passages(db: apsw.Connection, shelf: int, source: Source) -> list[Passage]:
    rows = db.execute(
        f"SELECT {_PASSAGE} FROM recall_passages p {_JOINED} "
        "WHERE (s.shelf, s.namespace, s.name) = (?, ?, ?) ORDER BY p.id",
        (shelf, *source),
    )
    return [Passage(*row) for row in rows]


def found(db: apsw.Connection, ids: Iterable[int]) -> list[Found]:
    """In the given order."""
    sql = f"{_FOUND} FROM json_each(?) j JOIN recall_passages p ON p.id = j.value {_JOINED}"
    return _as_found(db.execute(f"{sql} ORDER BY j.key", (_as_json(list(ids)),)))


def latest(db: apsw.Connection, shelf: int, kind: Kind, count: int) -> list[Found]:
    """The first passage of each of the sources that were indexed last."""
    rows = db.execute(
        f"{_FOUND} FROM recall_passages p {_JOINED} "
        "WHERE p.kind = ? AND p.piece = 0 AND p.id BETWEEN ? AND ? ORDER BY p.id DESC LIMIT ?",
        (kind, *id_range(shelf), count),
    )
    return _as_found(rows)


def newest_first(
    db: apsw.Connection, shelves: list[int], kinds: list[Kind], skip: int, limit: int
) -> tuple[list[Found], int]:
    """One page, and how many there are on all."""
    source = (
        f"FROM recall_passages p {_JOINED} "
        "WHERE p.piece = 0 AND p.kind IN (SELECT value FROM json_each(?)) "
        "AND s.shelf IN (SELECT value FROM json_each(?))"
    )
    which = _as_json(kinds), _as_json(shelves)
    page = f"{_FOUND} {source} ORDER BY e.stored_at DESC, p.id DESC LIMIT ? OFFSET ?"
    found = _as_found(db.execute(page, (*which, limit, skip)))
    return found, db.execute(f"SELECT count(*) {source}", which).get


def update(tx: Transaction, shelf: int, change: Update) -> None:
    source = tx.execute(
        "INSERT INTO recall_sources (shelf, namespace, name, version, listed) "
        "VALUES (?1, ?2, ?3, ?4, coalesce(?5, '')) "
        "ON CONFLICT DO UPDATE SET version = ?4, listed = coalesce(?5, '') RETURNING id",
        (shelf, *change.source, change.version or "", change.listed),
    ).get
    tx.execute(
        "DELETE FROM memory_entries WHERE id IN "
        "(SELECT id FROM recall_passages WHERE source = ? ORDER BY id LIMIT -1 OFFSET ?)",
        (source, change.kept),
    )
    if change.version is None:
        tx.execute("DELETE FROM recall_sources WHERE id = ?", (source,))
    elif change.added:
        _append(tx, shelf, source, change.added)


def _append(
    tx: Transaction, shelf: int, source: int, added: list[tuple[Passage, list[str]]]
) -> None:
    written = tx.execute("SELECT writes FROM memory_namespaces WHERE id = ?", (shelf,)).get
    last = tx.execute("SELECT max(id) FROM recall_passages WHERE source = ?", (source,)).get
    follows_on = last == shelf << ID_BITS | written
    first = written + 1 if follows_on else (written + REACH + BLOCK) // BLOCK * BLOCK
    for number, (passage, terms) in enumerate(added, first):
        entry = shelf << ID_BITS | number
        text = msgspec.json.encode(passage.text)
        tx.execute(
            "INSERT INTO memory_entries (id, namespace, key, stored_at, words, terms, value) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (entry, shelf, str(number), passage.date, len(terms), spaced(terms), text),
        )
        tx.execute(
            "INSERT INTO recall_passages (id, source, kind, speaker, message, piece) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (entry, source, passage.kind, passage.speaker, passage.message, passage.piece),
        )
    last_number = first + len(added) - 1
    tx.execute("UPDATE memory_namespaces SET writes = ? WHERE id = ?", (last_number, shelf))


def _as_found(rows: apsw.Cursor) -> list[Found]:
    return [Found(row[0], Source(*row[1:3]), row[3], Passage(*row[4:])) for row in rows]


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
