"""Adding and removing concepts. Each write is the caller's own, so the pod judges it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from agentbox.api import knowledge as api
from agentbox.core.core import Core, Part
from agentbox.core.offload.worker import Offload
from agentbox.core.slots.pods import Document, Pods
from agentbox.core.slots.rewrite import rewrite
from agentbox.errors import Conflict, NotFound
from agentbox.identity.did import did
from agentbox.knowledge import names
from agentbox.knowledge.elevation.service import Elevation
from agentbox.knowledge.sparql.index import Index
from agentbox.pod import media
from agentbox.pod.paths import Location
from agentbox.times import utc

T = TypeVar("T")


class Concepts(Part):
    def __init__(self, core: Core, pods: Pods, index: Index, elevation: Elevation) -> None:
        self._core = core
        self._pods = pods
        self._index = index
        self._elevation = elevation
        self._offload = Offload(core, "concepts")
        self._editing = WeakValueDictionary[str, asyncio.Lock]()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._offload.close()

    @api.AddConcept.handler
    async def _add(self, caller: str, order: api.AddConcept) -> api.Added:
        from agentbox.knowledge import documents

        if order.elevate:
            self._elevation.host_url()
        if caller != self._core.operator:
            self._core.privacy.check(msgspec.json.encode(order), "this concept")
        where = self._where(order.domain, order.term)
        concept = await self._edit(
            caller, where, documents.added, order, did(caller), utc(time.time())
        )
        proposal = await self._elevation.propose(caller, concept) if order.elevate else None
        return api.Added(concept, where.path, proposal)

    @api.RemoveLink.handler
    async def _unlink(self, caller: str, order: api.RemoveLink) -> api.Removed:
        from agentbox.knowledge import documents

        where = self._where(order.domain, order.term)
        return await self._edit(caller, where, documents.unlinked, order)

    @api.RemoveConcept.handler
    async def _remove(self, caller: str, order: api.RemoveConcept) -> api.Removed:
        where = self._where(order.domain, order.term)
        try:
            await self._pods.delete(caller, where.pod, where.path)
        except NotFound:
            raise _absent(order.domain, order.term) from None
        return api.Removed(where.path)

    @api.ElevateConcept.handler
    async def _elevate(self, caller: str, order: api.ElevateConcept) -> api.Proposal:
        from agentbox.knowledge import documents

        self._elevation.host_url()
        where = self._where(order.domain, order.term)
        concept = None
        if found := await self._read(caller, where):
            body, media_type = found.body, found.content_type
            concept = await self._offload.run(documents.described, body, media_type, where)
        elif caller == self._core.operator:  # An imported vocabulary names its own documents.
            concept = (await self._index.catalogue(caller)).named(order.term, order.domain)
        if concept is None:
            raise _absent(order.domain, order.term)
        return await self._elevation.propose(caller, concept)

    async def _edit(
        self, caller: str, where: Location, edit: Callable[..., tuple[bytes, T]], *order: object
    ) -> T:
        """The lock orders our own edits, and the condition catches everyone else's."""

        async def edited(found: Document | None) -> tuple[bytes, str, T]:
            old = _as_concept(found, where) if found else Document(b"", media.TURTLE, "")
            body, result = await self._offload.run(edit, old.body, old.content_type, where, *order)
            return body, media.TURTLE, result

        async with self._editing.setdefault(where.path, asyncio.Lock()):
            return await rewrite(self._pods, caller, where.pod, where.path, edited)

    async def _read(self, caller: str, where: Location) -> Document | None:
        try:
            found = await self._pods.read(caller, where.pod, where.path)
        except NotFound:
            return None
        return _as_concept(found, where)

    def _where(self, domain: str, term: str) -> Location:
        core = self._core
        return Location(core.addresses.public, core.operator, names.path_of(domain, term))


def _as_concept(found: Document, where: Location) -> Document:
    if (media_type := media.essence(found.content_type)) not in media.RDF:
        raise Conflict(f"{where.path} is {media_type}, and no concept. Move it away.")
    return Document(found.body, media_type, found.etag)


def _absent(domain: str, term: str) -> NotFound:
    return NotFound(
        f"The domain {domain!r} has no concept {term!r}. "
        "Name its domain, which `agentbox kg ls` shows."
    )
