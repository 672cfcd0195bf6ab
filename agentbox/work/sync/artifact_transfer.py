"""Artifacts between boxes: from the sender's pod under a grant that expires, or else by mail."""

import logging
import time
from hashlib import sha256

from agentbox.api.mesh import Peer
from agentbox.api.pod import CreateMandate
from agentbox.api.work_records import Artifact
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Damaged, Invalid, NotFound, Unprocessable
from agentbox.nostr import nip98
from agentbox.pod.access.mandates import Mandates
from agentbox.storage.database import Transaction, Write
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.names import Directory
from agentbox.work.store import queries
from agentbox.work.store.pod_copies import ARTIFACTS, Copies
from agentbox.work.sync.send import Chunk, Exchange, Shelved, Signal, Want, Withheld, owed

CHUNK_BYTES = 18_000
"""As base64, that still fits the relays that allow least."""
GRANT_SECONDS = 3600
FETCH_SECONDS = 120
_NO_BODY = sha256().hexdigest()

log = logging.getLogger(__name__)


class Transfer:
    def __init__(
        self,
        core: Core,
        directory: Directory,
        exchange: Exchange,
        artifacts: Artifacts,
        copies: Copies,
        mandates: Mandates,
    ) -> None:
        self._mandates = mandates
        self._core, self._directory, self._exchange = core, directory, exchange
        self._artifacts, self._copies = artifacts, copies

    async def serve(self, peer: Peer, want: Want) -> Write:
        answers: list[Signal] = []
        try:
            due = self._due(peer, want.record)
            if not want.by_mail and await self._shelve(peer, due):
                answers.append(Shelved(want.record))
            for artifact in [] if answers else due:
                data = await self._artifacts.read(artifact.sha256)
                answers += [
                    Chunk(want.record, artifact.sha256, start, data[start : start + CHUNK_BYTES])
                    for start in range(0, len(data) or 1, CHUNK_BYTES)
                ]
        except (Damaged, NotFound, Unprocessable) as error:
            log.warning("artifacts were withheld from %s: %s", peer.alias, error)
            answers = [Withheld(want.record)]
        # A batch at a time, so that a large artifact does not hold up the box.
        while len(answers) > 50:
            batch, answers = answers[:50], answers[50:]
            await self._core.db.write(self._sending(peer, batch))
        return self._sending(peer, answers)

    async def fetch(self, peer: Peer, artifact: Artifact) -> bool:
        core = self._core
        for base in peer.urls:
            url = f"{base}/pods/{peer.operator}{ARTIFACTS}{artifact.sha256}"
            proof = nip98.authorization(core.signers.operator, "GET", url, _NO_BODY)
            try:
                reply = await core.outbound.request(
                    "GET",
                    url,
                    headers={"Authorization": proof},
                    trusted=[base],
                    max_bytes=artifact.size,
                    seconds=10 + FETCH_SECONDS * artifact.size / (16 << 20),
                )
            except AgentboxError:
                continue
            if reply.status == 200 and await self._keep(peer, artifact, reply.body):
                return True
        return False

    async def collect(self, peer: Peer, artifact: Artifact, chunk: Chunk) -> bool:
        """Whether the artifact is now whole. Raises `Invalid` if the pieces make something else."""

        def add(tx: Transaction) -> None:
            row = (*key, chunk.position, chunk.data)
            tx.execute("INSERT OR REPLACE INTO work_chunks VALUES (?, ?, ?, ?)", row)

        db, key = self._core.db, (peer.operator, artifact.sha256)
        starts = range(0, artifact.size or 1, CHUNK_BYTES)
        if chunk.position not in starts or len(chunk.data) > CHUNK_BYTES:
            raise Invalid("a piece of its artifact does not fit")
        await db.write(add)
        if chunk.position != starts[-1]:
            return False
        theirs = "FROM work_chunks WHERE (peer, sha256) = (?, ?)"
        pieces = await db.query(f"SELECT data {theirs} ORDER BY position", key)
        whole = await self._keep(peer, artifact, b"".join(piece for (piece,) in pieces))
        await db.write(lambda tx: tx.execute(f"DELETE {theirs}", key))
        if not whole:
            raise Invalid("its artifact does not match the digest")
        return True

    async def _keep(self, peer: Peer, artifact: Artifact, data: bytes) -> bool:
        if fits := (len(data), sha256(data).hexdigest()) == (artifact.size, artifact.sha256):
            await self._artifacts.put_from_peer(data, peer.operator)
        return fits

    def _due(self, peer: Peer, record_id: str) -> list[Artifact]:
        db = self._core.db.reader
        sent = "SELECT 1 FROM work_deliveries WHERE (record, peer) = (?, ?)"
        record = queries.record(db, record_id)
        if record and record.task and db.execute(sent, (record_id, peer.operator)).get:
            story = queries.find_story(db, record.task)
            if due := owed(story, record, lambda key: self._directory.box_of(db, key) == peer):
                readers.require_in_task(db, record.task, due)
                return due
        raise NotFound("nothing is owed with that record")

    async def _shelve(self, peer: Peer, artifacts: list[Artifact]) -> bool:
        core, until = self._core, int(time.time()) + GRANT_SECONDS
        try:
            for artifact in artifacts:
                path = await self._copies.shelve(core.operator, artifact)
                grant = CreateMandate(peer.operator, path, modes=("read",), expires_at=until)
                await self._mandates.create(core.operator, grant)
        except AgentboxError:
            return False
        return True

    def _sending(self, peer: Peer, signals: list[Signal]) -> Write:
        return lambda tx: self._exchange.signal(tx, peer, *signals)
