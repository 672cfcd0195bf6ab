"""The Solid Protocol's methods on a pod's resources."""

from contextlib import suppress
from io import BufferedReader

from aiohttp import web

from agentbox.errors import AgentboxError, NotFound
from agentbox.pod import headers, media, paths, wac
from agentbox.pod.access import Access
from agentbox.pod.conditions import byte_range
from agentbox.pod.exchange import Exchange
from agentbox.pod.paths import Location
from agentbox.pod.reader import Reader, Representation
from agentbox.pod.writer import MethodNotAllowed, Writer
from agentbox.storage.blobs import chunks_of


class RangeNotSatisfiable(AgentboxError):
    status, code = 416, "range-not-satisfiable"


class Resources:
    def __init__(self, access: Access, reader: Reader, writer: Writer) -> None:
        self._access, self._reader, self._writer = access, reader, writer

    async def serve(self, exchange: Exchange) -> web.StreamResponse:
        request = exchange.request
        if (where := paths.from_target(exchange.base, request.rel_url.raw_path)) is None:
            raise NotFound("A pod's URL is /pods/<its owner's key in lowercase hex>/.")
        try:
            match request.method:
                case "GET" | "HEAD":
                    return await self._get(exchange, where)
                case "PUT" | "POST" | "PATCH":
                    return await self._write(exchange, where)
                case "DELETE":
                    await self._writer.delete(await exchange.caller(), where, exchange.conditions())
                case "OPTIONS":  # It needs no access, so it tells only what the URL does.
                    exchange.headers |= headers.describing(where, True)
                case _:
                    raise MethodNotAllowed("A pod has no such method. See the Allow header.")
            return exchange.answer(204)
        except MethodNotAllowed:
            exchange.headers |= headers.describing(where, True)
            raise
        except AgentboxError:
            exchange.headers["Link"] = ", ".join(headers.sidecar_links(where))
            raise

    async def _get(self, exchange: Exchange, where: Location) -> web.StreamResponse:
        caller = await self._access.with_groups(await exchange.caller(), where)
        modes = self._access.require(caller, where, wac.READ)
        public = self._access.modes(wac.PUBLIC, where) if caller.agent else modes
        answer, conditions = exchange.headers, exchange.conditions()
        answer["WAC-Allow"] = headers.wac_allow(modes, public)
        conditions.check_unchanged(found := self._reader.find(where))
        accept = exchange.request.headers.get("Accept", "")
        chosen = await self._reader.represent(where, found, accept)
        try:
            answer |= headers.describing(where, media.essence(found.content_type) in media.RDF)
            answer["ETag"], answer["Last-Modified"] = chosen.etag, headers.date(found.modified)
            answer["Accept-Ranges"] = "bytes"
            if conditions.client_has(chosen.etag, found.modified):
                return exchange.answer(304)
            answer["Content-Type"] = chosen.content_type
            part = _requested_part(exchange, chosen)
            if chosen.file:
                return await _stream(exchange, chosen.file, part or range(chosen.size), bool(part))
            if part:
                return exchange.answer(206, chosen.body[part.start : part.stop])
            return exchange.answer(200, chosen.body)
        finally:
            if chosen.file:
                chosen.file.close()

    async def _write(self, exchange: Exchange, where: Location) -> web.Response:
        request = exchange.request
        asked = (await exchange.caller(with_body=True), where, exchange.upload())
        if request.method == "PUT":
            written = await self._writer.put(*asked, exchange.conditions())
        elif request.method == "PATCH":
            written = await self._writer.patch(*asked, exchange.conditions())
        else:
            written = await self._writer.post(
                *asked,
                exchange.conditions(),
                slug=request.headers.get("Slug", ""),
                as_container=headers.asks_for_container(request.headers.getall("Link", [])),
            )
        exchange.headers["ETag"] = written.etag
        exchange.headers["Link"] = ", ".join(headers.sidecar_links(written.where))
        if written.created:
            exchange.headers["Location"] = written.where.url
        if written.delegated:
            return exchange.json(201, {"status": "ok"}, "application/json")
        return exchange.answer(201 if written.created else 204)


def _requested_part(exchange: Exchange, chosen: Representation) -> range | None:
    sent = exchange.request.headers
    # A date in If-Range never matches: two versions may share one second.
    if "Range" not in sent or sent.get("If-Range", chosen.etag) != chosen.etag:
        return None
    if (
        exchange.request.method == "HEAD"
        or (part := byte_range(sent["Range"], chosen.size)) is None
    ):
        return None
    if not part:
        exchange.headers["Content-Range"] = f"bytes */{chosen.size}"
        raise RangeNotSatisfiable(f"The resource has {chosen.size} bytes. Ask for a range in it.")
    exchange.headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{chosen.size}"
    return part


async def _stream(
    exchange: Exchange, file: BufferedReader, part: range, partial: bool
) -> web.StreamResponse:
    response = web.StreamResponse(status=206 if partial else 200, headers=exchange.headers)
    response.content_length = len(part)
    with suppress(ConnectionError):
        await response.prepare(exchange.request)
        if exchange.request.method == "GET":
            file.seek(part.start)
            async for chunk in chunks_of(file, len(part)):
                await response.write(chunk)
    return response
