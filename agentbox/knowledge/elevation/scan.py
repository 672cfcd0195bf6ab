"""Finding the concepts worth proposing, in the graph and in the caller's memory."""

import asyncio
from contextlib import suppress

from agentbox.api import knowledge as api
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.errors import Conflict, Forbidden, RateLimited, TooLarge, Unprocessable
from agentbox.knowledge.elevation import scoring, store
from agentbox.knowledge.elevation.service import Elevation
from agentbox.knowledge.sparql.index import Index

MAX_CONCEPTS, MAX_ENTRIES, MAX_MATCHES = 5000, 1000, 100


class Scanner(Part):
    def __init__(self, core: Core, index: Index, memory: Memory, elevation: Elevation) -> None:
        self._core, self._index, self._memory, self._elevation = core, index, memory, elevation

    @api.ScanForElevation.handler
    async def _scan(self, caller: str, order: api.ScanForElevation) -> api.Scan:
        self._elevation.host_url()
        concepts = await self._remembered(caller, order)
        with suppress(Forbidden):
            wanted = api.GetGraph(search=order.query, limit=MAX_CONCEPTS)
            concepts += (await self._index.graph(caller, wanted)).concepts
        kept: dict[str, api.Proposal] = {}
        for concept in sorted(concepts, key=scoring.score, reverse=True):
            if len(kept) == order.limit or scoring.score(concept) < order.min_score:
                break
            # One that holds a secret, is too long or has no name on the host is no keeper.
            with suppress(Unprocessable, TooLarge, Conflict):
                if proposal := await self._offer(caller, concept, emit=order.emit):
                    kept[proposal.proposal_urn] = proposal
        return api.Scan(True, len(concepts), len(kept), list(kept.values()))

    async def _offer(self, caller: str, concept: api.Concept, *, emit: bool) -> api.Proposal | None:
        draft = scoring.draft(concept, self._core.operator, self._elevation.requester(caller))
        before = store.named(self._core.db.reader, draft.proposal_urn)
        if before and before.proposal.state != "expired":
            return None
        if emit:
            with suppress(RateLimited):  # It stays `scored`, for a later scan.
                return await self._elevation.propose(caller, concept)
        return draft

    async def _remembered(self, caller: str, order: api.ScanForElevation) -> list[api.Concept]:
        memory, namespace = self._memory, order.namespace
        if order.query:
            matches = await memory.search(caller, namespace, order.query, MAX_MATCHES)
            return [scoring.in_memory(match.key, match.value) for match in matches]
        found = []
        for listed in await memory.entries(caller, namespace, "", MAX_ENTRIES):
            if entry := await memory.retrieve(caller, namespace, listed.key):
                found.append(scoring.in_memory(entry.key, entry.value))
            await asyncio.sleep(0)
        return found
