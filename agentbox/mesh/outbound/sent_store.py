"""Numbered mail that the box has sent, kept until its recipient admits or refuses it."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from agentbox.api.mesh import Sent, State
from agentbox.background import BackgroundWork, every
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound, TooLarge
from agentbox.mesh.blossom.links import check_attachments
from agentbox.mesh.inbound.admit import Admission
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol.sequence import MAX_REASON_CHARS, Floor, numbered
from agentbox.nostr.event import Rumor, encode
from agentbox.nostr.nip19 import npub
from agentbox.storage.database import Transaction

MAX_RUMOR_BYTES = 160_000  # Padded and encoded twice, it is a wrap of some 300 kB.
_PAGE_MESSAGES = 256
_PAGE_BYTES = 512 * 1024
_SHOWN = "id, kind, sender, recipient, state, reason, sent_at, expires_at"
_OPEN = "mesh_sent WHERE rumor IS NOT NULL AND peer = ?"


class Outgoing(NamedTuple):
    seq: int
    recipient: str
    expires_at: int
    rumor: Rumor


@dataclass
class SentMail(Part):
    """`peer` is always the key of a peer's operator."""

    core: Core
    peers: Peers
    admission: Admission
    on_queued: list[Callable[[str], object]] = field(default_factory=list)
    """Each gets the peer for which there is new mail."""
    on_refused: list[Callable[[Transaction, str, str, str], object]] = field(default_factory=list)
    """Each gets the peer, the id of a message that it has refused, and why."""
    _awaited: WeakValueDictionary[str, asyncio.Event] = field(default_factory=WeakValueDictionary)

    def background(self) -> Iterator[BackgroundWork]:
        yield every(1, self._expire)

    def restored(self, tx: Transaction) -> None:
        """The peers have counted further than the backup knows, so new mail starts new streams."""
        tx.execute("DELETE FROM mesh_streams_out")

    def put(self, tx: Transaction, draft: Rumor, recipient: str, kind: str, until: int) -> str:
        """Number a message, and queue it. One for a key of this box is judged at once."""
        if not self.peers.knows(recipient):
            raise NotFound(
                f"{npub(recipient)} is no key of this box or of a peer. "
                "Enrol its box with `agentbox peer add ALIAS`."
            )
        if (size := len(encode(draft))) > MAX_RUMOR_BYTES:
            raise TooLarge(f"The message takes {size} bytes, and the limit is {MAX_RUMOR_BYTES}.")
        check_attachments(self.core, draft)
        stream, number = tx.execute(
            "INSERT INTO mesh_streams_out (sender, recipient, stream, last) VALUES (?, ?, ?, 1) "
            "ON CONFLICT DO UPDATE SET last = last + 1 RETURNING stream, last",
            (draft.pubkey, recipient, secrets.token_hex(8)),
        ).get
        rumor = numbered(draft, stream, number)
        peer = self.peers.of(recipient)
        operator = peer.operator if peer else self.core.operator
        shown = (rumor.id, kind, rumor.pubkey, recipient, "queued", None, int(time.time()), until)
        tx.execute(
            f"INSERT INTO mesh_sent ({_SHOWN}, peer, stream, number, rumor) VALUES (?{', ?' * 11})",
            (*shown, operator, stream, number, encode(rumor)),
        )
        if peer:
            for listener in self.on_queued:
                tx.after_commit(partial(listener, operator))
        else:
            self.settle(tx, operator, {rumor.id: self.admission.judge(tx, rumor, recipient, None)})
        return rumor.id

    def find(self, message_id: str) -> Sent:
        if found := self._shown("id = ?", message_id):
            return found[0]
        raise NotFound("No message with that id was sent. `agentbox outbox` lists the latest.")

    def latest(self, sender: str | None, limit: int) -> list[Sent]:
        whose = "sender = ?2" if sender else "?2 IS NULL"
        return self._shown(f"{whose} ORDER BY seq DESC LIMIT ?1", limit, sender)[::-1]

    def next_news(self, message_id: str) -> asyncio.Event:
        """An event that is set when the message next gets a verdict or a reply."""
        return self._awaited.setdefault(message_id, asyncio.Event())

    def announce(self, *message_ids: str) -> None:
        for message_id in message_ids:
            if news := self._awaited.pop(message_id, None):
                news.set()

    def announce_all(self) -> None:
        self.announce(*self._awaited)

    def backlog(self, peer: str) -> int:
        return int(self.core.db.reader.execute(f"SELECT count(*) FROM {_OPEN}", (peer,)).get)

    def unconfirmed(self, peer: str) -> range:
        """The seqs from the first to the last that a relay has accepted, with no receipt yet."""
        accepted = f"FROM {_OPEN} AND state = 'accepted'"
        ends = f"SELECT (SELECT min(seq) {accepted}), (SELECT max(seq) {accepted})"
        first, last = self.core.db.reader.execute(ends, (peer, peer)).get
        return range(first, last + 1) if first else range(0)

    def page(self, peer: str, state: State, among: range = range(2**62)) -> list[Outgoing]:
        page = []
        size = 0
        rows = self.core.db.reader.execute(
            f"SELECT seq, recipient, expires_at, rumor FROM {_OPEN} AND state = ? "
            "AND seq >= ? AND seq < ? AND +expires_at >= ? ORDER BY seq LIMIT ?",
            (peer, state, among.start, among.stop, int(time.time()), _PAGE_MESSAGES),
        )
        for seq, recipient, until, rumor in rows:
            page.append(Outgoing(seq, recipient, until, msgspec.json.decode(rumor, type=Rumor)))
            size += len(rumor)
            if size > _PAGE_BYTES:
                rows.close()
                break
        return page

    async def floors(self, peer: str) -> list[Floor]:
        rows = await self.core.db.query(
            f"SELECT sender, recipient, stream, min(number) FROM {_OPEN} GROUP BY 1, 2, 3", (peer,)
        )
        return [Floor(*row) for row in rows]

    def mark_accepted(self, tx: Transaction, ids: list[str]) -> None:
        tx.executemany(
            "UPDATE mesh_sent SET state = 'accepted' WHERE id = ? AND state = 'queued'",
            [(message_id,) for message_id in ids],
        )

    def settle(self, tx: Transaction, peer: str, verdicts: dict[str, str]) -> None:
        """Each id has its refusal, or nothing if admitted. A late receipt corrects an expiry."""
        tx.executemany(
            "UPDATE mesh_sent SET state = iif(?2 = '', 'admitted', 'refused'), "
            "reason = nullif(?2, ''), rumor = NULL WHERE id = ?1 AND peer = ?3 "
            "AND (rumor IS NOT NULL OR state = 'expired' AND ?2 = '')",
            [(message_id, why[:MAX_REASON_CHARS], peer) for message_id, why in verdicts.items()],
        )
        for message_id, why in verdicts.items():
            for listener in self.on_refused if why else ():
                listener(tx, peer, message_id, why[:MAX_REASON_CHARS])
        tx.after_commit(partial(self.announce, *verdicts))

    async def _expire(self) -> None:
        now = int(time.time())
        overdue = "expires_at < ?"
        any_overdue = f"SELECT 1 FROM mesh_sent WHERE rumor IS NOT NULL AND {overdue} LIMIT 1"
        if self.core.db.reader.execute(any_overdue, (now,)).get:
            await self.core.db.write(
                lambda tx: self._end(tx, "no receipt came in time", overdue, now)
            )

    def give_up_on(self, tx: Transaction, keys: list[str]) -> None:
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
        tx.after_commit(self.announce_all)

    def _shown(self, clauses: str, *bindings: Any) -> list[Sent]:
        query = f"SELECT {_SHOWN} FROM mesh_sent WHERE {clauses}"
        rows = self.core.db.reader.execute(query, bindings)
        name_of = self.peers.name_of
        return [Sent(id, kind, by, to, name_of(to), *rest) for id, kind, by, to, *rest in rows]
