"""Artifacts: files that records name by SHA-256, kept as blobs."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiohttp import web

from agentbox.api.disk import LEAST_AGE_SECONDS
from agentbox.api.work import ARTIFACTS
from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.core.responses import json_response
from agentbox.errors import Damaged, Invalid, NotFound, TooLarge, Unprocessable
from agentbox.identity.rights import Right
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers, secret_scan
from agentbox.work.artifacts.pieces import Pieces, in_one_chunk, list_of
from agentbox.work.model.records import Record, short
from agentbox.work.part import WorkPart
from agentbox.work.store import queries

_KEPT_VERDICTS = 100_000


@dataclass
class _Clean:
    """What was found to hold none of these secrets."""

    secrets: frozenset[str] = frozenset()
    artifacts: set[str] = field(default_factory=set)
    runs: secret_scan.Runs = field(default_factory=dict)


@dataclass
class Artifacts(WorkPart):
    pieces: Pieces
    _clean: _Clean = field(default_factory=_Clean)

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.post(ARTIFACTS, self._upload),
            web.get(ARTIFACTS + "/{sha256}", self._download, allow_head=False),
        ]

    async def put(self, data: bytes, by: str) -> Artifact:
        """Keep what a key of this box hands over, unless it holds a secret."""
        clean = self._found_clean()
        await self.screen(data, "that artifact")
        # People keep dummy keys among their tests, so shapes count only in what an agent adds.
        if self.core.agent_name(by):
            added = await asyncio.to_thread(secret_scan.without_old_lines, data)
            await self.screen(added, "that artifact", known_only=False)
        artifact = await self.store(data, "uploader", by)
        clean.artifacts.add(artifact.sha256)
        return artifact

    def note_use(self, tx: Transaction, record: Record[Any]) -> None:
        """A record of this box's brings its artifacts into its task, or a Reference's space."""
        for artifact in record.body.files() if self.keys.holds(record.signer) else ():
            if record.task:
                readers.add(tx, artifact.sha256, "task", record.task)
            else:
                readers.add(tx, artifact.sha256, "space", record.body.space)

    async def screen(self, data: bytes, what: str, *, known_only: bool = True) -> None:
        find = partial(self.core.privacy.find, known_only=known_only)
        await asyncio.to_thread(secret_scan.screen, data, find, what)

    async def screen_pieces(self, sha256: str, digests: Sequence[str], by: str = "") -> None:
        """Only the pieces that are new are read. `by` is the key that hands them over, if any."""
        clean = self._found_clean()
        is_agent = bool(by and self.core.agent_name(by))
        await asyncio.to_thread(
            secret_scan.screen_snapshot,
            digests,
            partial(self.pieces.read, artifact=sha256),
            {} if is_agent else clean.runs,
            partial(self.core.privacy.find, known_only=not is_agent),
            f"the snapshot {short(sha256)}",
        )
        clean.artifacts.add(sha256)

    async def require_clean(self, sha256: str) -> None:
        """Before it is passed on. A secret may have been stored since it came, so look again."""
        db = self.core.db.reader
        self._size(sha256)
        clean = self._found_clean()
        # What a peer sent is no secret from it, and a refusal would let it test its guesses.
        if sha256 in clean.artifacts or readers.names(db, sha256, "peer"):
            return
        if list_of(db, sha256):
            await self.screen_pieces(sha256, await self.pieces.of(sha256))
        else:
            await self.screen(await self._whole(sha256), f"the artifact {short(sha256)}")
            clean.artifacts.add(sha256)

    async def require_sound(self, sha256: str) -> None:
        """Clean, and not damaged. For an answer that streams, and so could not say why it ends."""
        async for _ in self.stream(sha256):
            pass

    async def stream(self, sha256: str) -> AsyncIterator[bytes]:
        """The bytes, to pass on."""
        await self.require_clean(sha256)
        async for chunk in self.pieces.stream(sha256):
            yield chunk

    async def read(self, sha256: str) -> bytes:
        """The same at once, which a large snapshot is too much for."""
        await self.require_clean(sha256)
        return await self._whole(sha256)

    async def read_in(self, task: str, artifact: Artifact) -> bytes:
        """On a task's behalf."""
        readers.require_in_task(self.core.db.reader, task, [artifact])
        return await self.read(artifact.sha256)

    async def read_as(self, key: str, sha256: str) -> bytes:
        """On a key's behalf. The operator may see their own secrets."""
        self._require_reader(key, sha256)
        return await (self._whole if key == self.core.operator else self.read)(sha256)

    async def fault_in(self, key: str, artifacts: Sequence[Artifact]) -> str | None:
        """Why a key may not name these in a record, if it may not."""
        try:
            for artifact in artifacts:
                self._require_reader(key, artifact.sha256)
                await self._keep_from_pruning(artifact.sha256)
                await self.require_sound(artifact.sha256)
                if self._size(artifact.sha256) != artifact.size:
                    return f"The artifact {short(artifact.sha256)} has another size."
        except (Damaged, NotFound, Unprocessable) as error:
            return str(error)
        return None

    async def _keep_from_pruning(self, sha256: str) -> None:
        """From the check that it is here until the record that names it is stored."""
        is_idle = "SELECT 1 FROM work_artifacts WHERE sha256 = ? AND used_at < ?"
        if self.core.db.reader.execute(is_idle, (sha256, time.time() - LEAST_AGE_SECONDS / 2)).get:
            await self.core.db.write(partial(readers.mark_used, sha256=sha256))

    def _require_reader(self, key: str, sha256: str) -> None:
        """A key that may not read an artifact cannot tell that it is here."""
        if not readers.may_read(self.core.db.reader, self.access, key, sha256):
            raise _absent(sha256)

    def _found_clean(self) -> _Clean:
        secrets = self.core.privacy.known()
        clean = self._clean
        if secrets != clean.secrets or len(clean.artifacts) + len(clean.runs) > _KEPT_VERDICTS:
            self._clean = _Clean(secrets)
        return self._clean

    def _size(self, sha256: str) -> int:
        query = "SELECT size FROM work_artifacts WHERE sha256 = ?"
        if (size := self.core.db.reader.execute(query, (sha256,)).get) is None:
            raise _absent(sha256)
        return int(size)

    async def _whole(self, sha256: str) -> bytes:
        if self._size(sha256) > MAX_ARTIFACT_BYTES:
            raise TooLarge(
                f"The snapshot {short(sha256)} is too large to read at once. "
                "`agentbox task get` prints it."
            )
        return b"".join([chunk async for chunk in self.pieces.stream(sha256)])

    async def store(self, data: bytes, kind: readers.Scope, source: str) -> Artifact:
        def keep(tx: Transaction) -> None:
            insert = "INSERT OR IGNORE INTO work_artifacts (sha256, size) VALUES (?, ?)"
            tx.execute(insert, (blob.sha256, blob.size))
            if tx.changes():
                self.core.blobs.keep(tx, blob.sha256)
            readers.add(tx, blob.sha256, kind, source)

        async with self.core.blobs.receive(in_one_chunk(data)) as blob:
            await self.core.db.write(keep)
        return Artifact(sha256=blob.sha256, size=blob.size)

    async def _upload(self, request: web.Request) -> web.Response:
        proof = self.core.auth.require_proof(request)
        self.core.grants.require(proof.key, Right.ACT)
        try:
            data = await _read_limited(request.content.read)
        except (web.RequestPayloadError, ConnectionError):
            raise Invalid("The request's body broke off. Send it again.") from None
        digest = await asyncio.to_thread(hashlib.sha256, data)
        artifact = await self.put(data, by=await proof.confirm(digest.hexdigest()))
        return json_response(artifact, 201)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        core = self.core
        caller = (await core.auth.admit(request, Right.OBSERVE)).key
        digest = request.match_info["sha256"].strip().lower()
        if len(digest) < 64 and core.agent_name(caller) is None:
            digest = queries.find_id(core.db.reader, digest, "artifact")
        headers = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}
        self._require_reader(caller, digest)
        response = web.StreamResponse(headers=headers)
        response.content_length = self._size(digest)
        if caller != core.operator:  # The operator may see their own secrets.
            await self.require_clean(digest)
        async for _ in self.pieces.stream(digest):  # Once it has begun, it cannot name damage.
            pass
        await response.prepare(request)
        with suppress(ConnectionError):
            async for chunk in self.pieces.stream(digest):
                await response.write(chunk)
        return response


def _absent(sha256: str) -> NotFound:
    return NotFound(
        f"The artifact {short(sha256)} is not on this box, or is not yours to read. "
        "A task's files go to those who hold it or judge it."
    )


async def _read_limited(read: Callable[[int], Awaitable[bytes]]) -> bytes:
    """All of a stream, if it is no larger than an artifact may be."""
    data = bytearray()
    while chunk := await read(1 << 16):
        data += chunk
        if len(data) > MAX_ARTIFACT_BYTES:
            raise TooLarge(f"An artifact may hold {MAX_ARTIFACT_BYTES >> 20} MiB. Send less.")
    return bytes(data)
