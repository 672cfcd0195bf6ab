"""Sending records to peers.

A task's records pass through its requester's box, which gives them to the other participants. So a
worker and a verifier need not be peers of one another.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import msgspec
from apsw import Connection
from msgspec import Meta, Struct

from agentbox.api import work_records as wire
from agentbox.api.mesh import Peer
from agentbox.api.work_records import Artifact, Hex
from agentbox.api.work_snapshots import BATCH_PIECES
from agentbox.errors import Unavailable
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.nostr.event import sign
from agentbox.storage.database import Transaction, Write, together
from agentbox.work.model.records import Record, members_of, named_in
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.signers import SERVICES
from agentbox.work.store import queries

SIGNAL = 8656
"""What two boxes say about a transfer. It is never evidence, and is not kept."""
HELLO_SECONDS = 15


class Hello(Struct, tag="hello"):
    """Send your participant records."""


class Again(Struct, tag="again"):
    """Send once more what I refused."""


class Resend(Struct, tag="resend"):
    """I was restored from a backup. Send once more all that we have exchanged since this time."""

    since: wire.Time


class Want(Struct, tag="want"):
    record: Hex
    by_mail: bool = False
    in_pieces: bool = False
    """I understand `Listed`, which the first release does not."""


class Listed(Struct, tag="listed"):
    """Ask me for the pieces of the record's artifacts that you lack."""

    record: Hex
    lists: dict[Hex, Hex]
    """The digest of each one's list. An artifact with none is its own only piece."""
    mailed: tuple[Hex, ...] = ()
    """The pieces that I have just sent."""


class WantPieces(Struct, tag="want-pieces"):
    record: Hex
    pieces: Annotated[tuple[Hex, ...], Meta(max_length=BATCH_PIECES)]


class Shelved(Struct, tag="shelved"):
    """The record's artifacts are in my operator's pod, and you may read them."""

    record: Hex


class Withheld(Struct, tag="withheld"):
    record: Hex


class Chunk(Struct, tag="chunk"):
    record: Hex
    sha256: Hex
    position: int
    data: bytes
    piece_size: Annotated[int, Meta(ge=0, le=wire.MAX_ARTIFACT_BYTES)] | None = None
    """Set if `sha256` names a piece."""


Signal = Hello | Again | Resend | Want | Listed | WantPieces | Shelved | Withheld | Chunk


@dataclass
class Sender(WorkPart):
    mailer: Mailer

    async def learn_services(self, typed_names: Iterable[str]) -> None:
        """Learn the service keys of the peers among these names, unless they are known."""
        db = self.core.db
        aliases = {typed.strip().lower().partition("/")[0] for typed in typed_names}
        for peer in (peer for peer in self.peers.all() if peer.alias in aliases):
            if self._knows_services(peer):
                continue
            await db.write(partial(self.signal, peer=peer, signal=Hello()))
            try:
                async with asyncio.timeout(HELLO_SECONDS):
                    seen = self.core.activity.last_seq()
                    while not self._knows_services(peer):
                        await self.core.activity.beyond(seen)  # Each admission is logged there.
                        seen = self.core.activity.last_seq()
            except TimeoutError:
                raise Unavailable(
                    f"{peer.alias} has not answered. Check its link with `agentbox peer list`, "
                    "and try again."
                ) from None

    def _knows_services(self, peer: Peer) -> bool:
        return len(self.names.services_of(self.core.db.reader, peer)) >= len(SERVICES)

    def offer(self, tx: Transaction, record: Record[Any], keys: Iterable[str]) -> None:
        for peer in self._boxes(tx, keys):
            self.send(tx, peer, [record])

    def ask_again(self, tx: Transaction, address: str) -> None:
        space = queries.head(tx, wire.Space, address)
        for peer in self._boxes(tx, [space.signer, *space.body.requesters] if space else []):
            self.signal(tx, peer, Hello())
            self.signal(tx, peer, Again())

    def send(self, tx: Transaction, peer: Peer, records: Iterable[Record[Any]]) -> None:
        """Each record once, after its causes."""
        is_news = partial(self.note_held, tx, peer)
        for record in queries.with_causes(tx, (record.id for record in records), is_news):
            self.mail(tx, peer, record)

    def send_again(self, tx: Transaction, peer: Peer) -> None:
        refused = "SELECT record FROM work_deliveries WHERE peer = ? AND refusal IS NOT NULL"
        records = queries.select(tx, f"WHERE id IN ({refused})", peer.operator)
        forget = "DELETE FROM work_deliveries WHERE peer = ? AND refusal IS NOT NULL"
        tx.execute(forget, (peer.operator,))
        self.send(tx, peer, records)

    def note_held(self, tx: Transaction, peer: Peer, record: str) -> bool:
        """Whether it is news that the peer has the record."""
        held = "INSERT OR IGNORE INTO work_deliveries (record, peer) VALUES (?, ?)"
        tx.execute(held, (record, peer.operator))
        return bool(tx.changes())

    def mail(self, tx: Transaction, peer: Peer, record: Record[Any]) -> None:
        mail = self.mailer.send_record(tx, self.core.operator, peer.operator, record.event)
        note = "UPDATE work_deliveries SET mail = ? WHERE (record, peer) = (?, ?)"
        tx.execute(note, (mail, record.id, peer.operator))

    def on_mail_refused(self, tx: Transaction, peer: str, mail: str, why: str) -> None:
        """A record that the peer cannot even read gets no receipt of the work protocol."""
        refusal = f"it cannot read the record, and may need to upgrade agentbox: {why}"
        note = "UPDATE work_deliveries SET refusal = ? WHERE (peer, mail) = (?, ?)"
        tx.execute(note, (refusal, peer, mail))

    def signal(self, tx: Transaction, peer: Peer, signal: Signal) -> None:
        key = self.core.signers.operator
        nonce = ["nonce", secrets.token_hex(8)]
        event = sign(key, SIGNAL, msgspec.json.encode(signal).decode(), [nonce])
        self.mailer.send_record(tx, key.pubkey, peer.operator, event)

    async def in_batches(self, writes: Sequence[Write]) -> None:
        """So that a long answer does not hold up the box."""
        for start in range(0, len(writes), 50):
            await self.core.db.write(together(*writes[start : start + 50]))

    def audience(self, db: Connection, state: TaskState) -> list[Peer]:
        """The boxes with which this one exchanges a task's records."""
        task = state.task
        if not self.keys.holds(task.signer):
            return self._boxes(db, [task.signer])
        keys = [*named_in(state.policy), *state.deciders, *(a.worker for a in state.attempts)]
        for permission in ("task.assign", "task.accept"):
            keys += state.delegates(permission, time.time())
        space = queries.head(db, wire.Space, task.body.space)
        if space and space.body.publish:
            keys += members_of(space.body)
        return self._boxes(db, keys)

    def share(self, tx: Transaction, state: TaskState, held_back: bool) -> None:
        """Links are not sent to peers, so a blocked task is not sent until it is unblocked."""
        if held_back or not self.peers.all():
            return
        is_requester = self.keys.holds(state.task.signer)
        for peer in self.audience(tx, state):
            counted = (r for r in state.counted.values() if _travels(r.body))
            self.send(tx, peer, (r for r in counted if is_requester or self.keys.holds(r.signer)))

    def _boxes(self, db: Connection, keys: Iterable[str]) -> list[Peer]:
        found = filter(None, (self.names.box_of(db, key) for key in dict.fromkeys(keys)))
        return list({peer.alias: peer for peer in found}.values())


def _travels(body: wire.Body) -> bool:
    is_empty = isinstance(body, wire.Inheritance) and not body.artifacts
    return not (is_empty or isinstance(body, wire.Link))


def owed(state: TaskState, record: Record[Any], holds: Callable[[str], bool]) -> list[Artifact]:
    """The artifacts that a box gets with a record. The input goes only to those who work on it."""
    task = state.task
    body = record.body
    own: list[Artifact] = list(body.files())
    if holds(task.signer) or any(map(holds, state.policy.auditors)):
        return own
    if record.id not in state.counted:
        return []
    match body:
        case wire.Assignment() if holds(body.worker):
            return list(state.given_with(body))
        case wire.Result(outcome="completed") if any(
            holds(c.verifier) for c in state.policy.checks
        ):
            return [*state.given_with(state.get(body.assignment, wire.Assignment).body), *own]
        case wire.Result() if any(map(holds, state.delegates("task.accept", record.at))):
            return own
        case wire.Verification() if holds(state.counted[body.result].signer):
            return own
    return []
