"""Reading resources, in the type that the caller prefers."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack
from io import BufferedIOBase
from typing import Any

from msgspec import Struct

from agentbox.api.pod import Member
from agentbox.core.offload.worker import Offload
from agentbox.errors import AgentboxError, Conflict, Invalid, NotFound, TooLarge, Unprocessable
from agentbox.pod import base_url_rewrite, listing, media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.permissions import Access
from agentbox.pod.access.wac import Caller
from agentbox.pod.paths import Location
from agentbox.pod.store import MAX_RDF_BYTES, Resource, Store
from agentbox.storage.disk import naming_a_full_disk

CACHE_BYTES = 32 * 1024 * 1024
_ENTRY_BYTES = 512  # About what a cache entry costs beside its body.
LISTING_BYTES = 4 * 1024 * 1024
"""A longer listing is served from a temporary file."""

MAX_WHOLE_BYTES = 32 * 1024 * 1024


class NotAcceptable(AgentboxError):
    status = 406
    code = "not-acceptable"


class Representation(Struct, frozen=True):
    content_type: str
    etag: str
    size: int
    body: bytes = b""
    file: BufferedIOBase | None = None
    """Stands in for a large body. Whoever is given it closes it."""


class Reader:
    def __init__(self, store: Store, access: Access, offload: Offload) -> None:
        self._store, self._access, self._offload = store, access, offload
        self._cache: dict[tuple[str, str], Representation] = {}
        self._cached_bytes = 0

    def find(self, where: Location) -> Resource:
        """For a caller who has been admitted with Read; others must not learn what exists."""
        if found := self._store.get(where):
            return found
        if where.path != "/" and self._store.get(where.at(paths.twin(where.path))):
            slash = "without" if paths.is_container(where.path) else "with"
            raise NotFound(f"There is no {where.path} in this pod. Ask {slash} the final slash.")
        raise NotFound(f"There is no {where.path} in this pod. List its container to see what is.")

    async def whole(self, caller: Caller, where: Location) -> Representation:
        """A resource as it was stored, in memory."""
        await self._access.admit(caller, where, wac.READ)
        found = self.find(where)
        if paths.is_container(where.path):
            stored = await self.represent(where, found, media.TURTLE, where.url)
        else:
            stored = self.as_stored(where, found)
        if stored.file is None:
            return stored
        with stored.file:
            if stored.size > MAX_WHOLE_BYTES:
                raise TooLarge(f"{where.path} is over {MAX_WHOLE_BYTES} bytes. Get it by HTTP.")
            body = await asyncio.to_thread(stored.file.read)
        return Representation(stored.content_type, stored.etag, stored.size, body)

    async def members(self, caller: Caller, container: Location) -> list[Member]:
        one_copy: dict[Any, Any] = {}  # Types and times repeat, and would take half the memory.
        same = one_copy.setdefault
        return [
            Member(container.path + name, same(kind, kind), size, same(modified, modified))
            async for batch in self.batches(caller, container)
            for name, kind, size, modified in batch
        ]

    async def batches(
        self, caller: Caller, container: Location
    ) -> AsyncIterator[list[listing.Row]]:
        await self._access.admit(caller, container, wac.READ)
        if container.path != "/" and self._store.get(container.at(paths.twin(container.path))):
            raise Conflict(f"{container.path[:-1]} is a document, with no members. Get it instead.")
        self.find(container)
        async for batch in listing.pages(self._store, container):
            yield batch

    async def readable(self, caller: Caller, container: Location) -> dict[str, bool]:
        return await self._access.readable(caller, container)

    async def represent(
        self, where: Location, found: Resource, accept: str, url: str
    ) -> Representation:
        """`url` is spelled as it was asked for, since the client takes that for the base IRI."""
        stored_type = media.essence(found.content_type)
        wanted = media.acceptable(accept, stored_type)
        # A page is more than its triples, so it is converted only for those who cannot take it.
        for_its_rdfa = stored_type in media.RDFA and wanted and stored_type not in wanted
        if stored_type not in media.RDF and not for_its_rdfa:
            return self.as_stored(where, found)
        if not wanted:
            raise NotAcceptable(f"This resource comes as {', '.join(media.RDF)}. Accept one.")
        try:
            return await self._as(wanted[0], where, found, url)
        except (Invalid, TooLarge, Unprocessable) as error:
            if stored_type in wanted:
                return await self.represent(where, self.find(where), stored_type, url)
            raise NotAcceptable(
                f"This resource cannot be given as {wanted[0]}; accept {stored_type} to get it as "
                f"it was stored. {error}"
            ) from None

    async def _as(
        self, media_type: str, where: Location, found: Resource, url: str
    ) -> Representation:
        stored_type = media.essence(found.content_type)
        if media_type == stored_type and _is_served_as_stored(where, found):
            return self.as_stored(where, found)
        suffix = "" if media_type == stored_type else f"-{media.RDF.index(media_type)}"
        etag = f'"{found.version}{suffix}"'
        key = (url, media_type)
        if (cached := self._cache.get(key)) and cached.etag == etag:
            return cached
        body = await self._store.rdf_body(found, where.path)
        body = base_url_rewrite.rebased(body, found, where.base)
        if paths.is_container(where.path):
            own = body and await self._convert(body, stored_type, media_type, url)
            parts = listing.parts(self._store, where, media_type, own, url)
            made = await _gathered(parts, media_type, etag)
        else:
            body = await self._convert(body, stored_type, media_type, url)
            made = Representation(media_type, etag, len(body), body)
        if made.file is None and made.size < CACHE_BYTES // 2:
            self._remember(key, made)
        return made

    async def _convert(self, body: bytes, source: str, target: str, url: str) -> bytes:
        if source == target:
            return body
        from agentbox.pod.rdf import syntax

        return await self._offload.run(syntax.convert, body, source, target, url)

    def as_stored(self, where: Location, found: Resource) -> Representation:
        file = self._store.blobs.open(found.blob, where.path) if found.blob else None
        etag = f'"{found.version}"'
        body = found.checked_body(where.path)
        return Representation(found.content_type, etag, found.size, body, file)

    def _remember(self, key: tuple[str, str], made: Representation) -> None:
        if stale := self._cache.pop(key, None):
            self._cached_bytes -= stale.size + _ENTRY_BYTES
        self._cache[key] = made
        self._cached_bytes += made.size + _ENTRY_BYTES
        while self._cached_bytes > CACHE_BYTES:
            self._cached_bytes -= self._cache.pop(next(iter(self._cache))).size + _ENTRY_BYTES


async def _gathered(parts: AsyncIterator[bytes], media_type: str, etag: str) -> Representation:
    """Not sent as it is made, since a range, a HEAD and a sale each need the length first."""
    pending: list[bytes] = []
    file, size, written = None, 0, 0
    with naming_a_full_disk(), ExitStack() as unfinished:
        async for part in parts:
            pending.append(part)
            size += len(part)
            if size - written > LISTING_BYTES:
                file = file or unfinished.enter_context(tempfile.TemporaryFile())
                await asyncio.to_thread(file.writelines, pending)
                pending, written = [], size
        if file is None:
            return Representation(media_type, etag, size, b"".join(pending))
        await asyncio.to_thread(file.writelines, pending)
        file.seek(0)
        unfinished.pop_all()
    return Representation(media_type, etag, size, file=file)


def _is_served_as_stored(where: Location, found: Resource) -> bool:
    if paths.is_container(where.path):
        return False
    if not base_url_rewrite.has_moved(found, where.base) or found.size > MAX_RDF_BYTES:
        return True
    # JSON-LD may be signed or hashed, so it is served unchanged even if its links are old.
    return media.essence(found.content_type) == media.JSON_LD and not paths.is_acl(where.path)
