"""After a restore, the peers send back the records that the backup lacks.

Until they have, the box takes no step in a task that it shares with them. It might do again what
it did after the backup, such as assigning the task or paying its reward.
"""

import secrets
from dataclasses import dataclass, field
from functools import partial

from apsw import Connection

from agentbox.api.mesh import Peer
from agentbox.background import Changes
from agentbox.jobs.job import Job
from agentbox.storage.database import Transaction, Write
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import queries
from agentbox.work.store.writer import MAX_CLOCK_LEAD_SECONDS
from agentbox.work.sync.send import Resend, Sender, Want


class AskForRecords(Job, frozen=True):
    kind = "catch-up"

    peer: str
    """Its operator."""
    since: int

    @property
    def subject(self) -> str:
        return self.peer


@dataclass
class CatchUp(WorkPart):
    sender: Sender
    changes: Changes = field(default_factory=Changes)
    """Announced when a peer's record is admitted or refused, and when a catch-up moves on."""
    _unanswered: set[str] = field(default_factory=set)

    def restored(self, tx: Transaction) -> None:
        latest = tx.execute("SELECT arrived_at FROM work_records ORDER BY seq DESC LIMIT 1").get
        since = max(0, (latest or 0) - MAX_CLOCK_LEAD_SECONDS)
        for peer in self.peers.all():
            if not self.is_behind(peer):
                self.core.jobs.put(tx, AskForRecords(peer.operator, since))

    def on_peer_removed(self, tx: Transaction, keys: list[str]) -> None:
        for key in keys:
            self.core.jobs.cancel(tx, AskForRecords(key, 0))

    def is_behind(self, peer: Peer) -> bool:
        return self.core.jobs.find(AskForRecords, peer.operator) is not None

    def awaited_peers(self, state: TaskState) -> list[Peer]:
        if not self.core.jobs.owed(AskForRecords):
            return []
        return list(filter(self.is_behind, self.sender.audience(self.core.db.reader, state)))

    async def settled_state(self, task: str) -> TaskState:
        """How a task stands, once no records or input for it are known to be on their way."""
        db = self.core.db.reader
        arriving = "SELECT 1 FROM work_candidates WHERE (peer, task) = (?, ?) LIMIT 1"
        while True:
            state = queries.find_state(db, task)
            requester = self.names.box_of(db, state.task.signer)
            is_arriving = requester and db.execute(arriving, (requester.operator, task)).get
            if not is_arriving and not self.awaited_peers(state):
                return state
            await self.changes.next()

    @AskForRecords.handler
    async def _ask(self, job: AskForRecords) -> Write | None:
        if (peer := self.peers.of(job.peer)) is None:
            return None
        db = self.core.db
        # A peer answers in order, so its answer for this unknown record follows all the others.
        # That also holds for an older box, which refuses `Resend`.
        marker = secrets.token_hex(32)

        def ask(tx: Transaction) -> None:
            for record in _awaiting_artifacts(tx, peer):
                self.sender.signal(tx, peer, Want(record, in_pieces=True))
            self.sender.signal(tx, peer, Resend(job.since))
            self.sender.signal(tx, peer, Want(marker))

        self._unanswered.add(marker)
        try:
            await db.write(ask)
            while marker in self._unanswered or _awaiting_artifacts(db.reader, peer):
                await self.changes.next()
        finally:
            self.changes.announce()  # The operator may have dropped the job.
        return lambda tx: tx.after_commit(self.changes.announce)

    def on_answer(self, record: str) -> None:
        self._unanswered.discard(record)
        self.changes.announce()

    async def resend(self, peer: Peer, since: int) -> None:
        """What a restored peer had sent or confirmed since then, causes first."""
        clauses = (
            "JOIN work_deliveries ON record = id WHERE peer = ? AND refusal IS NULL AND "
            "coalesce(CAST(receipt AS TEXT) ->> 'created_at', arrived_at) >= ? "
            "ORDER BY work_records.seq"
        )
        found = await self.core.db.read(
            lambda db: queries.select(db, clauses, peer.operator, since)
        )
        await self.sender.in_batches(
            [partial(self.sender.mail, peer=peer, record=r) for r in found]
        )


def _awaiting_artifacts(db: Connection, peer: Peer) -> list[str]:
    first_of_each = "SELECT min(rowid) FROM work_candidates WHERE peer = ? GROUP BY task"
    query = f"SELECT record FROM work_candidates WHERE rowid IN ({first_of_each})"
    return queries.column(db, query, peer.operator)
