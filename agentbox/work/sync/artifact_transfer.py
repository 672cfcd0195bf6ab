"""Artifacts between boxes.

A snapshot goes in pieces, and the receiver asks for those that this peer has not sent it before.
Other artifacts are put in the sender's pod, under a grant that expires. Where the sender cannot be
reached, both go by mail.
"""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

import msgspec
from aiohttp import web

from agentbox.api.mesh import Peer
from agentbox.api.pod import CreateMandate
from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.api.work_snapshots import BATCH_BYTES, BATCH_PIECES
from agentbox.core.slots.pods import Pods
from agentbox.errors import (
    AgentboxError,
    Damaged,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unprocessable,
)
from agentbox.nostr import nip98
from agentbox.pod.access.mandates import Mandates
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import pieces, readers, uploads
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.part import WorkPart
from agentbox.work.store import queries
from agentbox.work.store.pod_copies import ARTIFACTS
from agentbox.work.sync.send import (
    Chunk,
    Listed,
    Sender,
    Shelved,
    Signal,
    Want,
    WantPieces,
    Withheld,
    owed,
)

PEERS_PIECES = "/v1/work/transfers"
"""A peer POSTs a `WantPieces` here, and gets the first of those pieces as a MessagePack array."""
CHUNK_BYTES = 18_000
"""As base64, that still fits the relays that allow least."""
GRANT_SECONDS = 3600
FETCH_SECONDS = 120
"""For 16 MiB."""

logger = logging.getLogger(__name__)


@dataclass
class Transfer(WorkPart):
    sender: Sender
    artifacts: Artifacts
    pods: Pods
    mandates: Mandates

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.post(PEERS_PIECES, self._serve_directly)]

    async def serve(self, peer: Peer, want: Want | WantPieces) -> None:
        try:
            answers = await self._answers(peer, want)
        except (Damaged, NotFound, TooLarge, Unprocessable) as error:
            logger.warning("artifacts were withheld from %s: %s", peer.alias, error)
            answers = [Withheld(want.record)]
        await self.sender.in_batches(
            [partial(self.sender.signal, peer=peer, signal=one) for one in answers]
        )

    async def _answers(self, peer: Peer, want: Want | WantPieces) -> list[Signal]:
        db = self.core.db.reader
        due = self._due(peer, want.record)
        lists = {one.sha256: found for one in due if (found := pieces.list_of(db, one.sha256))}
        answers: list[Signal] = []
        if isinstance(want, WantPieces):
            batch = await self._batch(due, want.pieces)
            for digest, data in batch.items():
                answers += _chunks(want.record, digest, data, len(data))
            return [*answers, Listed(want.record, lists, tuple(batch))]
        if all(pieces.is_for_pods(db, artifact) for artifact in due):
            if not want.by_mail and await self._put_in_pod(peer, due):
                return [Shelved(want.record)]
        elif want.in_pieces:
            for artifact in due:
                await self.artifacts.require_clean(artifact.sha256)
            return [Listed(want.record, lists)]
        for artifact in due:
            answers += _chunks(
                want.record, artifact.sha256, await self.artifacts.read(artifact.sha256)
            )
        return answers

    async def _serve_directly(self, request: web.Request) -> web.Response:
        proof = self.core.auth.require_proof(request)
        peer = self.peers.of(proof.key)
        if peer is None or peer.operator != proof.key:
            raise Forbidden("Only a peer's operator key asks for the pieces of a record.")
        body = await proof.confirmed_body(request)
        try:
            want = msgspec.json.decode(body, type=WantPieces)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"That is no request for pieces: {error!s:.200}") from None
        batch = await self._batch(self._due(peer, want.record), want.pieces)
        answer = msgspec.msgpack.encode(list(batch.values()))
        return web.Response(body=answer, content_type="application/vnd.msgpack")

    async def _batch(self, due: list[Artifact], wanted: Sequence[str]) -> dict[str, bytes]:
        """The first of these pieces. Each must be part of an artifact that is due."""
        store = self.artifacts.pieces
        part_of: dict[str | None, str] = {}
        for whole in (artifact.sha256 for artifact in due):
            await self.artifacts.require_clean(whole)
            part_of[pieces.list_of(self.core.db.reader, whole)] = whole
            part_of |= dict.fromkeys(await store.of(whole), whole)
        if not wanted or any(digest not in part_of for digest in wanted):
            raise NotFound("that is no piece of what is owed with that record")
        batch = {}
        size = 0
        for digest in wanted:
            batch[digest] = await asyncio.to_thread(store.read, digest, part_of[digest])
            if (size := size + len(batch[digest])) >= BATCH_BYTES:
                break
        return batch

    async def take(self, peer: Peer, signal: Signal, lacking: list[Artifact]) -> Signal | None:
        """Keep what a peer's answer brings or points to. Gives what to ask for next, if anything.

        Raises `Invalid` if the bytes are wrong, and `TooLarge` if the peer's share is full.
        """
        if isinstance(signal, Chunk):
            await self._collect(peer, signal, lacking)
        elif isinstance(signal, Listed):
            for artifact in lacking:
                if missing := await self._gather(peer, artifact, signal):
                    return WantPieces(signal.record, tuple(missing[:BATCH_PIECES]))
        elif isinstance(signal, Shelved):
            for artifact in lacking:
                path = f"/pods/{peer.operator}{ARTIFACTS}{artifact.sha256}"
                data = await self._request(peer, path, None, min(artifact.size, MAX_ARTIFACT_BYTES))
                if data is None or not await self._keep(peer, artifact, data):
                    return Want(signal.record, by_mail=True, in_pieces=True)
        return None

    async def _gather(self, peer: Peer, artifact: Artifact, listed: Listed) -> list[str]:
        """Fetch an artifact's pieces, and keep it. Gives those that must come by mail."""
        store = self.artifacts.pieces
        digests = [artifact.sha256]
        if listing := listed.lists.get(artifact.sha256):
            if not store.has(peer.operator, listing) and await self._fetch(peer, listed, [listing]):
                return [listing]
            digests = await store.listed(listing, artifact.sha256)
        while missing := await store.missing(peer.operator, artifact.sha256, digests):
            if left := await self._fetch(peer, listed, missing):
                return left
        kept = await store.join("peer", peer.operator, artifact.sha256, digests)
        if kept.size != artifact.size:
            raise Invalid("its artifact has another size")
        return []

    async def _fetch(self, peer: Peer, listed: Listed, missing: list[str]) -> list[str]:
        """Gives the pieces that the peer could not be reached for."""
        if not set(missing).isdisjoint(listed.mailed):
            raise Invalid("a piece of its artifact did not come")
        while missing and not listed.mailed:
            want = msgspec.json.encode(WantPieces(listed.record, tuple(missing[:BATCH_PIECES])))
            answer = await self._request(peer, PEERS_PIECES, want, 2 * MAX_ARTIFACT_BYTES)
            if not (batch := answer and uploads.decoded(answer)):
                break
            await self._keep_pieces(peer, missing, batch)
            missing = missing[len(batch) :]
        return missing

    async def _request(self, peer: Peer, path: str, body: bytes | None, most: int) -> bytes | None:
        method = "POST" if body else "GET"
        for base in peer.urls:
            url = base + path
            digest = sha256(body or b"").hexdigest()
            proof = nip98.authorization(self.core.signers.operator, method, url, digest)
            try:
                reply = await self.core.outbound.request(
                    method,
                    url,
                    headers={"Authorization": proof},
                    body=body,
                    trusted=[base],
                    max_bytes=most,
                    seconds=10 + FETCH_SECONDS * (BATCH_BYTES if body else most) / (16 << 20),
                )
            except AgentboxError:
                continue
            if reply.status == 200:
                return reply.body
        return None

    async def _collect(self, peer: Peer, chunk: Chunk, lacking: list[Artifact]) -> None:
        """Keep a chunk, and with the last its artifact or piece."""
        db = self.core.db
        artifact = next((one for one in lacking if one.sha256 == chunk.sha256), None)
        size = chunk.piece_size
        if size is None and artifact:
            size = min(artifact.size, MAX_ARTIFACT_BYTES)
        if size is None:
            return
        starts = range(0, size or 1, CHUNK_BYTES)
        if chunk.position not in starts or len(chunk.data) > CHUNK_BYTES:
            raise Invalid("a piece of its artifact does not fit")
        key = peer.operator, chunk.sha256

        def add(tx: Transaction) -> None:
            # Mail comes in order, so the chunks of anything else will never be completed.
            tx.execute("DELETE FROM work_chunks WHERE peer = ? AND sha256 != ?", key)
            row = "work_chunks (peer, sha256, position, data) VALUES (?, ?, ?, ?)"
            tx.execute(f"INSERT OR REPLACE INTO {row}", (*key, chunk.position, chunk.data))

        await db.write(add)
        if chunk.position != starts[-1]:
            return
        theirs = "FROM work_chunks WHERE (peer, sha256) = (?, ?)"
        rows = await db.query(f"SELECT data {theirs} ORDER BY position", key)
        data = b"".join(part for (part,) in rows)
        if not rows[1:] and len(starts) > 1:  # A restart has brought the last chunk again.
            return
        try:
            if chunk.piece_size is not None:
                await self._keep_pieces(peer, [chunk.sha256], [data])
            elif artifact and not await self._keep(peer, artifact, data):
                raise Invalid("its artifact does not match the digest")
        finally:
            await db.write(lambda tx: tx.execute(f"DELETE {theirs}", key))

    async def _keep_pieces(self, peer: Peer, asked: list[str], batch: list[bytes]) -> None:
        digests = await asyncio.to_thread(lambda: [sha256(piece).hexdigest() for piece in batch])
        if digests != asked[: len(batch)]:
            raise Invalid("a piece of its artifact does not match the digest")
        await self._require_room(peer, batch)
        await self.artifacts.pieces.put(peer.operator, batch)

    async def _keep(self, peer: Peer, artifact: Artifact, data: bytes) -> bool:
        if fits := (len(data), sha256(data).hexdigest()) == (artifact.size, artifact.sha256):
            await self._require_room(peer, [data])
            await self.artifacts.store(data, "peer", peer.operator)
        return fits

    async def _require_room(self, peer: Peer, coming: list[bytes]) -> None:
        share = self.core.settings.work.peer_bytes
        taken = await self.core.db.read(partial(pieces.taken_by, peer=peer.operator))
        if taken + pieces.room_for(coming) > share:
            raise TooLarge(
                f"your artifacts fill their share of {share} bytes here; its operator can raise "
                "work.peer_bytes, and then run `agentbox space join` again"
            )

    def _due(self, peer: Peer, record_id: str) -> list[Artifact]:
        db = self.core.db.reader
        sent = "SELECT 1 FROM work_deliveries WHERE (record, peer) = (?, ?)"
        record = queries.record(db, record_id)
        if record and record.task and db.execute(sent, (record_id, peer.operator)).get:
            state = queries.find_state(db, record.task)
            if due := owed(state, record, lambda key: self.names.is_on(db, key, peer)):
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


def _chunks(
    record: str, digest: str, data: bytes, piece_size: int | None = None
) -> Iterator[Chunk]:
    for start in range(0, len(data) or 1, CHUNK_BYTES):
        yield Chunk(record, digest, start, data[start : start + CHUNK_BYTES], piece_size)
