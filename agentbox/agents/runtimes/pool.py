"""The local orchestrator: each agent's runtime, made from its settings at its first turn."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module

from agentbox.agents.runtimes.base import Runtime, Turn
from agentbox.agents.runtimes.command import CommandRuntime
from agentbox.agents.runtimes.model import ModelRuntime
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.presets import PRESETS, Recipe
from agentbox.agents.runtimes.program import Program
from agentbox.background import Changes
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core, Part


class Runtimes(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self.settings = defaultdict(AgentSettings, core.settings.agents)
        self.logs: defaultdict[str, Output] = defaultdict(Output)
        self._made: dict[str, Runtime] = {}
        self._stop_signals: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._changes = Changes()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await asyncio.gather(*(runtime.close() for runtime in self._made.values()))

    def can_answer(self, name: str) -> bool:
        return self.settings[name].has_runtime

    async def answer(self, name: str, turn: Turn) -> str:
        if name not in self._made:
            self._made.setdefault(name, await self._make(name))
        return await self._made[name].answer(turn)

    @contextmanager
    def in_use(self, name: str, stop: asyncio.Event) -> Iterator[None]:
        """Around each turn that a runtime takes. `halt` sets `stop`, and waits for the block."""
        self._stop_signals[name].add(stop)
        try:
            yield
        finally:
            self._stop_signals[name].remove(stop)
            self._changes.announce()

    def turns_running(self, name: str) -> int:
        return len(self._stop_signals[name])

    async def halt(self, name: str) -> None:
        """Stop an agent's turns, and end its runtime. Its next turn gets a new one."""
        runtime = self._made.pop(name, None)  # First, or a queued message would start on it.
        running = set(self._stop_signals[name])
        for stop in running:
            stop.set()
        while running & self._stop_signals[name]:
            await self._changes.next()
        if runtime:
            await runtime.close()

    async def forget(self, name: str, conversation: str) -> None:
        if runtime := self._made.get(name):
            await runtime.forget(conversation)

    async def _make(self, name: str) -> Runtime:
        core, settings, log = self._core, self.settings[name], self.logs[name]
        if settings.endpoint:
            return ModelRuntime(core, name, settings, log)
        if settings.command:
            return CommandRuntime(Program(core, name, settings, Recipe(settings.command), log))
        # The SDK takes half a second to import, which the event loop must not wait for.
        await asyncio.to_thread(import_module, "acp")
        from agentbox.agents.runtimes.acp import AcpRuntime

        recipe = PRESETS[settings.preset] if settings.preset else Recipe(settings.acp or ())
        return AcpRuntime(Program(core, name, settings, recipe, log))
