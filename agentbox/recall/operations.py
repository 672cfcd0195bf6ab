"""Searching all that an agent remembers, and the operator's listing and correcting of it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentbox.adapters.memory.by_guest import guest_prefix, prefix_of
from agentbox.agents.conversations import records
from agentbox.api import memory as api
from agentbox.core.core import Core, Part
from agentbox.core.slots.errors import AdapterDisabled
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.errors import NotFound, Unavailable
from agentbox.recall import tables
from agentbox.recall.exchanges import Exchanges
from agentbox.recall.index import Index
from agentbox.recall.origins import Origins, Reader
from agentbox.recall.shelf import Shelf
from agentbox.recall.tables import Found, Source

CATCH_UP_SECONDS, READ_SECONDS = 20, 20
_TRIES = 3
_STILL_INDEXING = "The index is still being made, so there may be more. Ask again in a minute."


@dataclass
class RecallOperations(Part):
    core: Core
    pods: Pods
    memory: Memory
    origins: Origins
    index: Index
    exchanges: Exchanges

    @api.Recall.handler
    async def _recall(self, caller: str, wanted: api.Recall) -> api.Recollection:
        if wanted.namespace is None:
            reader = Reader(caller, guest_prefix(self.core.grants))
            return await self._search(reader, wanted.query, wanted.limit)
        matches = await self.memory.search(caller, wanted.namespace, wanted.query, wanted.limit)
        return api.Recollection(
            [
                api.Remembered(
                    one.key, one.value, "memory", namespace=wanted.namespace, score=one.score
                )
                for one in matches
            ]
        )

    @api.SearchRemembered.handler
    async def _search_agent(self, _: str, wanted: api.SearchRemembered) -> api.Recollection:
        return await self._search(Reader(self._agent(wanted.agent)), wanted.query, wanted.limit)

    @api.ListRemembered.handler
    async def _list(self, _: str, wanted: api.ListRemembered) -> api.Recollection:
        agent = self._agent(wanted.agent)
        guests = {"", *map(prefix_of, tables.namespaces(self.core.db.reader, agent))}
        shelves = [await self.index.shelf(Reader(agent, guest)) for guest in guests]
        gaps = [await _catch_up(shelf) for shelf in shelves]
        listing = partial(
            tables.newest_first,
            shelves=[shelf.id for shelf in shelves],
            kinds=[wanted.kind] if wanted.kind else ["memory", "note"],
            skip=wanted.skip,
            limit=wanted.limit,
        )
        listed, total = await self.core.db.read(listing)
        return api.Recollection(list(map(_shown, listed)), next(filter(None, gaps), None), total)

    @api.Forget.handler
    async def _forget(self, caller: str, wanted: api.Forget) -> api.Forgotten:
        agent = self._agent(wanted.agent)
        reader = Reader(agent)
        path, _, message = wanted.key.partition("#")
        kind: api.Kind | None = None
        if await self._forget_memory(caller, agent, wanted):
            kind = "memory"
        elif self.origins.covers(reader, Source("", path)):
            with suppress(NotFound):
                if path.startswith(records.NOTES):
                    await self.pods.delete(caller, self.core.operator, path)
                    kind = "note"
                elif await self.exchanges.forget(agent, path, message):
                    kind = "message"
        if kind is None:
            raise NotFound(
                f"{self.core.agent_name(agent)} remembers nothing as {wanted.key!r:.200}. "
                "`agentbox memory ls` and `agentbox memory search` show the keys."
            )
        return api.Forgotten(wanted.key, kind)

    async def _forget_memory(self, caller: str, agent: str, wanted: api.Forget) -> bool:
        namespace = wanted.namespace or api.DEFAULT_NAMESPACE
        order = api.DeleteMemory(wanted.key, namespace, agent)
        with suppress(AdapterDisabled):
            return (await self.core.operations.call(caller, order)).deleted
        return False

    async def _search(self, reader: Reader, query: str, limit: int) -> api.Recollection:
        shelf = await self.index.shelf(reader)
        for _ in range(_TRIES):
            gap = await _catch_up(shelf)
            best: dict[tuple[Source, str], tuple[Found, float]] = {}
            for found, score in await self.index.ranked(shelf, query, 3 * limit, patient=True):
                passage = found.passage
                if len(best) < limit:  # A memory is given whole, and so only once.
                    part = "" if passage.kind == "memory" else str(found.id)
                    best.setdefault((found.source, part), (found, score))
            chosen = [found for found, _ in best.values()]
            readings = await self.index.confirm(shelf, chosen, READ_SECONDS)
            if None not in readings.values():
                break
        indirect = self.index.without_words(query, chosen)
        results = []
        for found, score in best.values():
            if found.source not in readings:
                gap = "Some matches are left out, since the slot that keeps them does not answer."
            elif reading := readings[found.source]:
                results.append(shown := _shown(found))
                shown.score = round(score, 6)
                shown.indirect = found in indirect
                if shown.kind == "memory":
                    shown.value = reading.value
                    shown.namespace = found.source.namespace.removeprefix(reader.guest)
        if shelf.failure and not results:
            raise Unavailable(str(shelf.failure))
        return api.Recollection(results, gap)

    def _agent(self, name: str | None) -> str:
        return self.core.agent_key(name) if name else self.core.default_agent()


async def _catch_up(shelf: Shelf) -> str | None:
    """Gives what is missing, if anything is."""
    if not await shelf.catch_up(CATCH_UP_SECONDS):
        return _STILL_INDEXING
    return f"There may be more. {shelf.failure}" if shelf.failure else None


def _shown(found: Found) -> api.Remembered:
    source, passage = found.source, found.passage
    text = passage.text.removeprefix(f"{source.name}: ") if source.namespace else passage.text
    return api.Remembered(
        key=f"{source.name}#{passage.message}" if passage.message else source.name,
        value=text,
        kind=passage.kind,
        date=passage.date or None,
        speaker=passage.speaker or None,
        namespace=source.namespace or None,
    )
