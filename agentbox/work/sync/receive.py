"""What a peer sends is a candidate: it is verified, waits for its artifacts, and is then admitted
or refused by this box's own policy. Either way the peer gets a signed receipt."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec
from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.mesh import Peer
from agentbox.api.work_records import Artifact
from agentbox.errors import AgentboxError, Forbidden, Invalid, RateLimited, TooLarge
from agentbox.mesh.inbound.inbox import MailHandler
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr.event import Event, decode, encode
from agentbox.storage.database import Transaction, Write
from agentbox.work.artifacts import readers
from agentbox.work.model import records
from agentbox.work.model.records import Record, owner_of
from agentbox.work.model.state import TaskState, fold
from agentbox.work.part import WorkPart
from agentbox.work.store import invitations, queries
from agentbox.work.store.writer import undone_if_refused
from agentbox.work.sync import send
from agentbox.work.sync.artifact_transfer import Transfer
from agentbox.work.sync.catch_up import CatchUp
from agentbox.work.sync.send import SIGNAL, Sender, Signal, owed

MAX_CANDIDATES = 1000
MAX_INTRODUCTIONS_A_DAY = 2000
_CONTEXT = (wire.Participant, wire.Space, wire.Delegation)
_decode_signal = msgspec.json.Decoder(Signal).decode


@dataclass
class Receiver(WorkPart, MailHandler):
    sender: Sender
    transfer: Transfer
    catch_up: CatchUp

    def admit(self, mail: Mail) -> None:
        self._opened(mail)

    async def handle(self, mail: Mail) -> Write | None:
        try:
            peer, content = self._opened(mail)
        except AgentboxError:  # The peer was removed while this waited.
            return None
        if not isinstance(content, Record):
            return await self._answer(peer, content)
        if isinstance(content.body, wire.PeerReceipt):
            return lambda tx: self._take_receipt(tx, peer, content)
        return lambda tx: self._consider(tx, peer, content)

    def _opened(self, mail: Mail) -> tuple[Peer, Record[Any] | Signal]:
        peer = self.peers.of(mail.sender)
        event = mail.record
        if peer is None or mail.sender != peer.operator or not isinstance(event, Event):
            raise Forbidden("work records are taken only from a peer's operator key")
        if event.kind != SIGNAL:
            return peer, records.verify(event)
        try:
            return peer, _decode_signal(event.content)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"that is no signal of the work protocol: {error!s:.200}") from None

    async def _answer(self, peer: Peer, signal: Signal) -> Write | None:
        match signal:
            case send.Hello():
                return lambda tx: self._introduce(tx, peer)
            case send.Again():
                return lambda tx: self.sender.send_again(tx, peer)
            case send.Resend():
                await self.catch_up.resend(peer, signal.since)
                return None
            case send.Want() | send.WantPieces():
                await self.transfer.serve(peer, signal)
                return None
        self.catch_up.on_answer(signal.record)
        if (record := _candidate(self.core.db.reader, peer, "record", signal.record)) is None:
            return None
        try:
            return await self._receive(peer, record, signal)
        except (Invalid, TooLarge) as error:
            reason = str(error)
            return lambda tx: self._admit_waiting(tx, peer, record, refusal=reason)

    def _introduce(self, tx: Transaction, peer: Peer) -> None:
        for key in self.keys.all():
            self.sender.mail(tx, peer, self.log.participant(tx, key))

    async def _receive(self, peer: Peer, record: Record[Any], signal: Signal) -> Write | None:
        db = self.core.db.reader
        if isinstance(signal, send.Withheld):
            if self.catch_up.is_behind(peer):  # It returns all records, but has only some files.
                return lambda tx: self._admit_waiting(tx, peer, record, without_artifacts=True)
            raise Invalid("its artifacts were withheld")
        if request := await self.transfer.take(peer, signal, self._lacking(db, peer, record)):
            return lambda tx: self.sender.signal(tx, peer, request)
        if self._lacking(db, peer, record):
            return None
        return lambda tx: self._admit_waiting(tx, peer, record)

    def ask_for_input(self, tx: Transaction, record: Record[Any]) -> None:
        """A task's input comes with its assignment, so one that is signed here must ask for it."""
        if isinstance(record.body, wire.Assignment) and self.keys.holds(record.signer):
            peer = self.names.box_of(tx, queries.find_record(tx, record.body.task).signer)
            if peer and self._lacking(tx, peer, record):
                self.sender.send(tx, peer, [record])
                self._consider(tx, peer, record)

    def _consider(self, tx: Transaction, peer: Peer, record: Record[Any]) -> None:
        """A task's records are admitted in the order sent, so one may wait behind another."""
        if record.task is None:
            self._admit_or_refuse(tx, peer, record)
            return
        invitations.note(tx, self.keys, peer.operator, record)
        waiting = "SELECT count(*) FROM work_candidates WHERE peer = ?"
        if tx.execute(waiting, (peer.operator,)).get >= MAX_CANDIDATES:
            self._admit_or_refuse(
                tx, peer, record, "too many records are waiting for their artifacts"
            )
            return
        ahead = _candidate(tx, peer, "task", record.task)
        row = (peer.operator, record.id, record.task, encode(record.event))
        add = (
            "INSERT OR IGNORE INTO work_candidates (peer, record, task, event) VALUES (?, ?, ?, ?)"
        )
        tx.execute(add, row)
        if ahead is None:
            self._admit_waiting(tx, peer, record)

    def _admit_waiting(
        self,
        tx: Transaction,
        peer: Peer,
        first: Record[Any],
        refusal: str | None = None,
        without_artifacts: bool = False,
    ) -> None:
        """Admit or refuse a task's candidates in turn, until one must wait for its artifacts."""
        tx.after_commit(self.catch_up.changes.announce)
        record: Record[Any] | None = first
        while record:
            refusal = refusal or self._objection(tx, peer, record)
            may_wait = not refusal and not (without_artifacts and record is first)
            if may_wait and self._lacking(tx, peer, record):
                self.sender.signal(tx, peer, send.Want(record.id, in_pieces=True))
                return
            done = "DELETE FROM work_candidates WHERE (peer, record) = (?, ?)"
            tx.execute(done, (peer.operator, record.id))
            self._admit_or_refuse(tx, peer, record, refusal)
            record = _candidate(tx, peer, "task", record.task or "")
            refusal = None

    def _admit_or_refuse(
        self, tx: Transaction, peer: Peer, record: Record[Any], refusal: str | None = None
    ) -> None:
        if not refusal:
            try:
                with undone_if_refused(tx):
                    if record.task is None:
                        self._check_context(tx, peer, record)
                    _check_causes(tx, record)
                    self.sender.note_held(tx, peer, record.id)
                    for artifact in self._owed(tx, record):
                        if readers.has(tx, artifact.sha256, "peer", peer.operator):
                            readers.add(tx, artifact.sha256, "task", record.task or "")
                    self.log.admit(tx, [record], via=peer.operator)
            except AgentboxError as error:
                refusal = str(error)
        body = wire.PeerReceipt(
            record=record.id, admitted=not refusal, reason=(refusal or "")[:500], reads_edits=True
        )
        self.sender.mail(tx, peer, records.sign(self.core.signers.operator, body))

    def _take_receipt(self, tx: Transaction, peer: Peer, receipt: Record[wire.PeerReceipt]) -> None:
        body = receipt.body
        if receipt.signer != peer.operator:
            return
        refusal = None if body.admitted else body.reason
        tx.execute(
            "UPDATE work_deliveries SET refusal = ?, receipt = ? WHERE (record, peer) = (?, ?)",
            (refusal, encode(receipt.event), body.record, peer.operator),
        )

    def _objection(self, db: Connection, peer: Peer, record: Record[Any]) -> str | None:
        if (state := self._state_with(db, record)) is None:
            return "this box does not have its task"
        task = state.task
        if not self.access.recognises(db, task):
            name = task.body.space.rpartition(":")[2]
            return f"this box has not joined the space {name} for that requester"
        if isinstance(record.body, wire.Link):
            return "links stay on the requester's box"
        source = record.signer if self.keys.holds(task.signer) else task.signer
        # After a restore, a peer also returns the records that this box had passed on to it.
        may_send = self.names.is_on(db, source, peer) or self.catch_up.is_behind(peer)
        audience = [box.operator for box in self.sender.audience(db, state)]
        if not may_send or peer.operator not in audience:
            return "that box has no part in this task"
        return None

    def _check_context(self, db: Connection, peer: Peer, record: Record[Any]) -> None:
        """Any peer may introduce itself and its spaces. Only a partner may introduce others."""
        if not isinstance(record.body, _CONTEXT):
            raise Forbidden(f"this box takes no {record.noun} by mail")
        operator = getattr(record.body, "operator", None) or queries.operator_of(db, record.signer)
        may_send = operator == peer.operator or self.catch_up.is_behind(peer)
        if not may_send and not self._is_partner(db, peer):
            raise Forbidden("this box has joined no space of that box's")
        recent = (
            "SELECT count(*) FROM work_records WHERE via = ? AND arrived_at > ? AND task IS NULL"
        )
        if db.execute(recent, (peer.operator, time.time() - 86400)).get >= MAX_INTRODUCTIONS_A_DAY:
            raise RateLimited("that box has sent too many participants and spaces today")

    def _is_partner(self, db: Connection, peer: Peer) -> bool:
        for space in queries.heads(db, wire.Space):
            address = records.space_address(space.signer, space.body.name)
            ours = owner_of(address) == self.core.operator or self.access.membership(address)
            if ours and not {space.signer, *space.body.requesters}.isdisjoint(peer.keys):
                return True
        return False

    def _state_with(self, db: Connection, record: Record[Any]) -> TaskState | None:
        """How the task would stand with this record."""
        if isinstance(record.body, wire.Task):
            return fold(record, [])
        state = queries.state(db, record.task or "")
        return state and fold(state.task, [*state.records, *state.delegations.values(), record])

    def _owed(self, db: Connection, record: Record[Any]) -> list[Artifact]:
        may_bring = record.body.files() or isinstance(record.body, wire.Assignment)
        state = self._state_with(db, record) if may_bring else None
        return owed(state, record, self.keys.holds) if state else []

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
        if isinstance(cause.body, wire.Link) or not (
            of_the_task or isinstance(cause.body, _CONTEXT)
        ):
            raise Forbidden(f"it cites {cause}, which is no part of its task")


def _candidate(db: Connection, peer: Peer, column: str, value: str) -> Record[Any] | None:
    query = f"SELECT event FROM work_candidates WHERE peer = ? AND {column} = ? ORDER BY rowid"
    event = db.execute(f"{query} LIMIT 1", (peer.operator, value)).get
    return records.read(decode(event)) if event else None
