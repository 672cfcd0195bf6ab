"""The SPARQL index: a disposable copy of /kg/, made at the first query and kept in step.

Callers whose rights differ get different stores, so no query can reach what its caller may not
read, and none pays to filter it out.
"""

import asyncio
import mimetypes
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TypeVar

from agentbox.api import knowledge as api
from agentbox.core.core import Core, Part
from agentbox.core.offload.worker import MEMORY_LIMIT_BYTES, Offload
from agentbox.core.slots.pods import Pods
from agentbox.errors import Conflict, Forbidden, NotFound, TooLarge, Unavailable, Unprocessable
from agentbox.identity.rights import Right
from agentbox.knowledge.catalogue import Catalogue
from agentbox.knowledge.sparql.visibility import Access, View, allows, simplified
from agentbox.pod import media, paths
from agentbox.pod.store import MAX_RDF_BYTES

T = TypeVar("T")
Source = tuple[str, str, bytes]
"""A document's URL, type and body."""

BATCH_BYTES = 4 << 20
READS_AT_ONCE = 16
CATALOGUED_AT_ONCE = 1000
GRAPH_SECONDS = 30
MAX_SKIPPED_SHOWN = 20
_NEVER_RDF = ("image/", "audio/", "video/", "application/pdf", "application/zip")


class Index(Part):
    def __init__(self, core: Core, pods: Pods) -> None:
        self._core = core
        self._pods = pods
        self._pod = core.addresses.pod(core.operator).removesuffix("/")
        self._views: dict[str, View] = {}
        self._lock = asyncio.Lock()
        self._offload = Offload(core, "knowledge")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        shutil.rmtree(self._offload.folder, ignore_errors=True)  # A crash leaves it.
        try:
            yield
        finally:
            await self._clear()

    @api.GetGraph.handler
    async def graph(self, caller: str, wanted: api.GetGraph) -> api.Graph:
        async def draw(view: View) -> api.Graph:
            if not view.held:
                return api.Graph([], [], truncated=False)
            from agentbox.knowledge.sparql import worker

            return await self._offload.run(worker.graph, view.folder, wanted, GRAPH_SECONDS)

        return await self._read(caller, draw, GRAPH_SECONDS)

    @api.SearchConcepts.handler
    async def _search(self, caller: str, asked: api.SearchConcepts) -> api.ConceptPage:
        return (await self.catalogue(caller)).search(asked)

    @api.GetNeighbourhood.handler
    async def _neighbourhood(self, caller: str, asked: api.GetNeighbourhood) -> api.Neighbourhood:
        return (await self.catalogue(caller)).neighbourhood(asked)

    async def catalogue(self, caller: str) -> Catalogue:
        """While nothing changes, it needs no worker."""
        return await self._read(caller, self._catalogued, GRAPH_SECONDS)

    async def _catalogued(self, view: View) -> Catalogue:
        if not view.held:
            view.catalogue = None
            return Catalogue()
        from agentbox.knowledge.sparql import worker

        if view.catalogue is None:
            concepts = await self._offload.run(worker.concept_ids, view.folder)
            view.catalogue = Catalogue(stale=set(concepts))
        catalogue = view.catalogue
        while subjects := list(islice(catalogue.stale, CATALOGUED_AT_ONCE)):
            found = await self._offload.run(worker.concepts_among, view.folder, subjects)
            catalogue.take(subjects, found)
            catalogue.stale.difference_update(subjects)
        return catalogue

    @api.QueryGraph.handler
    async def _query(self, caller: str, asked: api.QueryGraph) -> api.Solutions:
        from agentbox.knowledge.sparql import worker

        async def answer(view: View) -> api.Solutions:
            base = self._pod + api.CONTAINER
            found = await self._offload.run(worker.answer, view.folder, base, asked)
            found.skipped = dict(islice(view.skipped.items(), MAX_SKIPPED_SHOWN))
            return found

        return await self._read(caller, answer, asked.seconds)

    @api.Reindex.handler
    async def _reindex(self, *_: object) -> api.Reindexed:
        async with self._lock:
            await self._clear()
        return api.Reindexed()

    async def _read(self, caller: str, job: Callable[[View], Awaitable[T]], seconds: float) -> T:
        async with self._lock:
            reader, access = await self._rights(caller)
            while True:
                view = await self._view(reader, access)
                await self._refresh(view, reader)
                started = time.monotonic()
                try:
                    result = await job(view)
                except Unprocessable:  # The worker has died.
                    raise _stopped(seconds, time.monotonic() - started) from None
                reader, access = await self._rights(caller)  # They may have ended meanwhile.
                if access == view.access:
                    return result

    async def _rights(self, caller: str) -> tuple[str, Access]:
        """The key whose rights the caller reads with, and what that key may read."""
        core = self._core
        core.grants.require(caller, Right.OBSERVE)
        reader = core.operator if core.grants.allows(caller, Right.COMMAND) else caller
        if access := simplified(await self._pods.readable(reader, core.operator, api.CONTAINER)):
            return reader, access
        raise Forbidden(
            f"You may read nothing in {api.CONTAINER}. "
            f"The operator can run `agentbox pod grant {reader} {api.CONTAINER}`."
        )

    async def _view(self, reader: str, access: Access) -> View:
        views = self._views
        if (own := views.get(reader)) and own.access == access:
            return own
        views.pop(reader, None)
        spare = None if own in views.values() else own
        view = next((view for view in views.values() if view.access == access), None)
        if view is None:
            view = spare or View(self._offload.folder / secrets.token_hex(8))
            view.become(access)
        views[reader] = view
        if spare and spare is not view:
            await self._discard(spare)
        return view

    def on_change(self, owner: str, path: str) -> None:
        is_document = not (paths.is_container(path) or paths.is_auxiliary(path))
        if is_document and owner == self._core.operator:
            for view in self._views.values():
                view.stale.add(path)

    async def _refresh(self, view: View, reader: str) -> None:
        todo = list(view.stale)
        view.stale.clear()
        batch: dict[str, Source | None] = {}
        size = loads = 0
        try:
            while todo:
                chunk = todo[-READS_AT_ONCE:]
                listed = [await self._list(view, reader, p) for p in chunk if paths.is_container(p)]
                documents = [path for path in chunk if not paths.is_container(path)]
                found = await asyncio.gather(*(self._fetch(view, reader, p) for p in documents))
                batch.update(zip(documents, found, strict=True))
                todo[-READS_AT_ONCE:] = [path for members in listed for path in members]
                size += sum(len(source[2]) for source in found if source)
                if size > BATCH_BYTES or not todo:
                    await self._load(view, batch)
                    batch = {}
                    size = 0
                    loads += 1
        finally:
            view.stale.update(todo, batch)
        if loads > 1:
            from agentbox.knowledge.sparql import worker

            await self._change(view, worker.compact)

    async def _list(self, view: View, reader: str, container: str) -> list[str]:
        """A caller may be allowed a document without the list that it is in."""
        operator = self._core.operator
        for lister in (operator, reader) if view.reaches_into(container) else ():
            with suppress(Forbidden, NotFound, Conflict):
                return await self._pods.members(lister, operator, container)
        return []

    async def _fetch(self, view: View, reader: str, path: str) -> Source | None:
        view.skipped.pop(path, None)
        if not allows(view.access, path) or _is_media(path):
            return None
        try:
            document = await self._pods.read(reader, self._core.operator, path)
        except NotFound:
            return None
        except TooLarge as error:
            view.skipped[path] = str(error)
            return None
        except Forbidden:
            view.stale.add(path)  # This reader's right has just ended, and others share the view.
            return None
        if (media_type := media.essence(document.content_type)) not in media.RDF:
            return None
        if len(document.body) > MAX_RDF_BYTES:
            view.skipped[path] = f"It is over {MAX_RDF_BYTES} bytes. Split it."
            return None
        return self._pod + path, media_type, document.body

    async def _load(self, view: View, batch: dict[str, Source | None]) -> None:
        gone = [self._pod + path for path in batch if path in view.held]
        sources = [source for source in batch.values() if source]
        if not (sources or gone):
            return
        from agentbox.knowledge.sparql import worker

        quads, faults = await self._parse(sources)
        await self._outdate(view, gone)
        await self._change(view, worker.replace, gone, quads)
        view.held.difference_update(batch)
        view.held.update(path for path, source in batch.items() if source)
        view.skipped |= {url.removeprefix(self._pod): fault for url, fault in faults.items()}
        await self._outdate(view, [url for url, _, _ in sources])

    async def _outdate(self, view: View, urls: list[str]) -> None:
        """Have the catalogue read again whatever these documents speak of."""
        if view.catalogue and urls:
            from agentbox.knowledge.sparql import worker

            view.catalogue.stale.update(
                await self._offload.run(worker.subjects_in, view.folder, urls)
            )

    async def _parse(self, sources: list[Source]) -> tuple[bytes, dict[str, str]]:
        """A document that kills the parser is found by halving, and left out."""
        from agentbox.knowledge.sparql import worker

        try:
            return await self._offload.run(worker.as_quads, sources)
        except Unprocessable as error:
            if len(sources) < 2:
                return b"", {url: str(error) for url, _, _ in sources}
        half = len(sources) // 2
        first = await self._parse(sources[:half])
        second = await self._parse(sources[half:])
        return first[0] + second[0], first[1] | second[1]

    async def _change(self, view: View, job: Callable[..., None], *arguments: object) -> None:
        """A store whose change broke off could hold anything, so it is never used again."""
        try:
            await self._offload.run(job, view.folder, *arguments)
        except (Unprocessable, asyncio.CancelledError) as error:
            self._views = {key: other for key, other in self._views.items() if other is not view}
            await self._discard(view)
            if isinstance(error, asyncio.CancelledError):
                raise
            raise Unavailable(
                f"The index in {self._offload.folder} could not be written. "
                "Check the disk's free space."
            ) from None

    async def _discard(self, view: View) -> None:
        await self._offload.close()
        await asyncio.to_thread(shutil.rmtree, view.folder, ignore_errors=True)

    async def _clear(self) -> None:
        self._views = {}
        await self._offload.close()
        shutil.rmtree(self._offload.folder, ignore_errors=True)


def _is_media(path: str) -> bool:
    """Such a file may be huge, and only reading it would tell its type."""
    guessed = mimetypes.guess_type(path)[0] or ""
    return not path.endswith(".ttl") and guessed.startswith(_NEVER_RDF)


def _stopped(limit: float, spent: float) -> Unprocessable:
    if spent >= limit:
        return Unprocessable(
            f"The query was stopped after {limit:g} s. Narrow it, or allow more `seconds`."
        )
    return Unprocessable(
        f"The query needs over {MEMORY_LIMIT_BYTES >> 30} GiB, or nests too deeply. Simplify it."
    )
