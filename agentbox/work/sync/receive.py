"""What a peer sends is a candidate: it is verified, waits for its artifacts, and is then admitted
or refused by this box's own policy. Either way the peer gets a signed receipt."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec
from apsw import Connection

from agentbox.api import work_records as said
from agentbox.api.mesh import Peer
from agentbox.api.work_records import Artifact
from agentbox.errors import AgentboxError, Forbidden, Invalid, RateLimited
from agentbox.mesh.inbound.inbox import MailHandler
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr.event import Event, decode, encode
from agentbox.storage.database import Transaction, Write, together
from agentbox.work.artifacts import readers
from agentbox.work.model import records
from agentbox.work.model.records import Record, owner_of
from agentbox.work.model.state import Story, fold
from agentbox.work.names import Directory
from agentbox.work.signers import Ring
from agentbox.work.store import queries
from agentbox.work.store.writer import Log, undone_if_refused
from agentbox.work.sync import send
from agentbox.work.sync.artifact_transfer import Transfer
from agentbox.work.sync.send import SIGNAL, Exchange, Signal, owed

MAX_CANDIDATES = 1000
MAX_INTRODUCTIONS_A_DAY = 2000
_CONTEXT = (said.Participant, said.Space, said.Delegation)
_decode_signal = msgspec.json.Decoder(Signal).decode


@dataclass
class Intake(MailHandler):
    """The inbox's handler for records."""

    ring: Ring
    log: Log
    directory: Directory
    exchange: Exchange
    transfer: Transfer

    def admit(self, mail: Mail) -> None:
        self._opened(mail)

    async def handle(self, mail: Mail) -> Write:
        try:
            peer, content = self._opened(mail)
        except AgentboxError:  # The peer was removed while this waited.
            return together()
        if not isinstance(content, Record):
            return await self._answer(peer, content)
        if isinstance(content.body, said.PeerReceipt):
            return lambda tx: self._take_receipt(tx, peer, content)
        return lambda tx: self._consider(tx, peer, content)

    def _opened(self, mail: Mail) -> tuple[Peer, Record[Any] | Signal]:
        peer, event = self.directory.peers.of(mail.sender), mail.record
        if peer is None or mail.sender != peer.operator or not isinstance(event, Event):
            raise Forbidden("work records are taken only from a peer's operator key")
        if event.kind != SIGNAL:
            return peer, records.verify(event)
        try:
            return peer, _decode_signal(event.content)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"that is no signal of the work protocol: {error!s:.200}") from None

    async def _answer(self, peer: Peer, signal: Signal) -> Write:
        match signal:
            case send.Hello():
                return lambda tx: self._introduce(tx, peer)
            case send.Again():
                return lambda tx: self.exchange.send_again(tx, peer)
            case send.Want():
                return await self.transfer.serve(peer, signal)
        if (record := _candidate(self.core.db.reader, peer, "record", signal.record)) is None:
            return together()
        try:
            return await self._receive(peer, record, signal)
        except Invalid as error:
            reason = str(error)
            return lambda tx: self._drain(tx, peer, record, refusal=reason)

    def _introduce(self, tx: Transaction, peer: Peer) -> None:
        for key in self.ring.all():
            self.exchange.carry(tx, peer, self.log.participant(tx, key))

    async def _receive(self, peer: Peer, record: Record[Any], signal: Signal) -> Write:
        db = self.core.db.reader
        if isinstance(signal, send.Withheld):
            raise Invalid("its artifacts were withheld")
        for artifact in self._lacking(db, peer, record):
            if isinstance(signal, send.Chunk):
                if signal.sha256 == artifact.sha256:
                    await self.transfer.collect(peer, artifact, signal)
            elif not await self.transfer.fetch(peer, artifact):
                by_mail = send.Want(record.id, by_mail=True)
                return lambda tx: self.exchange.signal(tx, peer, by_mail)
        if self._lacking(db, peer, record):
            return together()
        return lambda tx: self._drain(tx, peer, record)

    def _consider(self, tx: Transaction, peer: Peer, record: Record[Any]) -> None:
        """A task's records are admitted in the order sent, so one may wait behind another."""
        if record.task is None:
            self._settle(tx, peer, record)
            return
        waiting = "SELECT count(*) FROM work_candidates WHERE peer = ?"
        if tx.execute(waiting, (peer.operator,)).get >= MAX_CANDIDATES:
            self._settle(tx, peer, record, "too many records are waiting for their artifacts")
            return
        ahead = _candidate(tx, peer, "task", record.task)
        row = (peer.operator, record.id, record.task, encode(record.event))
        tx.execute("INSERT OR IGNORE INTO work_candidates VALUES (?, ?, ?, ?)", row)
        if ahead is None:
            self._drain(tx, peer, record)

    def _drain(
        self, tx: Transaction, peer: Peer, first: Record[Any], refusal: str | None = None
    ) -> None:
        record: Record[Any] | None = first
        while record:
            refusal = refusal or self._objection(tx, peer, record)
            if not refusal and self._lacking(tx, peer, record):
                self.exchange.signal(tx, peer, send.Want(record.id))
                return
            done = "DELETE FROM work_candidates WHERE (peer, record) = (?, ?)"
            tx.execute(done, (peer.operator, record.id))
            self._settle(tx, peer, record, refusal)
            record, refusal = _candidate(tx, peer, "task", record.task or ""), None

    def _settle(
        self, tx: Transaction, peer: Peer, record: Record[Any], refusal: str | None = None
    ) -> None:
        if not refusal:
            try:
                with undone_if_refused(tx):
                    if record.task is None:
                        self._check_context(tx, peer, record)
                    _check_causes(tx, record)
                    self.exchange.note_held(tx, peer, record.id)
                    for artifact in self._owed(tx, record):
                        readers.add(tx, artifact.sha256, "task", record.task or "")
                    self.log.admit(tx, [record], via=peer.operator)
            except AgentboxError as error:
                refusal = str(error)
        body = said.PeerReceipt(
            record=record.id, admitted=not refusal, reason=(refusal or "")[:500]
        )
        self.exchange.carry(tx, peer, records.sign(self.core.signers.operator, body))

    def _take_receipt(self, tx: Transaction, peer: Peer, receipt: Record[said.PeerReceipt]) -> None:
        body = receipt.body
        if receipt.signer != peer.operator:
            return
        tx.execute(
            "UPDATE work_deliveries SET refusal = ?, receipt = ? WHERE (record, peer) = (?, ?)",
            (
                None if body.admitted else body.reason,
                encode(receipt.event),
                body.record,
                peer.operator,
            ),
        )

    def _objection(self, db: Connection, peer: Peer, record: Record[Any]) -> str | None:
        if (story := self._with(db, record)) is None:
            return "this box does not have its task"
        task, directory = story.task, self.directory
        if not directory.recognises(db, task):
            name = task.body.space.rpartition(":")[2]
            return f"this box has not joined the space {name} for that requester"
        if isinstance(record.body, said.Link):
            return "links stay on the requester's box"
        source = record.signer if self.ring.holds(task.signer) else task.signer
        if directory.box_of(db, source) != peer or peer not in self.exchange.audience(db, story):
            return "that box has no part in this task"
        return None

    def _check_context(self, db: Connection, peer: Peer, record: Record[Any]) -> None:
        """Any peer may introduce itself and its spaces. Only a partner may introduce others."""
        if not isinstance(record.body, _CONTEXT):
            raise Forbidden(f"this box takes no {record.noun} by mail")
        operator = getattr(record.body, "operator", None) or queries.operator_of(db, record.signer)
        if operator != peer.operator and not self._is_partner(db, peer):
            raise Forbidden("this box has joined no space of that box's")
        recent = (
            "SELECT count(*) FROM work_records WHERE via = ? AND arrived_at > ? AND task IS NULL"
        )
        if db.execute(recent, (peer.operator, time.time() - 86400)).get >= MAX_INTRODUCTIONS_A_DAY:
            raise RateLimited("that box has sent too many participants and spaces today")

    def _is_partner(self, db: Connection, peer: Peer) -> bool:
        for space in queries.heads(db, said.Space):
            address = records.space_address(space.signer, space.body.name)
            ours = owner_of(address) == self.ring.operator or self.directory.membership(address)
            if ours and not {space.signer, *space.body.requesters}.isdisjoint(peer.keys):
                return True
        return False

    def _with(self, db: Connection, record: Record[Any]) -> Story | None:
        """How the task would stand with this record."""
        if isinstance(record.body, said.Task):
            return fold(record, [])
        story = queries.story(db, record.task or "")
        return story and fold(story.task, [*story.records, *story.delegations.values(), record])

    def _owed(self, db: Connection, record: Record[Any]) -> list[Artifact]:
        may_bring = record.body.files() or isinstance(record.body, said.Assignment)
        story = self._with(db, record) if may_bring else None
        return owed(story, record, self.ring.holds) if story else []

    def _lacking(self, db: Connection, peer: Peer, record: Record[Any]) -> list[Artifact]:
        """The peer sends even what this box already has, or a digest would stand for the bytes."""
        return [
            artifact
            for artifact in self._owed(db, record)
            if not readers.has(db, artifact.sha256, "peer", peer.operator)
            or not queries.has_artifact(db, artifact)
        ]


def _check_causes(db: Connection, record: Record[Any]) -> None:
    """A record's causes travel with it, so it must not draw anything else out of this box."""
    for cause in filter(None, (queries.record(db, cause) for cause in record.causes)):
        of_the_task = cause.task and cause.task == record.task
        if isinstance(cause.body, said.Link) or not (
            of_the_task or isinstance(cause.body, _CONTEXT)
        ):
            raise Forbidden(f"it cites {cause}, which is no part of its task")


def _candidate(db: Connection, peer: Peer, column: str, value: str) -> Record[Any] | None:
    query = f"SELECT event FROM work_candidates WHERE peer = ? AND {column} = ? ORDER BY rowid"
    event = db.execute(f"{query} LIMIT 1", (peer.operator, value)).get
    return records.read(decode(event)) if event else None
