"""Keeping the concepts' index up to date for a console, so that Knowledge opens at once.

Reading 10,000 concepts takes seconds. A box where no browser is signed in never does it unasked.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from agentbox.background import Background, forever
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError
from agentbox.identity.rights import BROWSER, Grant, Role
from agentbox.knowledge.sparql.index import Index

GATHER_SECONDS = 1
"""Changes often come in a burst, and a start has more urgent work."""


@dataclass
class Readiness(Part):
    core: Core
    index: Index
    _outdated: asyncio.Event = field(default_factory=asyncio.Event)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._outdated.set()
        async with Background() as background:
            background.start(forever(self._catch_up))
            yield

    def on_concept_change(self, *_: str) -> None:
        self._outdated.set()

    def on_grant_change(self, grant: Grant) -> None:
        if _is_a_browser(grant):
            self._outdated.set()

    async def _catch_up(self) -> None:
        await self._outdated.wait()
        await asyncio.sleep(GATHER_SECONDS)
        self._outdated.clear()
        grants = self.core.grants
        if any(map(_is_a_browser, [*grants.active(Role.TOKEN), *grants.active(Role.DEVICE)])):
            with suppress(AgentboxError):  # The view says it, if it is ever opened.
                await self.index.catalogue(self.core.operator)


def _is_a_browser(grant: Grant) -> bool:
    return grant.is_browser_session or BROWSER in grant.modes
