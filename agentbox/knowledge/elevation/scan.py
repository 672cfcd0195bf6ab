"""Finding the concepts worth proposing, in the graph and in the caller's memory."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from agentbox.api import knowledge as api
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.errors import Conflict, Forbidden, RateLimited, TooLarge, Unprocessable
from agentbox.knowledge.elevation import scoring, store
from agentbox.knowledge.elevation.service import Elevation
from agentbox.knowledge.sparql.index import Index

MAX_CONCEPTS = 5000
MAX_ENTRIES = 1000
MAX_MATCHES = 100


@dataclass
class Scanner(Part):
    core: Core
    index: Index
    memory: Memory
    elevation: Elevation

    @api.ScanForElevation.handler
    async def _scan(self, caller: str, order: api.ScanForElevation) -> api.Scan:
        self.elevation.host_url()
        concepts = await self._remembered(caller, order)
        with suppress(Forbidden):
            wanted = api.GetGraph(search=order.query, limit=MAX_CONCEPTS)
            concepts += (await self.index.graph(caller, wanted)).concepts
        kept: dict[str, api.Proposal] = {}
        for concept in sorted(concepts, key=scoring.score, reverse=True):
            if len(kept) == order.limit or scoring.score(concept) < order.min_score:
                break
            # One that holds a secret, is too long or has no name on the host is passed over.
            with suppress(Unprocessable, TooLarge, Conflict):
                if proposal := await self._offer(caller, concept, emit=order.emit):
                    kept[proposal.proposal_urn] = proposal
        return api.Scan(True, len(concepts), len(kept), list(kept.values()))

    async def _offer(self, caller: str, concept: api.Concept, *, emit: bool) -> api.Proposal | None:
        draft = self.elevation.draft(concept, self.elevation.requester(caller))
        before = store.named(self.core.db.reader, draft.proposal_urn)
        if before and before.proposal.state != "expired":
            return None
        if emit:
            with suppress(RateLimited):  # It stays `scored`, for a later scan.
                return await self.elevation.propose(caller, concept)
        return draft

    async def _remembered(self, caller: str, order: api.ScanForElevation) -> list[api.Concept]:
        if order.query:
            matches = await self.memory.search(caller, order.namespace, order.query, MAX_MATCHES)
            return [scoring.in_memory(match.key, match.value) for match in matches]
        found = []
        for listed in await self.memory.entries(caller, order.namespace, "", MAX_ENTRIES):
            if entry := await self.memory.retrieve(caller, order.namespace, listed.key):
                found.append(scoring.in_memory(entry.key, entry.value))
            await asyncio.sleep(0)
        return found
