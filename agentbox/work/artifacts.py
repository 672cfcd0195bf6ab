"""Artifacts: files that records name by SHA-256, kept as blobs."""

import asyncio
import hashlib
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress

from aiohttp import web

from agentbox.api.work import ARTIFACTS
from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.errors import Invalid, NotFound, TooLarge
from agentbox.identity.rights import Right
from agentbox.runtime.core import Core, Part
from agentbox.runtime.responses import json_response
from agentbox.storage.database import Transaction
from agentbox.work import store
from agentbox.work.records import short


class Artifacts(Part):
    def __init__(self, core: Core) -> None:
        self._core = core

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.post(ARTIFACTS, self._upload),
            web.get(ARTIFACTS + "/{sha256}", self._download, allow_head=False),
        ]

    async def put(self, data: bytes, by: str | None = None) -> Artifact:
        """`by` is the key that hands it over. An agent's may hold no secret."""

        async def whole() -> AsyncIterator[bytes]:
            yield data

        core = self._core
        if by and core.agent_name(by):
            await asyncio.to_thread(core.privacy.check, data, "that artifact")
        return await self._receive(whole())

    async def read(self, sha256: str) -> bytes:
        """The bytes, hashed again."""

        def checked() -> bytes:
            with file:
                if hashlib.sha256(data := file.read()).hexdigest() != sha256:
                    raise Invalid(f"The artifact {short(sha256)} is damaged. Upload it again.")
            return data

        known = "SELECT 1 FROM work_artifacts WHERE sha256 = ?"
        with suppress(FileNotFoundError):
            if self._core.db.reader.execute(known, (sha256,)).get:
                file = self._core.blobs.open(sha256)
                return await asyncio.to_thread(checked)
        raise NotFound(f"The artifact {short(sha256)} is not on this box.")

    async def fault_in(self, artifacts: Sequence[Artifact]) -> str | None:
        """Why these are not all here and whole, if they are not."""
        try:
            for artifact in artifacts:
                if len(await self.read(artifact.sha256)) != artifact.size:
                    return f"The artifact {short(artifact.sha256)} has another size."
        except (Invalid, NotFound) as error:
            return str(error)
        return None

    async def _receive(self, chunks: AsyncIterable[bytes]) -> Artifact:
        def keep(tx: Transaction) -> None:
            tx.execute(
                "INSERT OR IGNORE INTO work_artifacts VALUES (?, ?)", (blob.sha256, blob.size)
            )
            if tx.changes():
                self._core.blobs.keep(tx, blob.sha256)

        async with self._core.blobs.receive(limited(chunks)) as blob:
            await self._core.db.write(keep)
        return Artifact(sha256=blob.sha256, size=blob.size)

    async def _upload(self, request: web.Request) -> web.Response:
        proof = self._core.auth.require_proof(request)
        self._core.grants.require(proof.key, Right.ACT)
        try:
            data = b"".join([chunk async for chunk in limited(request.content.iter_any())])
        except (web.RequestPayloadError, ConnectionError):
            raise Invalid("The request's body broke off. Send it again.") from None
        digest = await asyncio.to_thread(hashlib.sha256, data)
        artifact = await self.put(data, by=await proof.confirm(digest.hexdigest()))
        return json_response(artifact, 201)

    async def _download(self, request: web.Request) -> web.Response:
        """Knowing a digest is the right to read: agents learn one only from records they see."""
        core = self._core
        core.grants.require(caller := await core.auth.caller(request, b""), Right.OBSERVE)
        digest = request.match_info["sha256"].strip().lower()
        if len(digest) < 64 and core.agent_name(caller) is None:
            digest = store.find_id(core.db.reader, digest, "artifact")
        headers = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}
        return web.Response(body=await self.read(digest), headers=headers)


async def limited(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > MAX_ARTIFACT_BYTES:
            raise TooLarge(f"An artifact may hold {MAX_ARTIFACT_BYTES >> 20} MiB. Send less.")
        yield chunk
