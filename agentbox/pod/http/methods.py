"""The Solid Protocol's methods on a pod's resources."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from io import BufferedIOBase
from typing import Protocol
from weakref import finalize

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from msgspec.structs import replace

from agentbox.api.pod import Member
from agentbox.core.authentication import Proof
from agentbox.errors import AgentboxError, Damaged, Forbidden, NotFound, Unauthorized
from agentbox.identity.rights import Terms
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.permissions import Access
from agentbox.pod.access.wac import Caller
from agentbox.pod.http import headers
from agentbox.pod.http.conditions import byte_range
from agentbox.pod.http.request import PodRequest
from agentbox.pod.paths import Location
from agentbox.pod.reader import Reader, Representation
from agentbox.pod.writer import MethodNotAllowed, Writer
from agentbox.storage.blob_file import BlobFile
from agentbox.storage.blobs import chunks_of
from agentbox.storage.connection import naming_damage

Answer = Awaitable[web.StreamResponse]
Sell = Callable[[web.Request, Proof | None, int, Callable[[], Answer], bool], Answer]
"""Is given the price, what makes the answer, and whether making it changes nothing."""
_NEEDS = {"GET": wac.READ, "HEAD": wac.READ, "POST": wac.APPEND, "PATCH": wac.APPEND}
_NEEDS |= {"PUT": wac.WRITE, "DELETE": wac.WRITE}

log = logging.getLogger(__name__)


class RangeNotSatisfiable(AgentboxError):
    status = 416
    code = "range-not-satisfiable"


class ExternalStore(Protocol):
    """Holds the documents while the pods slot is not local."""

    async def serve(
        self, exchange: PodRequest, caller: Caller, where: Location
    ) -> web.StreamResponse | None:
        """`None` for what stays on the box."""

    async def members(self, caller: Caller, container: Location) -> list[Member]: ...


class Resources:
    def __init__(self, access: Access, reader: Reader, writer: Writer) -> None:
        self._access, self._reader, self._writer = access, reader, writer
        self.sell: Sell | None = None
        """Takes a price for an answer. Without it, priced rules give nothing."""
        self.external: ExternalStore | None = None
        self.guards: list[Callable[[str, Location, str, Terms], None]] = []
        """Each gets the method, place, key and sources of a token's request, and may refuse it."""

    async def serve(self, exchange: PodRequest) -> web.StreamResponse:
        request = exchange.request
        if (where := paths.from_target(exchange.base, request.rel_url.raw_path)) is None:
            raise NotFound("A pod's URL is /pods/<its owner's key in lowercase hex>/.")
        try:
            if request.method == "OPTIONS":  # It needs no access, so tells only what the URL does.
                exchange.headers |= headers.describing(where, True)
                return exchange.answer(204)
            if request.method not in _NEEDS:
                raise MethodNotAllowed("A pod has no such method. See the Allow header.")
            with_body = request.method in ("PUT", "POST", "PATCH")
            caller = await exchange.caller(with_body=with_body, wait=False)
            try:
                with naming_damage():
                    return await self._act(exchange, caller, where)
            except (Unauthorized, Forbidden):
                if (sold := await self._offer(exchange, caller, where)) is None:
                    raise
                return sold
            finally:
                await exchange.settled()
        except MethodNotAllowed:
            exchange.headers |= headers.describing(where, True)
            raise
        except AgentboxError:
            exchange.headers["Link"] = ", ".join(headers.sidecar_links(where))
            raise

    async def _act(
        self, exchange: PodRequest, caller: Caller, where: Location
    ) -> web.StreamResponse:
        if (proof := exchange.proof) and proof.token:
            for guard in self.guards:
                guard(exchange.request.method, where, proof.key, proof.sources)
        if self.external:
            answer = await self.external.serve(exchange, caller, where)
            if answer is not None:
                return answer
        match exchange.request.method:
            case "GET" | "HEAD":
                return await self._get(exchange, caller, where)
            case "DELETE":
                await self._writer.delete(caller, where, exchange.conditions())
                return exchange.answer(204)
        return await self._write(exchange, caller, where)

    async def _offer(
        self, exchange: PodRequest, caller: Caller, where: Location
    ) -> web.StreamResponse | None:
        """Sell what was refused, if a rule puts a price on it."""
        caller = await self._access.with_groups(caller, where)
        needed = _NEEDS[exchange.request.method]
        if (price := self._access.price(caller, where, needed)) is None or self.sell is None:
            return None
        usual = dict(exchange.headers)
        paying = replace(caller, paid=price)
        serve = partial(self._act, exchange, paying, where)
        answer = await self.sell(exchange.request, exchange.proof, price, serve, needed == wac.READ)
        for name, value in usual.items():
            answer.headers.setdefault(name, value)
        return answer

    async def _get(
        self, exchange: PodRequest, caller: Caller, where: Location
    ) -> web.StreamResponse:
        caller = await self._access.with_groups(caller, where)
        modes = self._access.require(caller, where, wac.READ)
        public = self._access.modes(wac.PUBLIC, where) if caller.agent else modes
        answer = exchange.headers
        conditions = exchange.conditions()
        answer["WAC-Allow"] = headers.wac_allow(modes, public)
        found = self._reader.find(where)
        conditions.check_unchanged(found)
        accept = exchange.request.headers.get("Accept", "")
        url = paths.as_asked(where, exchange.request.rel_url.raw_path)
        chosen = await self._reader.represent(where, found, accept, url)
        with ExitStack() as held:
            if chosen.file:
                held.enter_context(chosen.file)
            if isinstance(chosen.file, BlobFile):
                # Now, while the answer can still be an error and nothing has been sold.
                await asyncio.to_thread(chosen.file.check)
            answer |= headers.describing(where, media.essence(found.content_type) in media.RDF)
            answer["ETag"] = chosen.etag
            answer["Last-Modified"] = headers.date(found.modified)
            answer["Accept-Ranges"] = "bytes"
            if conditions.client_has(chosen.etag, found.modified):
                return exchange.answer(304)
            answer["Content-Type"] = chosen.content_type
            part = _requested_part(exchange, chosen)
            if chosen.file:
                held.pop_all()
                return Streamed(answer, chosen.file, part or range(chosen.size), bool(part))
            if part:
                return exchange.answer(206, chosen.body[part.start : part.stop])
            return exchange.answer(200, chosen.body)

    async def _write(self, exchange: PodRequest, caller: Caller, where: Location) -> web.Response:
        request = exchange.request
        asked = (caller, where, exchange.upload())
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


def _requested_part(exchange: PodRequest, chosen: Representation) -> range | None:
    sent = exchange.request.headers
    # A date in If-Range never matches: two versions may share one second.
    if "Range" not in sent or sent.get("If-Range", chosen.etag) != chosen.etag:
        return None
    part = byte_range(sent["Range"], chosen.size)
    if part is None or exchange.request.method == "HEAD":
        return None
    if not part:
        exchange.headers["Content-Range"] = f"bytes */{chosen.size}"
        raise RangeNotSatisfiable(f"The resource has {chosen.size} bytes. Ask for a range in it.")
    exchange.headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{chosen.size}"
    return part


class Streamed(web.StreamResponse):
    """Sends its file only after the handler has returned it, so a sale can be stored first."""

    def __init__(
        self, answer: dict[str, str], file: BufferedIOBase, part: range, is_part: bool
    ) -> None:
        super().__init__(status=206 if is_part else 200, headers=answer)
        self._file = file
        self._part = part
        self.content_length = len(part)
        finalize(self, file.close)

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter | None:
        with self._file as file:
            writer = await super().prepare(request)
            if request.method == "GET":
                file.seek(self._part.start)
                try:
                    async for chunk in chunks_of(file, len(self._part)):
                        await self.write(chunk)
                except Damaged as error:
                    log.error("%s", error)
                    if request.transport:  # Only a broken connection says that the body is short.
                        request.transport.abort()
        return writer
