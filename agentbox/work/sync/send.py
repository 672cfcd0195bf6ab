"""Sending records to peers.

A task's records pass through its requester's box, which gives them to the other participants. So a
worker and a verifier need not be peers of one another.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from apsw import Connection
from msgspec import Struct

from agentbox.api import work_records as said
from agentbox.api.mesh import Peer
from agentbox.api.work_records import Artifact, Hex
from agentbox.core.core import Core
from agentbox.errors import Unavailable
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.nostr.event import sign
from agentbox.storage.database import Transaction
from agentbox.work.model.records import Record, members_of, named_in
from agentbox.work.model.state import Story
from agentbox.work.names import Directory
from agentbox.work.signers import SERVICES, Ring
from agentbox.work.store import queries
from agentbox.work.store.task_index import Board

SIGNAL = 8656
"""What two boxes say about a transfer. It is never evidence, and is not kept."""
MEETING_SECONDS = 15


class Hello(Struct, tag="hello"):
    """Send your participant records."""


class Again(Struct, tag="again"):
    """Send once more what I refused."""


class Want(Struct, tag="want"):
    record: Hex
    by_mail: bool = False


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


Signal = Hello | Again | Want | Shelved | Withheld | Chunk


class Exchange:
    def __init__(
        self, core: Core, ring: Ring, board: Board, directory: Directory, mailer: Mailer
    ) -> None:
        self._core, self._ring, self._directory, self._mailer = core, ring, directory, mailer
        board.listeners.append(self._share)

    async def meet(self, typed_names: Iterable[str]) -> None:
        """Learn the service keys of the peers among these names, unless they are known."""
        db, directory = self._core.db, self._directory
        aliases = {typed.strip().lower().partition("/")[0] for typed in typed_names}

        def unknown(peer: Peer) -> bool:
            return len(directory.services_of(db.reader, peer)) < len(SERVICES)

        def greet(tx: Transaction) -> None:
            for peer in strangers:
                self.signal(tx, peer, Hello())

        strangers = [p for p in directory.peers.all() if p.alias in aliases and unknown(p)]
        if not strangers:
            return
        await db.write(greet)
        for _ in range(MEETING_SECONDS * 50):
            if not (strangers := list(filter(unknown, strangers))):
                return
            await asyncio.sleep(0.02)
        raise Unavailable(
            f"{strangers[0].alias} has not answered. Check its link with `agentbox peer list`, "
            "and try again."
        )

    def offer(self, tx: Transaction, record: Record[Any], keys: Iterable[str]) -> None:
        for peer in self._boxes(tx, keys):
            self.send(tx, peer, [record])

    def ask_again(self, tx: Transaction, address: str) -> None:
        space = queries.head(tx, said.Space, address)
        for peer in self._boxes(tx, [space.signer, *space.body.requesters] if space else []):
            self.signal(tx, peer, Hello(), Again())

    def send(self, tx: Transaction, peer: Peer, records: Iterable[Record[Any]]) -> None:
        """Each record once, after its causes."""
        is_news = partial(self.note_held, tx, peer)
        for record in queries.with_causes(tx, (record.id for record in records), is_news):
            self.carry(tx, peer, record)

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

    def carry(self, tx: Transaction, peer: Peer, record: Record[Any]) -> None:
        self._mailer.send_record(tx, self._ring.operator, peer.operator, record.event)

    def signal(self, tx: Transaction, peer: Peer, *signals: Signal) -> None:
        key = self._core.signers.operator
        for signal in signals:
            nonce = ["nonce", secrets.token_hex(8)]
            event = sign(key, SIGNAL, msgspec.json.encode(signal).decode(), [nonce])
            self._mailer.send_record(tx, key.pubkey, peer.operator, event)

    def audience(self, db: Connection, story: Story) -> list[Peer]:
        """The boxes with which this one exchanges a task's records."""
        task = story.task
        if not self._ring.holds(task.signer):
            return self._boxes(db, [task.signer])
        keys = [*named_in(story.policy), *story.deciders, *(a.worker for a in story.attempts)]
        for permission in ("task.assign", "task.accept"):
            keys += story.delegates(permission, time.time())
        space = queries.head(db, said.Space, task.body.space)
        return self._boxes(
            db, keys + (members_of(space.body) if space and space.body.publish else [])
        )

    def _share(self, tx: Transaction, story: Story, held_back: bool) -> None:
        """Links stay at home, so a blocked task does too."""
        if held_back or not self._directory.peers.all():
            return
        is_hub = self._ring.holds(story.task.signer)
        for peer in self.audience(tx, story):
            counted = (r for r in story.counted.values() if not isinstance(r.body, said.Link))
            self.send(tx, peer, (r for r in counted if is_hub or self._ring.holds(r.signer)))

    def _boxes(self, db: Connection, keys: Iterable[str]) -> list[Peer]:
        found = filter(None, (self._directory.box_of(db, key) for key in dict.fromkeys(keys)))
        return list({peer.alias: peer for peer in found}.values())


def owed(story: Story, record: Record[Any], holds: Callable[[str], bool]) -> list[Artifact]:
    """The artifacts that a box gets with a record. The input goes only to those who work on it."""
    task, body, policy = story.task, record.body, story.policy
    own: list[Artifact] = list(body.files())
    if holds(task.signer) or any(map(holds, policy.auditors)):
        return own
    if record.id not in story.counted:
        return []
    match body:
        case said.Assignment() if holds(body.worker):
            return list(task.body.artifacts)
        case said.Result(outcome="completed") if any(holds(c.verifier) for c in policy.checks):
            return [*task.body.artifacts, *own]
        case said.Result() if any(map(holds, story.delegates("task.accept", record.at))):
            return own
        case said.Verification() if holds(story.counted[body.result].signer):
            return own
    return []
