"""The box's own pod URLs while the documents are elsewhere, so that none lands here unseen."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from mimetypes import guess_extension

from aiohttp import web

from agentbox.adapters.pods.slot import admit_deletion, append_external, list_external, stays_local
from agentbox.adapters.pods.solid import SolidDocuments
from agentbox.api import pod as api
from agentbox.core.responses import MAX_BODY_BYTES
from agentbox.core.slots.pods import Document
from agentbox.errors import NotFound, PreconditionFailed, UnsupportedMediaType
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Caller
from agentbox.pod.http import headers
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.http.request import PodRequest
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.pod.writer import MAX_PATCH_BYTES, MethodNotAllowed

_MUST_BE_NEW = Conditions(if_none_match="*")


@dataclass
class PodGateway:
    server: PodServer
    documents: SolidDocuments

    async def members(self, caller: Caller, container: Location) -> list[api.Member]:
        return await list_external(self.server, self.documents, caller, container)

    async def serve(
        self, exchange: PodRequest, caller: Caller, where: Location
    ) -> web.StreamResponse | None:
        if stays_local(where.path):
            return None
        await exchange.settled()
        method = exchange.request.method
        if method in ("GET", "HEAD"):
            return await self._get(exchange, caller, where)
        act = {"PUT": self._put, "POST": self._post, "PATCH": self._patch, "DELETE": self._delete}
        return await act[method](exchange, caller, where)

    async def _get(self, exchange: PodRequest, caller: Caller, where: Location) -> web.Response:
        if paths.is_container(where.path):
            found = Document(_listing(where, await self.members(caller, where)), media.TURTLE, "")
        else:
            await self.server.access.admit(caller, where, wac.READ)
            found = await self.documents.read(where)
            exchange.headers["ETag"] = found.etag
        body, content_type = found.body, found.content_type
        stored = media.essence(content_type)
        wanted = media.acceptable(exchange.request.headers.get("Accept", ""), stored)
        if stored in media.RDF and wanted and stored not in wanted:
            from agentbox.pod.rdf import syntax

            content_type = wanted[0]
            body = await self.server.offload.run(syntax.convert, body, stored, wanted[0], where.url)
        exchange.headers |= headers.describing(where, stored in media.RDF)
        exchange.headers["Content-Type"] = content_type
        return exchange.answer(200, body)

    async def _delete(self, exchange: PodRequest, caller: Caller, where: Location) -> web.Response:
        await admit_deletion(self.server, caller, where)
        if (wanted := exchange.conditions().if_match) not in (None, "*"):
            _require_tag(await self.documents.read(where), wanted)
        await self.documents.delete(caller.key, where)
        return exchange.answer(204)

    async def _put(self, exchange: PodRequest, caller: Caller, where: Location) -> web.Response:
        await self.server.access.admit(caller, where, wac.WRITE)
        return await self._store(exchange, caller, where, exchange.conditions())

    async def _post(
        self, exchange: PodRequest, caller: Caller, container: Location
    ) -> web.Response:
        await self.server.access.admit(caller, container, wac.APPEND)
        links = exchange.request.headers.getall("Link", [])
        if not paths.is_container(container.path) or headers.asks_for_container(links):
            raise MethodNotAllowed("In an external pod, POST adds a document to a container.")
        content_type = exchange.request.headers.get("Content-Type", "")
        ending = guess_extension(media.essence(content_type)) or ""
        where = container.at(container.path + secrets.token_hex(8) + ending)
        return await self._store(exchange, caller, where, _MUST_BE_NEW)

    async def _store(
        self, exchange: PodRequest, caller: Caller, where: Location, only: Conditions
    ) -> web.Response:
        upload = exchange.upload()
        body = await upload.read(MAX_BODY_BYTES, "A document in an external pod")
        written = await self.documents.write(caller.key, where, body, upload.content_type, only)
        return _answer_write(exchange, where, *written)

    async def _patch(self, exchange: PodRequest, caller: Caller, where: Location) -> web.Response:
        from agentbox.pod.rdf import jobs

        upload = exchange.upload()
        caller = await self.server.access.admit(caller, where, wac.APPEND)
        if paths.is_container(where.path):
            raise MethodNotAllowed("In an external pod, PATCH changes only documents.")
        patch_type = media.essence(upload.content_type)
        if patch_type == media.APPENDED_TEXT:
            added = await upload.read(MAX_PATCH_BYTES, "A patch")
            wanted = exchange.conditions().if_match
            done = await append_external(self.server, self.documents, caller, where, added, wanted)
            return _answer_write(exchange, where, *done)
        if patch_type not in media.PATCHES:
            raise UnsupportedMediaType(f"Send a patch as {' or '.join(media.PATCHES)}.")
        patch = await upload.read(MAX_PATCH_BYTES, "A patch")
        for mode in await self.server.offload.run(jobs.patch_modes, patch, patch_type, where.url):
            self.server.access.require(caller, where, mode)
        old = Document(b"", media.TURTLE, "")
        with suppress(NotFound):
            old = await self.documents.read(where)
        _require_tag(old, exchange.conditions().if_match)
        if (kind := media.essence(old.content_type)) not in media.RDF:
            raise UnsupportedMediaType(f"Only RDF is patched, and this is {kind}. Use PUT.")
        body = await self.server.offload.run(jobs.patched, old.body, kind, patch, patch_type, where)
        only = Conditions(if_match=old.etag) if old.etag else _MUST_BE_NEW
        written = await self.documents.write(caller.key, where, body, kind, only)
        return _answer_write(exchange, where, *written)


def _answer_write(exchange: PodRequest, where: Location, etag: str, is_new: bool) -> web.Response:
    exchange.headers["ETag"] = etag
    if is_new:
        exchange.headers["Location"] = where.url
    return exchange.answer(201 if is_new else 204)


def _require_tag(found: Document, wanted: str | None) -> None:
    if wanted not in (None, "*", found.etag):
        raise PreconditionFailed("The resource has changed or is gone. Read it again.")


def _listing(container: Location, members: list[api.Member]) -> bytes:
    contains = "".join(f";\n  ldp:contains <{container.at(m.path).url}>" for m in members)
    head = "@prefix ldp: <http://www.w3.org/ns/ldp#> .\n<> a ldp:Container, ldp:BasicContainer"
    return f"{head}{contains} .\n".encode()
