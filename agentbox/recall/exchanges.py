"""Deleting one exchange from a transcript, at the operator's word."""

import asyncio
from dataclasses import dataclass, field

from agentbox.agents.conversations.erasure import Erasure, ErasureJob
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.errors import Conflict, Unavailable
from agentbox.recall import passages

WAIT_SECONDS = 10


class ForgetExchange(ErasureJob, frozen=True):
    kind = "forget-exchange"
    path: str
    question: str

    @property
    def subject(self) -> str:
        return f"{self.path} {self.question}"


@dataclass
class Exchanges(Part):
    core: Core
    pods: Pods
    erasure: Erasure
    _waiting: dict[ForgetExchange, asyncio.Event] = field(default_factory=dict)

    async def forget(self, agent: str, path: str, message: str) -> bool:
        """Whether the page had that message. An answer repeats its question, so both go."""
        if (question := await self._question(path, message)) is None:
            return False
        job = ForgetExchange(agent, self.core.operator, path, question)
        done = self._waiting.setdefault(job, asyncio.Event())
        await self.core.db.write(lambda tx: self.core.jobs.put(tx, job))
        try:
            await asyncio.wait_for(done.wait(), WAIT_SECONDS)
        except TimeoutError:
            raise Unavailable(
                "The conversation is busy with a turn. The exchange is deleted once that has ended."
            ) from None
        if await self._question(path, message):
            raise Conflict(f"The box did not write that exchange. Edit or delete {path} instead.")
        return True

    @ForgetExchange.handler
    async def _erase(self, job: ForgetExchange) -> None:
        await self.erasure.erase(job.agent, job.path, job.question)
        if done := self._waiting.pop(job, None):
            done.set()

    async def _question(self, path: str, message: str) -> str | None:
        operator = self.core.operator
        page = passages.as_page(await self.pods.read(operator, operator, path))
        for said in page.messages if page else ():
            if passages.name_of(said) == message:
                return said.id.removesuffix("#answer")
        return None
