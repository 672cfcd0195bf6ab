"""The memory slot on the box's own database."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import apsw
import msgspec

from agentbox.adapters.memory import keywords
from agentbox.adapters.memory.keywords import ID_BITS, Namespace
from agentbox.api.memory import Entry, Match, Stored
from agentbox.core.core import Core
from agentbox.core.slots.memory import memory_urn
from agentbox.storage import terms
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

if TYPE_CHECKING:
    from agentbox.adapters.memory.semantic import SemanticIndex

_IN_NAMESPACE = "namespace = (SELECT id FROM memory_namespaces WHERE (owner, name) = (?, ?))"
_DELETE = f"DELETE FROM memory_entries WHERE {_IN_NAMESPACE} AND key = ?"


@dataclass
class LocalMemory:
    core: Core
    semantic: "SemanticIndex | None"

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        stored = Stored(key, namespace, timestamp(time.time()), memory_urn(owner, namespace, key))
        stems = terms.stems(terms.text_of(key, value))
        encoded = msgspec.json.encode(value)
        row = (key, stored.stored_at, len(stems), terms.spaced(stems), encoded)

        def store(tx: Transaction) -> int:
            namespace_id, write = tx.execute(
                "INSERT INTO memory_namespaces (owner, name, writes) VALUES (?, ?, 1) "
                "ON CONFLICT DO UPDATE SET writes = writes + 1 RETURNING id, writes",
                (owner, namespace),
            ).get
            tx.execute(_DELETE, (owner, namespace, key))
            tx.execute(
                "INSERT INTO memory_entries (id, namespace, key, stored_at, words, terms, value) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (namespace_id << ID_BITS | write, namespace_id, *row),
            )
            self.core.activity.record(tx, owner, "store", stored.urn)
            return int(namespace_id)

        namespace_id = await self.core.db.write(store)
        if self.semantic:
            self.semantic.catch_up(namespace_id)
        return stored

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        row = self.core.db.reader.execute(
            f"SELECT stored_at, value FROM memory_entries WHERE {_IN_NAMESPACE} AND key = ?",
            (owner, namespace, key),
        ).get
        urn = memory_urn(owner, namespace, key)
        return Entry(key, namespace, row[0], urn, msgspec.json.decode(row[1])) if row else None

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        row = self.core.db.reader.execute(
            "SELECT id, entries, words FROM memory_namespaces WHERE (owner, name) = (?, ?)",
            (owner, namespace),
        ).get
        if not row or not row[1] or not query.strip():
            return []
        totals = Namespace(*row)
        stems = terms.stems(query)
        cosines = self.semantic and await self.semantic.cosines(totals, query)

        def search(reader: apsw.Connection) -> list[Match]:
            # Meaning can lift an entry that words alone would leave out.
            scores = keywords.scores(reader, totals, stems, totals.entries if cosines else limit)
            if cosines:
                scores = keywords.blended(scores, cosines(reader, scores))
            rows = reader.execute(
                "SELECT e.id, e.key, e.value FROM json_each(?) j "
                "JOIN memory_entries e ON e.id = j.value ORDER BY j.key",
                (msgspec.json.encode(keywords.best(scores, limit)).decode(),),
            )
            return [
                Match(key, msgspec.json.decode(value), round(scores[entry], 6))
                for entry, key, value in rows
            ]

        return await self.core.db.read(search)

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        def delete(tx: Transaction) -> bool:
            if found := bool(tx.execute(f"{_DELETE} RETURNING 1", (owner, namespace, key)).get):
                self.core.activity.record(tx, caller, "delete", memory_urn(owner, namespace, key))
            return found

        return await self.core.db.write(delete)

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        rows = await self.core.db.query(
            f"SELECT key, stored_at FROM memory_entries WHERE {_IN_NAMESPACE} AND key > ? "
            "ORDER BY key LIMIT ?",
            (owner, namespace, after, limit),
        )
        return [Stored(key, namespace, at, memory_urn(owner, namespace, key)) for key, at in rows]
