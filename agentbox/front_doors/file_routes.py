"""The routes that take a file in and give one out. They stream, so they are not operations."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import quote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from agentbox.agents.chat.senders import agents_open_to, chat_request
from agentbox.agents.files.store import ChatFiles
from agentbox.api.files import DOWNLOAD, UPLOAD, File
from agentbox.core.authentication import Proof
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.errors import AgentboxError, Forbidden, Invalid, UnsupportedMediaType
from agentbox.front_doors import openai_format
from agentbox.identity.rights import Right
from agentbox.nostr.nip98 import EMPTY_BODY
from agentbox.pod.http.request import STALLED_SECONDS
from agentbox.pod.upload import Upload
from agentbox.storage.blobs import chunks_of

_CHUNK_BYTES = 256 * 1024
_MOST_FIELDS = 10
_BROKEN = (web.RequestPayloadError, HttpProcessingError, ConnectionError, TimeoutError, ValueError)


@dataclass
class FileRoutes(Part):
    core: Core
    store: ChatFiles

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.post(UPLOAD, self._upload),
            web.get(DOWNLOAD, self._download, allow_head=False),
            web.post("/v1/files", self._upload_form),
            web.delete("/v1/files/{id}", self._delete),
        ]

    async def _upload(self, request: web.Request) -> web.Response:
        proof = self._proof(request)
        agent = self.core.agent_key(request.match_info["name"])
        _refuse_encoding(request)
        if request.content_type == "multipart/form-data":
            raise UnsupportedMediaType("Send the file itself as the body, not a form.")

        async def chunks() -> AsyncIterator[bytes]:
            digest = sha256()
            async for chunk in self._read(proof, agent, request.content.readany):
                if proof.event:
                    digest.update(chunk)
                yield chunk
            await proof.confirm(digest.hexdigest())

        self._require_may_talk(proof, agent)
        upload = Upload(request.headers.get("Content-Type", ""), chunks(), request.content_length)
        name = request.query.get("filename", "")
        return json_response(await self.store.keep(agent, proof.key, name, upload), 201)

    async def _upload_form(self, request: web.Request) -> web.Response:
        """OpenAI's route for uploads."""
        try:
            file = await self._keep_form(request)
        except AgentboxError as error:
            return json_response(openai_format.failure(error), error.status)
        return json_response(openai_format.file_object(file, int(time.time())))

    async def _keep_form(self, request: web.Request) -> File:
        proof = self._proof(request)
        if proof.event:  # The form's parser does not show the bytes that were signed.
            raise Forbidden(f"This route takes a token. Send a signed upload to {UPLOAD}.")
        agent = self._first_agent(proof.key)
        self._require_may_talk(proof, agent)
        _refuse_encoding(request)
        part = await _file_in_form(request)
        chunks = self._read(proof, agent, lambda: part.read_chunk(_CHUNK_BYTES))
        upload = Upload(part.headers.get("Content-Type", ""), chunks)
        return await self.store.keep(agent, proof.key, part.filename or "", upload)

    async def _delete(self, request: web.Request) -> web.Response:
        """OpenAI's route for that."""
        try:
            caller = await self._proof(request).confirm(EMPTY_BODY)
            file = await self.store.delete(caller, request.match_info["id"])
        except AgentboxError as error:
            return json_response(openai_format.failure(error), error.status)
        return json_response({"id": file.id, "object": "file", "deleted": True})

    async def _download(self, request: web.Request) -> web.StreamResponse:
        proof = self._proof(request)
        caller = await proof.confirm(EMPTY_BODY)
        file = await self.store.find(caller, request.match_info["id"])
        opened = await self.store.open(file)
        response = web.StreamResponse(
            headers={
                "Content-Type": file.media_type,
                "Content-Length": str(opened.size),
                # A browser must not run what an agent or a peer wrote as a page of the box.
                "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name)}",
                "Content-Security-Policy": "sandbox; default-src 'none'",
                "X-Content-Type-Options": "nosniff",
                "Cache-Control": "no-store",
            }
        )
        with opened.file:
            await asyncio.to_thread(opened.file.read, 0)  # Damage shows here, before the status.
            await response.prepare(request)
            async for chunk in chunks_of(opened.file, opened.size):
                await response.write(chunk)
        return response

    async def _read(
        self, proof: Proof, agent: str, read: Callable[[], Awaitable[bytes]]
    ) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(STALLED_SECONDS):
                    chunk = await read()
            except _BROKEN:
                raise Invalid("The file broke off, and was not stored. Send it again.") from None
            if not chunk:
                break
            yield chunk
        proof.check_again()
        self._require_may_talk(proof, agent)

    def _proof(self, request: web.Request) -> Proof:
        proof = self.core.auth.require_proof(request)
        self._first_agent(proof.key)
        return proof

    def _first_agent(self, key: str) -> str:
        """The first agent that a key may talk to."""
        agents = agents_open_to(self.core.grants, key)
        if self.core.grants.allows(key, Right.COMMAND):
            return self.core.default_agent()
        return agents[min(agents)].key

    def _require_may_talk(self, proof: Proof, agent: str) -> None:
        chat_request(self.core, proof.key, agent, "")


def _refuse_encoding(request: web.Request) -> None:
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise UnsupportedMediaType("A file is stored as it comes. Drop Content-Encoding.")


async def _file_in_form(request: web.Request) -> BodyPartReader:
    wanted = Invalid("Send multipart/form-data, with the file in the field `file`.")
    if request.content_type != "multipart/form-data":
        raise wanted
    try:
        async with asyncio.timeout(STALLED_SECONDS):
            form = await request.multipart()
            for _ in range(_MOST_FIELDS):
                if not isinstance(part := await form.next(), BodyPartReader):
                    break
                if part.name == "file":
                    return part
    except (*_BROKEN, RuntimeError):
        pass
    raise wanted
