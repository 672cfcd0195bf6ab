"""The way into the database: events wait for a shared commit, and are announced once synced."""

import asyncio
import logging
import time
from collections.abc import Callable
from math import inf

from agentbox.errors import AgentboxError
from agentbox.nostr import kinds
from agentbox.nostr.event import Event, encode
from agentbox.relay.connection.reasons import Outcome
from agentbox.relay.read_policy import audience_of
from agentbox.relay.store import batch, index_terms
from agentbox.relay.store.batch import Done, Entry
from agentbox.relay.store.filter_sql import as_json
from agentbox.storage.database import Database, Transaction

# Indexing costs far less in bulk, so it may lag by this many events while nobody is reading.
MOST_UNINDEXED = 2048
READING_SECONDS = 1
_Waiters = list[asyncio.Future[None]]

log = logging.getLogger(__name__)


class EventWriter:
    def __init__(self, db: Database, announce: Callable[[list[Entry]], None]) -> None:
        self._db, self._announce = db, announce
        salt, indexed, newest = db.reader.execute(
            "SELECT salt, indexed, max(indexed, searched, "
            "coalesce((SELECT max(seq) FROM relay_events), 0)) FROM relay_state"
        ).get
        self.terms = index_terms.Terms(salt)
        self.head: int = newest
        """The seq of the last event that was announced."""
        self.assigned: int = newest
        """The seq of the last event that was offered."""
        self.read_at = -inf
        self.written_at = time.monotonic()
        self.readers = 0
        self._unindexed: int = newest - indexed
        self._waiting: list[Entry] = []
        self._catching_up: _Waiters = []
        self._writing = False

    def add(self, event: Event, done: Done, *, vanishes: bool, delivered: bool) -> None:
        """`done` is called on the event loop, once the outcome is on disk."""
        self.assigned = seq = self.assigned + 1
        hashes = self.terms
        now = int(time.time())
        body = encode(event)
        sort_key = index_terms.sort_key(event)
        own_terms = hashes.of_event(event)
        name = kinds.address(event)
        address = None if name is None else hashes.address(name)
        author = hashes.author(event.pubkey)
        deleters = [*map(hashes.author, kinds.deleters(event))]
        claims = (event.id, sort_key, address, author, deleters)
        row = (
            seq,
            bytes.fromhex(event.id),
            sort_key,
            event.kind,
            author,
            audience_of(event),
            kinds.expiry(event),
            address,
            now,
            now if delivered else None,
            as_json(own_terms),
            body,
        )
        self._waiting.append(Entry(event, body, seq, address, claims, row, done, vanishes))
        self._wake()

    @property
    def is_indexed(self) -> bool:
        """While `readers` is above zero, this stays true once it is."""
        return not self._unindexed

    async def catch_up(self) -> None:
        """Index every event that is on disk."""
        waiter = asyncio.get_running_loop().create_future()
        self._catching_up.append(waiter)
        self._wake()
        await waiter

    def _wake(self) -> None:
        if not self._writing:
            self._writing = True
            asyncio.get_running_loop().call_soon(self._commit)

    def _commit(self) -> None:
        entries, self._waiting = self._waiting, []
        waiters, self._catching_up = self._catching_up, []
        self.written_at = now = time.monotonic()
        wanted = waiters or self.readers or now < self.read_at + READING_SECONDS
        indexing = bool(wanted) or self._unindexed + len(entries) > MOST_UNINDEXED
        if not indexing:
            self._unindexed += len(entries)

        def job(tx: Transaction) -> None:
            batch.write(tx, entries, self.terms)
            if indexing:
                batch.index(tx)
            tx.after_commit(lambda: self._committed(entries, waiters, indexed=indexing))

        def check(write: asyncio.Future[None]) -> None:
            if error := write.exception():
                self._failed(entries, waiters, error)

        self._db.write(job, heavy=True).add_done_callback(check)

    def _committed(self, entries: list[Entry], waiters: _Waiters, *, indexed: bool) -> None:
        if indexed:
            self._unindexed = 0
        self._commit_next()
        for waiter in waiters:
            if not waiter.cancelled():
                waiter.set_result(None)
        if entries:
            self.head = entries[-1].seq
        for entry in entries:
            entry.done(entry.event, entry.outcome)
        self._announce([entry for entry in entries if entry.outcome is Outcome.STORED])

    def _failed(self, entries: list[Entry], waiters: _Waiters, error: BaseException) -> None:
        self._commit_next()
        if not isinstance(error, AgentboxError):
            log.error("a batch of events was not stored", exc_info=error)
            error = AgentboxError("the relay could not write; the box's log says why")
        for waiter in waiters:
            if not waiter.cancelled():
                waiter.set_exception(error)
        for entry in entries:
            entry.done(entry.event, error)

    def _commit_next(self) -> None:
        self._writing = bool(self._waiting or self._catching_up)
        if self._writing:
            self._commit()
