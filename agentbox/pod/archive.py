"""A whole pod out, and its resources back in, as they are stored and whatever their ACLs say.

Only bytes cross here. The files are the client's business, in `client/pod_folder.py`.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from hashlib import sha256

import msgspec
from aiohttp import web
from msgspec.structs import replace

from agentbox.api import pod as api
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Conflict, Damaged
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.pod import paths
from agentbox.pod.access.wac import Caller
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.http.request import STALLED_SECONDS, PodRequest
from agentbox.pod.paths import Location
from agentbox.pod.store import Resource, Store
from agentbox.pod.upload import Upload
from agentbox.pod.writer import Writer
from agentbox.storage.blobs import chunks_of
from agentbox.storage.connection import opened


class Archive(Part):
    def __init__(self, core: Core, store: Store, writer: Writer) -> None:
        self._core, self._store, self._writer = core, store, writer

    async def send(self, request: web.Request) -> web.StreamResponse:
        admitted = await self._core.auth.admit(request, Right.OPERATE)
        pod = self._admit(admitted.key, request.query.get("owner", admitted.key))
        response = web.StreamResponse(headers={"X-Accel-Buffering": "no"})
        await response.prepare(request)
        try:
            async with aclosing(self._everything(pod)) as chunks:
                async for chunk in chunks:
                    admitted.check_again()
                    async with asyncio.timeout(STALLED_SECONDS):
                        await response.write(chunk)
        except (AgentboxError, TimeoutError):
            if request.transport:  # It is too late for a status.
                request.transport.abort()
        return response

    async def receive(self, exchange: PodRequest) -> web.StreamResponse:
        request = exchange.request
        exchange.proof = proof = self._core.auth.require_proof(request)
        pod = self._admit(proof.key, request.query.get("owner", proof.key))
        where = Location(exchange.base, pod, paths.canonical(request.query.get("path", "")))
        bases = tuple(request.query.get("bases", "").split())
        upload = replace(exchange.upload(), former_bases=bases)
        caller = Caller(did(proof.key), unrestricted=True)
        try:
            await self._writer.put(caller, where, upload, Conditions())
        finally:
            await exchange.settled()
        return exchange.answer(204)

    @api.ImportFiles.handler
    async def _receive_files(self, caller: str, batch: api.ImportFiles) -> int:
        root = Location(self._core.addresses.public, self._admit(caller, batch.owner), "/")
        operator = Caller(did(caller), unrestricted=True)

        async def put(file: api.SmallFile) -> None:
            upload = replace(Upload.of(file.body, file.content_type), former_bases=file.bases)
            try:
                where = root.at(paths.canonical(file.path))
                await self._writer.put(operator, where, upload, Conditions())
            except AgentboxError as error:
                raise api.import_failed(file.path, error) from None

        # At once, so that they share a commit.
        for failure in await asyncio.gather(*map(put, batch.files), return_exceptions=True):
            if failure:
                raise failure
        return sum(len(file.body) for file in batch.files)

    def _admit(self, caller: str, owner: str) -> str:
        """The owner's pod, if the caller is the operator."""
        self._core.grants.require(caller, Right.OPERATE)
        if self._core.settings.adapters.pods != "local":
            raise Conflict(
                'Export and import work on local pods, and adapters.pods is not "local".'
            )
        return self._store.owner(owner)

    async def _everything(self, pod: str) -> AsyncGenerator[bytes]:
        # One snapshot, or a document could come without the ACL that guarded it. It has its own
        # connection, because a slow client would keep one of the shared readers for long.
        with opened(self._core.home.database) as reader:
            for path, resource in self._store.everything(reader, pod):
                try:
                    body = resource.checked_body(path)
                    file = self._store.blobs.open(resource.blob, path) if resource.blob else None
                    if file:
                        await asyncio.to_thread(file.check)
                except Damaged as error:
                    yield _heading(path, resource, self._fault(pod, path, resource, error))
                    continue
                if file is None:
                    yield _heading(path, resource) + body
                    await asyncio.sleep(0)
                    continue
                with file:
                    yield _heading(path, resource)
                    async for chunk in chunks_of(file, resource.size):
                        yield chunk
        yield api.END_OF_EXPORT

    def _fault(self, pod: str, path: str, resource: Resource, error: Damaged) -> str:
        if self._store.get(Location("", pod, path)) != resource:
            return f"{path} was changed during the export. Export again."
        return str(error)


def _heading(path: str, resource: Resource, fault: str = "") -> bytes:
    exported = api.Exported(
        path=path,
        content_type=resource.content_type,
        bases=tuple(resource.bases.split()),
        modified=resource.modified,
        size=resource.size,
        sha256=resource.blob or sha256(resource.body).hexdigest(),
        fault=fault,
    )
    return msgspec.json.encode(exported) + b"\n"
