"""The `orchestrator` slot on another box, whose agent of the same name takes each turn."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from agentbox.agents.runtimes.base import Turn
from agentbox.api.agents import RunStatus, Text
from agentbox.background import Backoff
from agentbox.core.core import Core
from agentbox.core.slots.errors import AdapterDown
from agentbox.errors import AgentboxError, Unavailable

FIRST_POLL_SECONDS = 0.02
LONGEST_POLL_SECONDS = 0.5
OUTAGE_SECONDS = 30
"""A turn outlasts an outage of this length."""


class Progress(Struct):
    status: RunStatus
    output: str
    """The latest of what the run has printed."""
    answer: str = ""


class RemoteRuns(Protocol):
    async def start(self, agent: str, task: Text) -> str:
        """Gives the run's id."""

    async def show(self, run: str) -> Progress: ...

    async def stop(self, run: str) -> Progress: ...


@dataclass
class ExternalOrchestrator:
    core: Core
    runs: RemoteRuns

    def can_answer(self, name: str) -> bool:
        return True

    async def answer(self, name: str, turn: Turn) -> str:
        asked = turn.question
        if any(not (file.is_sound and asked.is_transcribed) for file in asked.files):
            raise Unavailable("it runs on another box, to which no files are sent. Leave them out")
        await turn.acting()
        agents = self.core.settings.agents
        instructions = agents[name].instructions if name in agents else ""
        starting = asyncio.ensure_future(self.runs.start(name, turn.prompt(instructions)))
        try:
            progress = await self._follow(await asyncio.shield(starting), turn)
        except asyncio.CancelledError:
            with suppress(AgentboxError):
                await self.runs.stop(await starting)
            raise
        if progress.status != "completed":
            raise Unavailable(f"its run on the back end {progress.status}: {progress.answer}")
        return progress.answer

    async def _follow(self, run: str, turn: Turn) -> Progress:
        shown = ""
        heard_at = time.monotonic()
        backoff = Backoff(FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS, 1.5)
        while True:
            await asyncio.sleep(backoff.next())
            try:
                progress = await self.runs.show(run)
            except AdapterDown:
                if time.monotonic() - heard_at > OUTAGE_SECONDS:
                    raise
                continue
            turn.log(_unseen(progress.output, shown))
            shown = progress.output
            heard_at = time.monotonic()
            if progress.status != "running":
                return progress


def _unseen(tail: str, earlier: str) -> str:
    """The output that is new since `earlier`. A tail at its size limit has lost its start."""
    if tail.startswith(earlier):
        return tail[len(earlier) :]
    return tail.rpartition(earlier[-1000:])[2]
