"""The memory slot on the box's own database."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import apsw
import msgspec

from agentbox.adapters.memory import keywords
from agentbox.adapters.memory.keywords import ID_BITS, Shelf, text_of
from agentbox.api.memory import Entry, Match, Stored
from agentbox.core.core import Core, Part
from agentbox.errors import Unavailable
from agentbox.identity.urn import Urn
from agentbox.storage.database import Database, Transaction
from agentbox.times import timestamp

if TYPE_CHECKING:
    from agentbox.adapters.memory.semantic import SemanticIndex

_IN_NAMESPACE = "namespace = (SELECT id FROM memory_namespaces WHERE (owner, name) = (?, ?))"
_DELETE = f"DELETE FROM memory_entries WHERE {_IN_NAMESPACE} AND key = ?"


class LocalMemory(Part):
    def __init__(self, core: Core) -> None:
        self._db, self._activity = core.db, core.activity
        model = core.settings.harness.embedding_model
        self._semantic = _semantic_index(core.db, model) if model else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._semantic.running() if self._semantic else nullcontext():
            yield

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        stored = Stored(key, namespace, timestamp(time.time()), memory_urn(owner, namespace, key))
        stems = keywords.stems(text_of(key, value))
        row = (
            key,
            stored.stored_at,
            len(stems),
            keywords.spaced(stems),
            msgspec.json.encode(value),
        )

        def store(tx: Transaction) -> int:
            shelf, write = tx.execute(
                "INSERT INTO memory_namespaces (owner, name, writes) VALUES (?, ?, 1) "
                "ON CONFLICT DO UPDATE SET writes = writes + 1 RETURNING id, writes",
                (owner, namespace),
            ).get
            tx.execute(_DELETE, (owner, namespace, key))
            tx.execute(
                "INSERT INTO memory_entries VALUES (?, ?, ?, ?, ?, ?, ?)",
                (shelf << ID_BITS | write, shelf, *row),
            )
            self._activity.record(tx, owner, "store", stored.urn)
            return int(shelf)

        shelf = await self._db.write(store)
        if self._semantic:
            self._semantic.catch_up(shelf)
        return stored

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        row = self._db.reader.execute(
            f"SELECT stored_at, value FROM memory_entries WHERE {_IN_NAMESPACE} AND key = ?",
            (owner, namespace, key),
        ).get
        urn = memory_urn(owner, namespace, key)
        return Entry(key, namespace, row[0], urn, msgspec.json.decode(row[1])) if row else None

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        row = self._db.reader.execute(
            "SELECT id, entries, words FROM memory_namespaces WHERE (owner, name) = (?, ?)",
            (owner, namespace),
        ).get
        if not row or not row[1] or not query.strip():
            return []
        shelf, stems = Shelf(*row), keywords.stems(query)
        blend = self._semantic and await self._semantic.blender(shelf, query)

        def search(reader: apsw.Connection) -> list[Match]:
            # Meaning can lift an entry that words alone would leave out.
            scores = keywords.scores(reader, shelf, stems, shelf.entries if blend else limit)
            if blend:
                scores = blend(reader, scores)
            rows = reader.execute(
                "SELECT e.id, e.key, e.value FROM json_each(?) j "
                "JOIN memory_entries e ON e.id = j.value ORDER BY j.key",
                (msgspec.json.encode(keywords.best(scores, limit)).decode(),),
            )
            return [
                Match(key, msgspec.json.decode(value), round(scores[entry], 6))
                for entry, key, value in rows
            ]

        return await self._db.read(search)

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        def delete(tx: Transaction) -> bool:
            if found := bool(tx.execute(f"{_DELETE} RETURNING 1", (owner, namespace, key)).get):
                self._activity.record(tx, caller, "delete", memory_urn(owner, namespace, key))
            return found

        return await self._db.write(delete)

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        rows = await self._db.query(
            f"SELECT key, stored_at FROM memory_entries WHERE {_IN_NAMESPACE} AND key > ? "
            "ORDER BY key LIMIT ?",
            (owner, namespace, after, limit),
        )
        return [Stored(key, namespace, at, memory_urn(owner, namespace, key)) for key, at in rows]


def _semantic_index(db: Database, model: str) -> "SemanticIndex":
    with needs_extra("semantic", "harness.embedding_model"):
        from agentbox.adapters.memory.semantic import SemanticIndex
    return SemanticIndex(db, model)


@contextmanager
def needs_extra(extra: str, setting: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as missing:
        raise Unavailable(
            f"{setting} needs {missing.name}. Install agentbox with its "
            f"extra `{extra}`, or take that setting out."
        ) from None


def memory_urn(owner: str, namespace: str, key: str) -> str:
    return str(Urn.named("memory", f"{namespace}.{key}", owner))
