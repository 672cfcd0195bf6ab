"""One call of a tool: its time limit, and the hosts that its server asks for on the way."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from agentbox.agents.files.question import Question
from agentbox.agents.runtimes.base import Turn
from agentbox.agents.turns.request import TurnRequest
from agentbox.background import Changes
from agentbox.governance.action import Action
from agentbox.identity.rights import Terms

MAX_CALL_SECONDS = 3600
"""Even if it reports progress."""
Permit = Callable[[Action], Awaitable[None]]


@dataclass
class Call:
    sources: Terms
    seconds: float
    """Progress renews this time, and it stands still while the operator is asked."""
    permit: Permit
    inherited: set[str] = field(default_factory=set)
    """Hosts that were approved for the call before, which failed."""
    approved: set[str] = field(default_factory=set)
    awaited: set[str] = field(default_factory=set)
    _deadline: asyncio.Timeout | None = None
    _answers: Changes = field(default_factory=Changes)

    def as_turn(self, agent: str) -> Turn:
        """To the proxy, a call is the turn during which it may ask the operator about a host."""
        request = TurnRequest(agent=agent, sender=agent, sources=self.sources, content=())
        return Turn(
            request=request,
            conversation="",
            history=[],
            question=Question(""),
            emit=lambda _: None,
            acting=partial(asyncio.sleep, 0),
            permit=self._permit_host,
        )

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(MAX_CALL_SECONDS), asyncio.timeout(None) as self._deadline:
                self._renew()
                yield
        finally:
            self._deadline = None

    async def on_progress(self, *_: object, **__: object) -> None:
        self._renew()

    async def until_answered(self) -> None:
        while self.awaited:
            await self._answers.next()

    async def _permit_host(self, action: Action) -> None:
        host = action.details["host"]
        if host in self.inherited:
            return
        self.awaited.add(host)
        self._renew()
        try:
            await self.permit(action)
            self.approved.add(host)
        finally:
            self.awaited.discard(host)
            self._renew()
            self._answers.announce()

    def _renew(self) -> None:
        if self._deadline and not self._deadline.expired():
            when = asyncio.get_running_loop().time() + self.seconds
            self._deadline.reschedule(None if self.awaited else when)
