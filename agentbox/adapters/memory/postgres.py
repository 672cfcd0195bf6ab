"""Memory in PostgreSQL with pgvector. Boxes share one table, since every owner's key is unique."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import asyncpg
import msgspec

from agentbox.adapters.backend import SECONDS, down
from agentbox.adapters.memory import keywords
from agentbox.api.memory import Entry, Match, Stored
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import memory_urn
from agentbox.storage.terms import stems, text_of
from agentbox.times import timestamp

if TYPE_CHECKING:
    from agentbox.adapters.memory.embedding_model import LazyModel

CONNECTIONS = 8
_SPLIT_ANEW = 2
"""A term that marks a row as split into words as now. Older rows differ outside ASCII."""

# Names and values are bytes, because PostgreSQL's text cannot hold a NUL.
_SCHEMA = """
SELECT pg_advisory_xact_lock(hashtext('agentbox_memory'));
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE IF NOT EXISTS agentbox_memory (
    owner text, namespace bytea, key bytea,
    stored_at text NOT NULL, value bytea NOT NULL, terms bigint[] NOT NULL,
    model text, embedding vector,
    PRIMARY KEY (owner, namespace, key)
);
CREATE INDEX IF NOT EXISTS agentbox_memory_terms ON agentbox_memory USING gin (terms);
"""
_IN_NAMESPACE = "owner = $1 AND namespace = $2"
_STORE = """
INSERT INTO agentbox_memory (owner, namespace, key, stored_at, value, terms, model, embedding)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8::text::vector)
ON CONFLICT (owner, namespace, key) DO UPDATE SET (stored_at, value, terms, model, embedding) =
    (excluded.stored_at, excluded.value, excluded.terms, excluded.model, excluded.embedding)
"""
_SPLIT_OTHERWISE = rf"""
SELECT key, value FROM agentbox_memory WHERE {_IN_NAMESPACE} AND key > $3
    AND {_SPLIT_ANEW} != ALL (terms) AND encode(key || value, 'escape') ~ '\\[23]'
ORDER BY key LIMIT 100
"""
_SEARCH = f"""
WITH hits AS (
    SELECT term, key FROM unnest($3::bigint[]) term, LATERAL (
        SELECT key FROM agentbox_memory WHERE terms @> ARRAY[term] LIMIT {keywords.POSTINGS}
    ) holders
), weights AS (
    SELECT term, ln(1 + {keywords.POSTINGS}::float / count(*)) weight FROM hits GROUP BY term
), shortlist AS (
    (SELECT key FROM hits JOIN weights USING (term)
     GROUP BY key ORDER BY sum(weight) DESC LIMIT {keywords.SHORTLIST})
    UNION
    (SELECT key FROM agentbox_memory WHERE {_IN_NAMESPACE} AND model = $4
     ORDER BY embedding <=> $5::text::vector LIMIT {keywords.SHORTLIST})
), scored AS (
    SELECT key, value, stored_at,
        (SELECT sum(weight) FROM weights WHERE term = ANY (terms))
            / (10 + ln(1 + cardinality(terms))) words,
        CASE WHEN model = $4 THEN 1 - (embedding <=> $5::text::vector) END meaning
    FROM agentbox_memory JOIN shortlist USING (key) WHERE {_IN_NAMESPACE}
)
SELECT key, value, {1 - keywords.MEANING_SHARE:.2f} * coalesce(words / max(words) OVER (), 0)
    + {keywords.MEANING_SHARE} * coalesce(meaning, 0) score
FROM scored ORDER BY score DESC, stored_at DESC LIMIT $6
"""


@dataclass
class PostgresMemory(Part):
    core: Core
    secret: str
    model: "LazyModel | None"
    _pool: Any = None
    _resplit: set[tuple[str, str]] = field(default_factory=set)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._pool = await asyncpg.create_pool(
            min_size=0, max_size=CONNECTIONS, connect=self._connect, reset=_keep_session
        )
        try:
            yield
        finally:
            self._pool.terminate()

    async def probe(self) -> None:
        await self._fetch("SELECT FROM agentbox_memory LIMIT 0")

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        text = text_of(key, value)
        now = timestamp(time.time())
        terms = [*_terms(owner, namespace, text), _SPLIT_ANEW]
        row = (key.encode(), now, msgspec.json.encode(value), terms)
        await self._fetch(_STORE, owner, namespace.encode(), *row, *await self._meaning(text))
        return Stored(key, namespace, now, memory_urn(owner, namespace, key))

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        sql = f"SELECT stored_at, value FROM agentbox_memory WHERE {_IN_NAMESPACE} AND key = $3"
        for at, value in await self._fetch(sql, owner, namespace.encode(), key.encode()):
            urn = memory_urn(owner, namespace, key)
            return Entry(key, namespace, at, urn, msgspec.json.decode(value))
        return None

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        if not query.strip():
            return []
        if (owner, namespace) not in self._resplit:
            await self._split_anew(owner, namespace)
        terms = _terms(owner, namespace, query)[: keywords.MAX_QUERY_STEMS]
        rows = await self._fetch(
            _SEARCH, owner, namespace.encode(), terms, *await self._meaning(query), limit
        )
        return [Match(key.decode(), msgspec.json.decode(v), round(s, 6)) for key, v, s in rows]

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        sql = f"DELETE FROM agentbox_memory WHERE {_IN_NAMESPACE} AND key = $3 RETURNING 1"
        return bool(await self._fetch(sql, owner, namespace.encode(), key.encode()))

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        rows = await self._fetch(
            f"SELECT key, stored_at FROM agentbox_memory WHERE {_IN_NAMESPACE} AND key > $3 "
            "ORDER BY key LIMIT $4",
            *(owner, namespace.encode(), after.encode(), limit),
        )
        named = ((key.decode(), at) for key, at in rows)
        return [Stored(key, namespace, at, memory_urn(owner, namespace, key)) for key, at in named]

    async def _split_anew(self, owner: str, namespace: str) -> None:
        update = (
            f"UPDATE agentbox_memory SET terms = $5 WHERE {_IN_NAMESPACE} "
            "AND (key, value) = ($3, $4)"
        )
        where = (owner, namespace.encode())
        key = b""
        while rows := await self._fetch(_SPLIT_OTHERWISE, *where, key):
            for key, value in rows:
                terms = _terms(owner, namespace, text_of(key.decode(), msgspec.json.decode(value)))
                await self._fetch(update, *where, key, value, [*terms, _SPLIT_ANEW])
        self._resplit.add((owner, namespace))

    async def _meaning(self, text: str) -> tuple[str | None, str | None]:
        """The model's name, and the text's vector as pgvector reads it."""
        if self.model is None:
            return None, None
        vector = await asyncio.to_thread((await self.model.loaded()).embed, text)
        return self.model.name, msgspec.json.encode(vector.tolist()).decode()

    async def _fetch(self, sql: str, *bindings: object) -> list[Any]:
        try:
            async with asyncio.timeout(SECONDS):
                return list(await self._pool.fetch(sql, *bindings))
        except TimeoutError:
            raise down("memory", f"PostgreSQL did not answer in {SECONDS} s") from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise down("memory", f"PostgreSQL: {self.core.privacy.mask(str(error))}") from None

    async def _connect(self, *_: object, **options: Any) -> Any:
        if not (url := self.core.secret(self.secret)):
            raise down("memory", f"it needs a URL; run `agentbox secret set {self.secret}`")
        try:
            connection = await asyncpg.connect(url, **options)
        except (ValueError, asyncpg.ClientConfigurationError):  # Its text may quote the password.
            raise down("memory", f"{self.secret} is not a postgresql:// URL") from None
        try:
            # A role that may only use the table cannot run even IF NOT EXISTS.
            if not await connection.fetchval("SELECT to_regclass('agentbox_memory') IS NOT NULL"):
                await connection.execute(_SCHEMA)
        except BaseException:
            connection.terminate()
            raise
        return connection


async def _keep_session(_: object) -> None:
    """No statement changes the session, so the pool's reset would only cost a round trip."""


def _terms(owner: str, namespace: str, text: str) -> list[int]:
    """A number for each stem. They differ by namespace, so a search reads no other's postings."""
    distinct = dict.fromkeys(stems(text))
    digests = (blake2b(f"{owner} {stem} {namespace}".encode(), digest_size=8) for stem in distinct)
    return [int.from_bytes(digest.digest(), signed=True) for digest in digests]
