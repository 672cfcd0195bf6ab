"""The box's own pod URLs while the documents are elsewhere, so that none lands here unseen."""

import secrets
from contextlib import suppress
from mimetypes import guess_extension

from aiohttp import web

from agentbox.adapters.pods.slot import admit_deletion, list_elsewhere, stays_local
from agentbox.adapters.pods.solid import Documents
from agentbox.api import pod as api
from agentbox.core.core import Core
from agentbox.core.responses import MAX_BODY_BYTES
from agentbox.core.slots.pods import Document
from agentbox.errors import NotFound, PreconditionFailed, UnsupportedMediaType
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Caller
from agentbox.pod.http import headers
from agentbox.pod.http.request import Exchange
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.pod.writer import MAX_PATCH_BYTES, MethodNotAllowed


class PodGateway:
    def __init__(self, core: Core, server: PodServer, documents: Documents) -> None:
        self._core, self._server, self._documents = core, server, documents

    async def list_members(self, caller: Caller, container: Location) -> list[api.Member]:
        return await list_elsewhere(self._server, self._documents, caller, container)

    async def serve(
        self, exchange: Exchange, caller: Caller, where: Location
    ) -> web.StreamResponse | None:
        if stays_local(where.path):
            return None
        await exchange.settled()
        if (method := exchange.request.method) in ("GET", "HEAD"):
            return await self._get(exchange, caller, where)
        if method == "DELETE":
            await admit_deletion(self._server, caller, where)
            if (wanted := exchange.conditions().if_match) not in (None, "*"):
                _require_tag(await self._documents.read(where), wanted)
            await self._documents.delete(caller.key, where)
            return exchange.answer(204)
        write = {"PUT": self._put, "POST": self._post, "PATCH": self._patch}[method]
        where, (exchange.headers["ETag"], created) = await write(exchange, caller, where)
        if created:
            exchange.headers["Location"] = where.url
        return exchange.answer(201 if created else 204)

    async def _get(self, exchange: Exchange, caller: Caller, where: Location) -> web.Response:
        if paths.is_container(where.path):
            members = await list_elsewhere(self._server, self._documents, caller, where)
            found = Document(_listing(where, members), media.TURTLE, "")
        else:
            await self._server.access.admit(caller, where, wac.READ)
            found = await self._documents.read(where)
            exchange.headers["ETag"] = found.etag
        body, content_type = found.body, found.content_type
        wanted = media.acceptable(
            exchange.request.headers.get("Accept", ""), stored := media.essence(content_type)
        )
        if stored in media.RDF and wanted and stored not in wanted:
            from agentbox.pod.rdf import syntax

            content_type = wanted[0]
            body = await self._server.offload.run(
                syntax.convert, body, stored, wanted[0], where.url
            )
        exchange.headers |= headers.describing(where, stored in media.RDF)
        exchange.headers["Content-Type"] = content_type
        return exchange.answer(200, body)

    async def _put(
        self, exchange: Exchange, caller: Caller, where: Location
    ) -> tuple[Location, tuple[str, bool]]:
        await self._server.access.admit(caller, where, wac.WRITE)
        upload, asked = exchange.upload(), exchange.conditions()
        return where, await self._documents.write(
            caller.key,
            where,
            await upload.read(MAX_BODY_BYTES, "A document in an external pod"),
            upload.content_type,
            if_match=asked.if_match,
            create_only=asked.if_none_match == "*",
        )

    async def _post(
        self, exchange: Exchange, caller: Caller, container: Location
    ) -> tuple[Location, tuple[str, bool]]:
        await self._server.access.admit(caller, container, wac.APPEND)
        links = exchange.request.headers.getall("Link", [])
        if not paths.is_container(container.path) or headers.asks_for_container(links):
            raise MethodNotAllowed("In an external pod, POST adds a document to a container.")
        upload = exchange.upload()
        ending = guess_extension(media.essence(upload.content_type)) or ""
        where = container.at(container.path + secrets.token_hex(8) + ending)
        body = await upload.read(MAX_BODY_BYTES, "A document in an external pod")
        return where, await self._documents.write(
            caller.key, where, body, upload.content_type, create_only=True
        )

    async def _patch(
        self, exchange: Exchange, caller: Caller, where: Location
    ) -> tuple[Location, tuple[str, bool]]:
        from agentbox.pod.rdf import jobs

        access, run, upload = self._server.access, self._server.offload.run, exchange.upload()
        caller = await access.admit(caller, where, wac.APPEND)
        if paths.is_container(where.path):
            raise MethodNotAllowed("In an external pod, PATCH changes only documents.")
        if (patch_type := media.essence(upload.content_type)) not in media.PATCHES:
            raise UnsupportedMediaType(f"Send a patch as {' or '.join(media.PATCHES)}.")
        patch = await upload.read(MAX_PATCH_BYTES, "A patch")
        for mode in await run(jobs.patch_modes, patch, patch_type, where.url):
            access.require(caller, where, mode)
        old = Document(b"", media.TURTLE, "")
        with suppress(NotFound):
            old = await self._documents.read(where)
        _require_tag(old, exchange.conditions().if_match)
        if (kind := media.essence(old.content_type)) not in media.RDF:
            raise UnsupportedMediaType(f"Only RDF is patched, and this is {kind}. Use PUT.")
        body = await run(jobs.patched, old.body, kind, patch, patch_type, where)
        return where, await self._documents.write(
            caller.key, where, body, kind, if_match=old.etag or None, create_only=not old.etag
        )


def _require_tag(found: Document, wanted: str | None) -> None:
    if wanted not in (None, "*", found.etag):
        raise PreconditionFailed("The resource has changed or is gone. Read it again.")


def _listing(container: Location, members: list[api.Member]) -> bytes:
    contains = "".join(f";\n  ldp:contains <{container.at(m.path).url}>" for m in members)
    head = "@prefix ldp: <http://www.w3.org/ns/ldp#> .\n<> a ldp:Container, ldp:BasicContainer"
    return f"{head}{contains} .\n".encode()
