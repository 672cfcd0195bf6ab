"""Documents on a Solid server. Each pod is a container there, named by its owner's key."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from weakref import WeakValueDictionary

from agentbox.adapters.backend import Backend, down
from agentbox.api.operation import failure
from agentbox.api.pod import Member
from agentbox.core.core import Core
from agentbox.core.outbound import Reply
from agentbox.core.slots.pods import Document
from agentbox.errors import NotFound, PreconditionFailed, error_for
from agentbox.pod import media, paths
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.times import unix_time

_CONTAINS = "http://www.w3.org/ns/ldp#contains"
_SIZE = "http://www.w3.org/ns/posix/stat#size"
_MODIFIED = "http://purl.org/dc/terms/modified"


@dataclass
class SolidDocuments:
    """Storage for callers whom the box has admitted. One without a key is `None`."""

    core: Core
    backend: Backend
    find_root: Callable[[], Awaitable[str]]
    """Gives the URL of the container that holds the pods."""
    listeners: list[Callable[[Location, bool], object]] = field(default_factory=list)
    """Each hears of a change made through this box, and whether it is a deletion."""
    _root: str = ""
    _writing: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    async def probe(self) -> None:
        self._root = await self.find_root()
        await self.backend.request("HEAD", self._root)

    async def read(self, where: Location) -> Document:
        reply = await self._request("GET", where, headers={"Accept": "*/*"})
        content_type = reply.headers.get("Content-Type", media.BYTES)
        return Document(reply.body, content_type, _etag(where, reply.body))

    async def write(
        self, caller: str | None, where: Location, body: bytes, content_type: str, only: Conditions
    ) -> tuple[str, bool]:
        """The new ETag, and whether the resource is new."""
        media.essence(content_type)  # Refuses a malformed one.
        headers = {"Content-Type": content_type}
        if only.if_none_match == "*":
            headers["If-None-Match"] = "*"
        async with self._writing.setdefault(where.name, asyncio.Lock()):
            if only.if_match is not None:
                headers["If-Match"] = await self._servers_etag(where, only.if_match)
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

    async def _servers_etag(self, where: Location, etag: str) -> str:
        """The server's own tag for the document, which must still have our tag."""
        with suppress(NotFound):
            reply = await self._request("GET", where, headers={"Accept": "*/*"})
            if etag in ("*", _etag(where, reply.body)):
                return reply.headers.get("ETag", "*")
        raise PreconditionFailed("The resource has changed or is gone. Read it again.")

    async def _request(
        self, method: str, where: Location, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Reply:
        self._root = self._root or await self.find_root()
        url = f"{self._root}{where.pod}{where.path}"
        reply = await self.backend.request(method, url, body, headers)
        if reply.status in (404, 405) and method == "PUT" and not paths.is_container(where.path):
            raise down("pods", f"{self._root} takes no documents")
        if reply.status == 404:
            raise NotFound(f"There is no {where.path} in this pod. List its container to see.")
        if reply.status >= 400:
            cause = str(failure(reply.status, reply.body)).rstrip(".")
            raise error_for(
                reply.status,
                f"The external pod at {self._root} refused {method} {where.path}: {cause}.",
            )
        return reply

    async def _changed(
        self, caller: str | None, verb: str, where: Location, version: str = "", size: int = 0
    ) -> None:
        log = self.core.activity
        await self.core.db.write(
            lambda tx: log.record(tx, caller, verb, where.name, version=version, size=size)
        )
        for listener in self.listeners:
            listener(where, verb == "delete")


def _etag(where: Location, body: bytes) -> str:
    """Our own, because a server's may count whole seconds and so hide a change."""
    return f'"{sha256(where.name.encode() + b" " + body).hexdigest()[:32]}"'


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
