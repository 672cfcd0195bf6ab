"""The activity log: one PROV-O record for each change of state, chained by hash."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, Literal

import apsw
import msgspec

from agentbox.api.system import ChainCheck
from agentbox.background import Changes
from agentbox.identity.did import did
from agentbox.identity.urn import ADDRESS_PREFIX, PREFIX, TERMS, Urn, content_address
from agentbox.storage.database import Database, Transaction
from agentbox.times import timestamp

Entry = dict[str, Any]
Follower = Literal["host", "events", "triggers"]

PAGE_ENTRIES = 100
GENESIS = "0" * 64
PROV_CONTEXT = {
    "@vocab": TERMS,
    "prov": "http://www.w3.org/ns/prov#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "activity_urn": "@id",
    "type": "@type",
    "owner_did": {"@type": "@id"},
    "subject_did": {"@id": "prov:wasAssociatedWith", "@type": "@id"},
    "object_urn": {"@id": "prov:influenced", "@type": "@id"},
    "evidence": {"@id": "prov:used", "@type": "@id"},
    "started_at": {"@id": "prov:startedAtTime", "@type": "xsd:dateTime"},
    "ended_at": {"@id": "prov:endedAtTime", "@type": "xsd:dateTime"},
}

_sorted_json = msgspec.json.Encoder(order="sorted").encode


def chain_hash(previous: str, entry: bytes) -> str:
    return sha256(previous.encode() + entry).hexdigest()


class ActivityLog:
    def __init__(self, db: Database, operator: str) -> None:
        self._db = db
        self._operator = operator
        self._changes = Changes()

    def record(
        self,
        tx: Transaction,
        actor: str | None,
        verb: str,
        target: str,
        *,
        outcome: Literal["ok", "skip", "error"] = "ok",
        evidence: Sequence[str] = (),
        started_at: float | None = None,
        named: Urn | None = None,
        filed_as: Mapping[str, str | None] | None = None,
        **details: str | int | bool | None,
    ) -> str:
        """Append to the log in the transaction that makes the change, and give the new URN.

        The actor is a hex key, or `None` for a caller without one, whose act is then filed under
        the operator. The log is never edited, so give names and digests, never content.
        The URN is `named` where a contract says how to mint it. A dispatched event is `filed_as`
        its own kind, session_id and execution_id.
        """
        last = tx.execute("SELECT seq, hash FROM activity ORDER BY seq DESC LIMIT 1").fetchone()
        seq, previous = (last[0] + 1, last[1]) if last else (0, GENESIS)
        owner = actor or self._operator
        now = timestamp(time.time())
        payload = {
            **details,
            "type": "prov:Activity",
            "owner_did": did(owner),
            "subject_did": actor and did(actor),
            "action_verb": verb,
            "object_urn": target,
            "outcome": outcome,
            "evidence": evidence,
            "started_at": timestamp(started_at) if started_at else now,
            "ended_at": now,
        }
        address = named.local if named else content_address(_sorted_json([previous, payload]))
        urn = payload["activity_urn"] = f"{PREFIX}activity:{owner}:{address}"
        fields = {"seq": seq, "ts": now, "kind": verb, "session_id": None, "execution_id": None}
        entry = _sorted_json({**fields, **(filed_as or {}), "payload": payload})
        row = (seq, _number(address), chain_hash(previous, entry), entry)
        tx.execute("INSERT INTO activity (seq, address, hash, entry) VALUES (?, ?, ?, ?)", row)
        tx.after_commit(self._changes.announce)
        return urn

    def first_seq(self) -> int:
        """0 until the start of the log is pruned."""
        return int(self._db.reader.execute("SELECT seq FROM activity_start").get)

    def last_seq(self, tx: Transaction | None = None) -> int:
        """-1 while the log is empty."""
        sql = "SELECT coalesce(max(seq), -1) FROM activity"
        return int((tx or self._db.reader).execute(sql).get)

    async def beyond(self, seq: int) -> None:
        """Return once an entry after `seq` is committed."""
        while self.last_seq() <= seq:
            await self._changes.next()

    async def follow(
        self, after: int, *, wait: bool = True, max_behind: int | None = None
    ) -> AsyncIterator[list[Entry]]:
        """The entries after a seq, in pages, at the reader's own pace, so a slow one holds nothing.

        Without `wait`, it ends where the log does. With `max_behind`, older entries are skipped.
        """
        while wait or after < self.last_seq():
            await self.beyond(after)
            if max_behind is not None:
                after = max(after, self.last_seq() - max_behind)
            entries = self.page(PAGE_ENTRIES, after)
            after = entries[-1]["seq"]
            yield entries
            await asyncio.sleep(0)  # A long backlog must not hold up the event loop.

    def cursors(self, follower: Follower) -> dict[str, int]:
        """The last seq that each of a follower's servers has had, by URL."""
        sql = "SELECT url, seq FROM activity_cursors WHERE follower = ?"
        return dict(self._db.reader.execute(sql, (follower,)))

    def save_cursor(self, tx: Transaction, follower: Follower, url: str, seq: int) -> None:
        sql = "INSERT OR REPLACE INTO activity_cursors (follower, url, seq) VALUES (?, ?, ?)"
        tx.execute(sql, (follower, url, seq))

    def forget_cursors(self, tx: Transaction, follower: Follower) -> None:
        tx.execute("DELETE FROM activity_cursors WHERE follower = ?", (follower,))

    def page(self, limit: int, after: int | None = None) -> list[Entry]:
        """The entries that follow `after`, or else the latest, oldest first."""
        if after is None:
            return self._entries("ORDER BY a.seq DESC LIMIT ?", limit)[::-1]
        return self._entries("WHERE a.seq > ? ORDER BY a.seq LIMIT ?", after, limit)

    def find(self, urn: Urn) -> list[Entry]:
        found = self._entries("WHERE a.address = ?", _number(urn.local)) if urn.is_addressed else []
        return [entry for entry in found if entry["payload"]["activity_urn"] == str(urn)]

    async def check(self) -> ChainCheck:
        return await self._db.read(check_chain)

    def _entries(self, clauses: str, *bindings: int) -> list[Entry]:
        rows = self._db.reader.execute(
            "SELECT a.entry, a.hash, coalesce(before.hash, (SELECT prev_hash FROM activity_start)) "
            "FROM activity a "
            f"LEFT JOIN activity before ON before.seq = a.seq - 1 {clauses}",
            bindings,
        )
        return [
            msgspec.json.decode(entry) | {"prev_hash": previous, "hash": digest}
            for entry, digest, previous in rows
        ]


def _number(address: str) -> int:
    return int(address.removeprefix(ADDRESS_PREFIX), 16)


def check_chain(reader: apsw.Connection) -> ChainCheck:
    first, tail = 0, GENESIS
    if reader.table_exists("main", "activity_start"):  # Format 1 had none.
        first, tail = reader.execute("SELECT seq, prev_hash FROM activity_start").get
    due = first
    for seq, digest, entry in reader.execute("SELECT seq, hash, entry FROM activity ORDER BY seq"):
        if seq != due or digest != chain_hash(tail, entry):
            reason = "an entry is missing" if seq != due else "an entry was altered"
            return ChainCheck(False, due - first, due, reason, tail_hash=tail, pruned=first)
        tail = digest
        due += 1
    return ChainCheck(True, due - first, None, None, tail_hash=tail, pruned=first)
