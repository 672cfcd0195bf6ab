"""Numbered mail that the box has sent, kept until its recipient admits or refuses it."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from agentbox.api.mesh import Sent, State
from agentbox.background import BackgroundWork, every
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound, TooLarge
from agentbox.mesh.inbound.admit import Arrivals
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol.sequence import MAX_REASON_CHARS, Floor, numbered
from agentbox.nostr.event import Rumor, encode
from agentbox.nostr.nip19 import npub
from agentbox.storage.database import Transaction

MAX_RUMOR_BYTES = 160_000  # Padded and encoded twice, it is a wrap of some 300 kB.
_PAGE_MESSAGES, _PAGE_BYTES = 256, 512 * 1024
_SHOWN = "id, kind, sender, recipient, state, reason, sent_at, expires_at"
_OPEN = "mesh_sent WHERE rumor IS NOT NULL AND peer = ?"


class Letter(NamedTuple):
    seq: int
    recipient: str
    expires_at: int
    rumor: Rumor


class SentMail(Part):
    """`peer` is always the key of a peer's operator."""

    def __init__(self, core: Core, peers: Peers, arrivals: Arrivals) -> None:
        self._core, self._peers, self._arrivals = core, peers, arrivals
        self.on_queued: Callable[[str], object] = lambda peer: None
        self._watchers: dict[str, set[asyncio.Event]] = {}
        peers.on_removal.append(self._give_up)

    def background(self) -> Iterator[BackgroundWork]:
        yield every(1, self._expire)

    def restored(self, tx: Transaction) -> None:
        """The peers have counted further than the backup knows, so new mail starts new streams."""
        tx.execute("DELETE FROM mesh_streams_out")

    def reaches(self, key: str) -> bool:
        return self._peers.of(key) is not None or self._peers.is_own(key)

    def put(self, tx: Transaction, draft: Rumor, recipient: str, kind: str, until: int) -> str:
        """Number a message, and queue it. One for a key of this box is judged at once."""
        if not self.reaches(recipient):
            raise NotFound(
                f"{npub(recipient)} is no key of this box or of a peer. "
                "Enrol its box with `agentbox peer add ALIAS`."
            )
        if (size := len(encode(draft))) > MAX_RUMOR_BYTES:
            raise TooLarge(f"The message takes {size} bytes, and the limit is {MAX_RUMOR_BYTES}.")
        stream, number = tx.execute(
            "INSERT INTO mesh_streams_out VALUES (?, ?, ?, 1) "
            "ON CONFLICT DO UPDATE SET last = last + 1 RETURNING stream, last",
            (draft.pubkey, recipient, secrets.token_hex(8)),
        ).get
        rumor, peer = numbered(draft, stream, number), self._peers.of(recipient)
        where = (rumor.pubkey, recipient, peer.operator if peer else self._core.operator)
        tx.execute(
            "INSERT INTO mesh_sent VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', NULL, ?)",
            (rumor.id, kind, *where, stream, number, int(time.time()), until, encode(rumor)),
        )
        if peer:
            tx.after_commit(lambda: self.on_queued(peer.operator))
        else:
            refusal = self._arrivals.judge(tx, rumor, recipient, None)
            self.settle(tx, self._core.operator, [(rumor.id, refusal)])
        return rumor.id

    def find(self, message_id: str) -> Sent:
        if found := self._shown("id = ?", message_id):
            return found[0]
        raise NotFound("No message with that id was sent. `agentbox outbox` lists the latest.")

    def latest(self, sender: str | None, limit: int) -> list[Sent]:
        whose = "sender = ?2" if sender else "?2 IS NULL"
        return self._shown(f"{whose} ORDER BY seq DESC LIMIT ?1", limit, sender)[::-1]

    @contextmanager
    def watching(self, message_id: str) -> Iterator[asyncio.Event]:
        """The event is set whenever there is news of the message."""
        watchers = self._watchers.setdefault(message_id, set())
        watchers.add(news := asyncio.Event())
        try:
            yield news
        finally:
            watchers.remove(news)
            if not watchers:
                del self._watchers[message_id]

    def announce(self, ids: Iterable[str] | None = None) -> None:
        """Tell those who watch these messages, or else everyone."""
        for message_id in self._watchers if ids is None else ids:
            for news in self._watchers.get(message_id, ()):
                news.set()

    def backlog(self, peer: str) -> int:
        return int(self._core.db.reader.execute(f"SELECT count(*) FROM {_OPEN}", (peer,)).get)

    def awaited(self, peer: str) -> range:
        """The seqs from the first to the last that a relay has accepted, with no receipt yet."""
        end = f"(SELECT {{}}(seq) FROM {_OPEN}1 AND state = 'accepted')"
        first, last = self._core.db.reader.execute(
            f"SELECT {end.format('min')}, {end.format('max')}", (peer,)
        ).get
        return range(first, last + 1) if first else range(0)

    def page(self, peer: str, state: State, among: range = range(2**62)) -> list[Letter]:
        letters, size = [], 0
        rows = self._core.db.reader.execute(
            f"SELECT seq, recipient, expires_at, rumor FROM {_OPEN} AND state = ? "
            "AND seq >= ? AND seq < ? AND +expires_at >= ? ORDER BY seq LIMIT ?",
            (peer, state, among.start, among.stop, int(time.time()), _PAGE_MESSAGES),
        )
        for seq, recipient, until, rumor in rows:
            letters.append(Letter(seq, recipient, until, msgspec.json.decode(rumor, type=Rumor)))
            if (size := size + len(rumor)) > _PAGE_BYTES:
                rows.close()
                break
        return letters

    async def floors(self, peer: str) -> list[Floor]:
        rows = await self._core.db.query(
            f"SELECT sender, recipient, stream, min(number) FROM {_OPEN} GROUP BY 1, 2, 3", (peer,)
        )
        return [Floor(*row) for row in rows]

    def mark_accepted(self, tx: Transaction, ids: list[str]) -> None:
        tx.executemany(
            "UPDATE mesh_sent SET state = 'accepted' WHERE id = ? AND state = 'queued'",
            [(message_id,) for message_id in ids],
        )

    def settle(self, tx: Transaction, peer: str, verdicts: list[tuple[str, str]]) -> None:
        """A verdict is an id, and the reason if it was refused. A late one corrects an expiry."""
        tx.executemany(
            "UPDATE mesh_sent SET state = iif(?2 = '', 'admitted', 'refused'), "
            "reason = nullif(?2, ''), rumor = NULL WHERE id = ?1 AND peer = ?3 "
            "AND (rumor IS NOT NULL OR state = 'expired' AND ?2 = '')",
            [(message_id, why[:MAX_REASON_CHARS], peer) for message_id, why in verdicts],
        )
        tx.after_commit(lambda: self.announce(message_id for message_id, _ in verdicts))

    async def _expire(self) -> None:
        def expire(tx: Transaction) -> None:
            self._end(tx, "no receipt came in time", overdue, now)

        overdue, now = "expires_at < ?", int(time.time())
        any_overdue = f"SELECT 1 FROM mesh_sent WHERE rumor IS NOT NULL AND {overdue} LIMIT 1"
        if self._core.db.reader.execute(any_overdue, (now,)).get:
            await self._core.db.write(expire)

    def _give_up(self, tx: Transaction, keys: list[str]) -> None:
        for key in keys:
            self._end(tx, "its recipient is no longer enrolled", "recipient = ?", key)
            tx.execute("DELETE FROM mesh_streams_out WHERE recipient = ?", (key,))

    def _end(self, tx: Transaction, why: str, which: str, value: str | int) -> None:
        """Not `refused`: a copy that a relay holds may still arrive."""
        tx.execute(
            "UPDATE mesh_sent SET state = 'expired', reason = ?, rumor = NULL "
            f"WHERE rumor IS NOT NULL AND {which}",
            (why, value),
        )
        tx.after_commit(self.announce)

    def _shown(self, clauses: str, *bindings: Any) -> list[Sent]:
        rows = self._core.db.reader.execute(
            f"SELECT {_SHOWN} FROM mesh_sent WHERE {clauses}", bindings
        )
        name_of = self._peers.name_of
        return [Sent(id, kind, by, to, name_of(to), *rest) for id, kind, by, to, *rest in rows]
