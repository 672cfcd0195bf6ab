"""Artifacts between boxes: from the sender's pod under a grant that expires, or else by mail."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from agentbox.api.mesh import Peer
from agentbox.api.pod import CreateMandate
from agentbox.api.work_records import Artifact
from agentbox.core.slots.pods import Pods
from agentbox.errors import AgentboxError, Damaged, Invalid, NotFound, Unprocessable
from agentbox.nostr import nip98
from agentbox.pod.access.mandates import Mandates
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.part import WorkPart
from agentbox.work.store import queries
from agentbox.work.store.pod_copies import ARTIFACTS
from agentbox.work.sync.send import Chunk, Sender, Shelved, Signal, Want, Withheld, owed

CHUNK_BYTES = 18_000
"""As base64, that still fits the relays that allow least."""
GRANT_SECONDS = 3600
FETCH_SECONDS = 120
_NO_BODY = sha256().hexdigest()

logger = logging.getLogger(__name__)


@dataclass
class Transfer(WorkPart):
    sender: Sender
    artifacts: Artifacts
    pods: Pods
    mandates: Mandates

    async def serve(self, peer: Peer, want: Want) -> None:
        answers: list[Signal] = []
        try:
            due = self._due(peer, want.record)
            if not want.by_mail and await self._put_in_pod(peer, due):
                answers.append(Shelved(want.record))
            for artifact in [] if answers else due:
                data = await self.artifacts.read(artifact.sha256)
                answers += [
                    Chunk(want.record, artifact.sha256, start, data[start : start + CHUNK_BYTES])
                    for start in range(0, len(data) or 1, CHUNK_BYTES)
                ]
        except (Damaged, NotFound, Unprocessable) as error:
            logger.warning("artifacts were withheld from %s: %s", peer.alias, error)
            answers = [Withheld(want.record)]
        await self.sender.in_batches(
            [partial(self.sender.signal, peer=peer, signal=one) for one in answers]
        )

    async def fetch(self, peer: Peer, artifact: Artifact) -> bool:
        core = self.core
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

    async def collect(self, peer: Peer, artifact: Artifact, chunk: Chunk) -> None:
        """Keep a piece, and with the last the whole. Raises `Invalid` if they do not fit."""
        db = self.core.db
        key = peer.operator, artifact.sha256
        starts = range(0, artifact.size or 1, CHUNK_BYTES)
        if chunk.position not in starts or len(chunk.data) > CHUNK_BYTES:
            raise Invalid("a piece of its artifact does not fit")
        add = (
            "INSERT OR REPLACE INTO work_chunks (peer, sha256, position, data) VALUES (?, ?, ?, ?)"
        )
        await db.write(lambda tx: tx.execute(add, (*key, chunk.position, chunk.data)))
        if chunk.position != starts[-1]:
            return
        theirs = "FROM work_chunks WHERE (peer, sha256) = (?, ?)"
        pieces = await db.query(f"SELECT data {theirs} ORDER BY position", key)
        whole = await self._keep(peer, artifact, b"".join(piece for (piece,) in pieces))
        await db.write(lambda tx: tx.execute(f"DELETE {theirs}", key))
        if not whole:
            raise Invalid("its artifact does not match the digest")

    async def _keep(self, peer: Peer, artifact: Artifact, data: bytes) -> bool:
        if fits := (len(data), sha256(data).hexdigest()) == (artifact.size, artifact.sha256):
            await self.artifacts.store(data, "peer", peer.operator)
        return fits

    def _due(self, peer: Peer, record_id: str) -> list[Artifact]:
        db = self.core.db.reader
        sent = "SELECT 1 FROM work_deliveries WHERE (record, peer) = (?, ?)"
        record = queries.record(db, record_id)
        if record and record.task and db.execute(sent, (record_id, peer.operator)).get:
            state = queries.find_state(db, record.task)
            if due := owed(state, record, lambda key: self.names.box_of(db, key) == peer):
                readers.require_in_task(db, record.task, due)
                return due
        raise NotFound("nothing is owed with that record")

    async def _put_in_pod(self, peer: Peer, artifacts: list[Artifact]) -> bool:
        owner = self.core.operator
        until = int(time.time()) + GRANT_SECONDS
        try:
            for artifact in artifacts:
                path = ARTIFACTS + artifact.sha256
                data = await self.artifacts.read(artifact.sha256)
                await self.pods.write(owner, owner, path, data, "application/octet-stream")
                grant = CreateMandate(peer.operator, path, modes=("read",), expires_at=until)
                await self.mandates.create(owner, grant)
        except AgentboxError:
            return False
        return True
