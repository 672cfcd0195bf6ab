"""Documents on a Solid server. Each pod is a container there, named by its owner's key."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from typing import Protocol
from weakref import WeakValueDictionary

from agentbox.adapters.backend import Backend, down
from agentbox.api.operation import failure
from agentbox.api.pod import Member
from agentbox.core.core import Core
from agentbox.core.outbound import Reply
from agentbox.core.slots.pods import Document
from agentbox.errors import NotFound, PreconditionFailed
from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.times import unix_time

_CONTAINS = "http://www.w3.org/ns/ldp#contains"
_SIZE = "http://www.w3.org/ns/posix/stat#size"
_MODIFIED = "http://purl.org/dc/terms/modified"


class Documents(Protocol):
    """Storage for callers whom the box has admitted. One without a key is `None`."""

    async def read(self, where: Location) -> Document: ...

    async def write(
        self,
        caller: str | None,
        where: Location,
        body: bytes,
        content_type: str,
        *,
        if_match: str | None = None,
        create_only: bool = False,
    ) -> tuple[str, bool]:
        """The new ETag, and whether the resource is new."""

    async def delete(self, caller: str | None, where: Location) -> None: ...

    async def members(self, container: Location) -> list[Member]: ...


class SolidDocuments:
    def __init__(self, core: Core, backend: Backend, root: Callable[[], Awaitable[str]]) -> None:
        """`root` gives the URL of the container that holds the pods."""
        self._core, self._backend = core, backend
        self._find_root, self._root = root, ""
        self._writing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.listeners: list[Callable[[Location, bool], object]] = []
        """Each hears of a change made through this box, and whether it is a deletion."""

    async def probe(self) -> None:
        self._root = await self._find_root()
        await self._backend.request("HEAD", self._root)

    async def read(self, where: Location) -> Document:
        return _document(where, await self._request("GET", where, headers={"Accept": "*/*"}))

    async def write(
        self,
        caller: str | None,
        where: Location,
        body: bytes,
        content_type: str,
        *,
        if_match: str | None = None,
        create_only: bool = False,
    ) -> tuple[str, bool]:
        media.essence(content_type)
        headers = {"Content-Type": content_type} | ({"If-None-Match": "*"} if create_only else {})
        async with self._writing.setdefault(where.name, asyncio.Lock()):
            if if_match is not None:
                headers |= await self._still(where, if_match)
            reply = await self._request("PUT", where, body, headers)
        etag = _etag(where, body)
        await self._changed(caller, "write", where, version=etag.strip('"'), size=len(body))
        return etag, reply.status == 201

    async def delete(self, caller: str | None, where: Location) -> None:
        await self._request("DELETE", where)
        await self._changed(caller, "delete", where)

    async def members(self, container: Location) -> list[Member]:
        reply = await self._request("GET", container, headers={"Accept": media.TURTLE})
        try:
            return await asyncio.to_thread(_members, container, reply)
        except SyntaxError as error:
            raise down("pods", f"its listing is not Turtle: {error}") from None

    async def _still(self, where: Location, etag: str) -> dict[str, str]:
        """The server's own condition, if the document is the one that has our tag."""
        with suppress(NotFound):
            reply = await self._request("GET", where, headers={"Accept": "*/*"})
            if etag in ("*", _etag(where, reply.body)):
                return {"If-Match": reply.headers.get("ETag", "*")}
        raise PreconditionFailed("The resource has changed or is gone. Read it again.")

    async def _request(
        self, method: str, where: Location, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Reply:
        self._root = self._root or await self._find_root()
        url = f"{self._root}{where.pod}{where.path}"
        reply = await self._backend.request(method, url, body, headers)
        if reply.status in (404, 405) and method == "PUT" and not paths.is_container(where.path):
            raise down("pods", f"{self._root} takes no documents")
        if reply.status == 404:
            raise NotFound(f"There is no {where.path} in this pod. List its container to see.")
        if reply.status >= 400:
            raise failure(reply.status, reply.body)
        return reply

    async def _changed(
        self, caller: str | None, verb: str, where: Location, version: str = "", size: int = 0
    ) -> None:
        log = self._core.activity
        await self._core.db.write(
            lambda tx: log.record(tx, caller, verb, where.name, version=version, size=size)
        )
        for listener in self.listeners:
            listener(where, verb == "delete")


def _etag(where: Location, body: bytes) -> str:
    """Our own, because a server's may count whole seconds and so hide a change."""
    return f'"{sha256(where.name.encode() + b" " + body).hexdigest()[:32]}"'


def _document(where: Location, reply: Reply) -> Document:
    content_type = reply.headers.get("Content-Type", media.BYTES)
    return Document(reply.body, content_type, _etag(where, reply.body))


def _members(container: Location, reply: Reply) -> list[Member]:
    from pyoxigraph import RdfFormat, parse

    said = [
        tuple(getattr(term, "value", "") for term in (quad.subject, quad.predicate, quad.object))
        for quad in parse(reply.body, RdfFormat.TURTLE, base_iri=reply.url)
    ]
    facts = {(subject, predicate): value for subject, predicate, value in said}

    def member(iri: str) -> Member:
        path = paths.canonical(container.path + iri[len(paths.parent(iri)) :])
        kind = media.TURTLE if paths.is_container(path) else media.guess(path) or media.BYTES
        found = Member(path, kind, 0, 0)
        with suppress(KeyError, ValueError):
            found.modified = int(unix_time(facts[iri, _MODIFIED]))
        with suppress(KeyError, ValueError):
            found.size = int(facts[iri, _SIZE])
        return found

    members = (member(iri) for _, predicate, iri in said if predicate == _CONTAINS)
    return sorted(members, key=lambda each: each.path)
