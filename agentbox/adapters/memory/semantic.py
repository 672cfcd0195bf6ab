"""Search by meaning.

Entries are embedded in the background, so a write never waits for the model. Only the signs of
each vector stay in memory; they pick a shortlist, whose full vectors are then read.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import apsw
import msgspec
import numpy as np
from numpy.typing import NDArray

from agentbox.adapters.memory.embedding_model import LazyModel, Model
from agentbox.adapters.memory.keywords import Cosines, Namespace, Scores, id_range
from agentbox.background import Background
from agentbox.core.core import Part
from agentbox.errors import Unavailable
from agentbox.storage.database import Database, Transaction
from agentbox.storage.terms import text_of

BATCH = 32
SHORTLIST = 200
CATCH_UP_SECONDS = 2
LOAD_AGAIN_SECONDS = 300

Vector = NDArray[np.float32]
Signs = tuple[NDArray[np.int64], NDArray[np.uint64]]
"""Entries' ids, and their signs with one row for each 64 dimensions."""

log = logging.getLogger(__name__)


class SemanticIndex(Part):
    def __init__(self, db: Database, model: LazyModel) -> None:
        self._db = db
        self.model = model
        self._background = Background()
        self._workers: dict[int, asyncio.Task[None]] = {}
        self._signs: dict[int, Signs] = {}
        self._load_again_at = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        reader = self._db.reader
        is_of_another_model = "SELECT model != ? FROM memory_vectors LIMIT 1"
        if reader.execute(is_of_another_model, (self.model.name,)).get:
            await self._db.write(lambda tx: tx.execute("DELETE FROM memory_vectors"), heavy=True)
        async with self._background:
            for (namespace,) in reader.execute("SELECT id FROM memory_namespaces"):
                self.catch_up(namespace)
            yield

    def catch_up(self, namespace: int) -> asyncio.Task[None]:
        if namespace not in self._workers or self._workers[namespace].done():
            self._workers[namespace] = self._background.start(self._embed_new(namespace))
        return self._workers[namespace]

    async def cosines(self, namespace: Namespace, query: str) -> Cosines:
        model = await self.model.loaded()
        # A new entry is found at once. A long backlog is found by its words meanwhile.
        await asyncio.wait([self.catch_up(namespace.id)], timeout=CATCH_UP_SECONDS)
        return await self._comparing(model, namespace, query)

    async def cosines_if_ready(self, namespace: Namespace, query: str) -> Cosines | None:
        """The same for a turn, which waits neither for a download nor for a backlog."""
        if not self.model.ready and time.monotonic() > self._load_again_at:
            self._load_again_at = time.monotonic() + LOAD_AGAIN_SECONDS
            await asyncio.wait(
                [self._background.start(self.model.loaded())], timeout=CATCH_UP_SECONDS
            )
        if (model := self.model.ready) is None:
            return None
        self.catch_up(namespace.id)
        return await self._comparing(model, namespace, query)

    async def _comparing(self, model: Model, namespace: Namespace, query: str) -> Cosines:
        return partial(self._cosines, namespace, await asyncio.to_thread(model.embed, query))

    async def _embed_new(self, namespace: int) -> None:
        while rows := _rows(
            self._db.reader,
            # The key of a passage that recall keeps is only a number.
            "SELECT id, iif(kind IS NULL, key, ''), value FROM memory_entries "
            "LEFT JOIN recall_passages USING (id) WHERE id <= ?2 AND id > coalesce("
            "(SELECT max(id) FROM memory_vectors WHERE id BETWEEN ?1 AND ?2), ?1) "
            "ORDER BY id LIMIT ?3",
            (*id_range(namespace), BATCH),
        ):
            try:
                model = await self.model.loaded()
            except Unavailable as error:
                log.warning("%s", error)
                return
            texts = {entry: text_of(key, msgspec.json.decode(value)) for entry, key, value in rows}
            vectors = await asyncio.to_thread(list, map(model.embed, texts.values()))
            await self._db.write(partial(self._keep, vectors=zip(texts, vectors, strict=True)))

    def _keep(self, tx: Transaction, vectors: Iterable[tuple[int, Vector]]) -> None:
        for entry, vector in vectors:
            signs = _signs_of(vector).tobytes()
            tx.execute(
                "INSERT INTO memory_vectors (id, model, signs, vector) "
                "SELECT id, ?, ?, ? FROM memory_entries WHERE id = ?",
                (self.model.name, signs, vector.astype("<f2").tobytes(), entry),
            )

    def _cosines(
        self, namespace: Namespace, query: Vector, reader: apsw.Connection, entries: Collection[int]
    ) -> Scores:
        shortlist = {*entries, *self._nearest(reader, namespace, _signs_of(query))}
        ids, joined = _joined(
            reader,
            "SELECT v.id, vector AS data "
            "FROM json_each(?) j JOIN memory_vectors v ON v.id = j.value",
            (msgspec.json.encode(shortlist).decode(),),
        )
        vectors = np.frombuffer(joined, "<f2").reshape(-1, len(query))
        return dict(zip(ids, (vectors @ query).tolist(), strict=True))

    def _nearest(
        self, reader: apsw.Connection, namespace: Namespace, query: NDArray[np.uint64]
    ) -> list[int]:
        empty: Signs = np.empty(0, np.int64), np.empty((len(query), 0), np.uint64)
        ids, signs = self._signs.get(namespace.id, empty)
        if len(ids) > namespace.entries * 1.1:  # Deleted entries would crowd the shortlist.
            ids, signs = empty
        first, last = id_range(namespace.id)
        new_ids, joined = _joined(
            reader,
            "SELECT id, signs AS data FROM memory_vectors WHERE id > ? AND id <= ?",
            (int(ids[-1]) if len(ids) else first, last),
        )
        if new_ids:
            added = np.frombuffer(joined, np.uint64).reshape(len(new_ids), -1)
            ids = np.append(ids, new_ids)
            signs = np.ascontiguousarray(np.hstack([signs, added.T]))
            self._signs[namespace.id] = ids, signs
        if len(ids) > SHORTLIST:
            distances = np.bitwise_count(signs ^ query[:, None]).sum(axis=0, dtype=np.uint16)
            ids = ids[np.argpartition(distances, SHORTLIST)[:SHORTLIST]]
        return list(ids.tolist())


def _rows(reader: apsw.Connection, sql: str, bindings: tuple[int | str, ...]) -> list[Any]:
    return reader.execute(sql, bindings).fetchall()


def _joined(
    reader: apsw.Connection, sql: str, bindings: tuple[int | str, ...]
) -> tuple[list[int], bytes]:
    """Each `id`, and all `data`. As one row, since a thread has to win the GIL back for each."""
    ids, data = reader.execute(
        f"SELECT json_group_array(id), CAST(group_concat(data, '') AS BLOB) FROM ({sql})", bindings
    ).get
    return msgspec.json.decode(ids, type=list[int]), data or b""


def _signs_of(vector: Vector) -> NDArray[np.uint64]:
    return np.packbits(np.pad(vector > 0, (0, -len(vector) % 64))).view(np.uint64)
