"""The local orchestrator: each agent's runtime, made from its settings at its first turn."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, cast

from agentbox.agents.conversations.store import Conversations
from agentbox.agents.files.viewer import Viewer
from agentbox.agents.network.running import RunningPrograms
from agentbox.agents.runtimes.base import Runtime, Turn
from agentbox.agents.runtimes.check import check_answer, check_command, check_start
from agentbox.agents.runtimes.command import CommandRuntime
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.presets import PRESETS, Recipe
from agentbox.agents.runtimes.program import Program
from agentbox.agents.skills.library import SkillLibrary
from agentbox.agents.tools.builtin import builtin_tools, run_tool
from agentbox.agents.tools.offer import Offer
from agentbox.agents.tools.toolbox import Toolbox
from agentbox.agents.usage.meter import Meter
from agentbox.background import Changes
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core, Part

if TYPE_CHECKING:
    from agentbox.agents.runtimes.model import ModelRuntime


class Runtimes(Part):
    def __init__(
        self,
        core: Core,
        settings: defaultdict[str, AgentSettings],
        meter: Meter,
        conversations: Conversations,
        programs: RunningPrograms,
        skills: SkillLibrary,
        viewer: Viewer,
    ) -> None:
        self._viewer = viewer
        self._programs = programs
        self._skills = skills
        self._core, self._meter, self._conversations = core, meter, conversations
        self.settings = settings
        self.logs: defaultdict[str, Output] = defaultdict(Output)
        self._made: dict[str, Runtime] = {}
        self._toolboxes: dict[str, Toolbox] = {}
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
        settings = self.settings[name]
        if settings.tools and not settings.command:
            offer = Offer(name, list(settings.mcp), self._skills)
            turn.hints = offer.hints(turn.question.text, for_program=not settings.is_model)
        return await (await self._runtime(name)).answer(turn)

    async def check(self, name: str, *, ask: bool) -> str:
        """Try an agent's model or program. Says what was found, or raises what is wrong."""
        settings = self.settings[name]
        if not settings.has_runtime:
            return "it has no model or program, and knows only commands"
        return await self._check(name, settings, await self._runtime(name), ask=ask)

    async def try_out(self, name: str, settings: AgentSettings) -> str:
        """The same for settings that the agent does not have yet. Its own runtime goes on."""
        runtime = await self._make(name, settings)
        try:
            return await self._check(name, settings, runtime, ask=True)
        finally:
            await runtime.close()

    async def _check(self, name: str, settings: AgentSettings, runtime: Runtime, ask: bool) -> str:
        if settings.is_model:
            return await cast("ModelRuntime", runtime).check()
        if settings.command:
            return check_command(self._core, settings)
        return await (check_answer if ask else check_start)(self._core, name, runtime)

    @contextmanager
    def in_use(self, name: str, stop: asyncio.Event) -> Iterator[None]:
        """Around each turn that a runtime takes. `halt` sets `stop`, and waits for the block."""
        self._stop_signals[name].add(stop)
        try:
            yield
        finally:
            self._stop_signals[name].remove(stop)
            self._changes.announce()

    async def settings_changed(self) -> None:
        """Web search is a tool only while a service is named."""
        for name, toolbox in self._toolboxes.items():
            toolbox.stock(builtin_tools(self._core) if self.settings[name].tools else ())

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

    async def _runtime(self, name: str) -> Runtime:
        while name not in self._made:
            settings = self.settings[name]
            runtime = await self._make(name, settings)
            if settings is self.settings[name]:  # They may have changed during an import.
                self._made.setdefault(name, runtime)
        return self._made[name]

    async def _make(self, name: str, settings: AgentSettings) -> Runtime:
        """The SDKs take a second to import, which the event loop must not wait for."""
        core, log = self._core, self.logs[name]
        if settings.is_model:
            await asyncio.to_thread(import_module, "agentbox.agents.runtimes.model")
            from agentbox.agents.runtimes.model import ModelRuntime

            tools = builtin_tools(core) if settings.tools else ()
            added = Offer(name, list(settings.mcp), self._skills)
            toolbox = self._toolboxes[name] = Toolbox(tools, added, partial(run_tool, core))
            return ModelRuntime(
                core, self._meter, self._conversations, toolbox, self._viewer, name, settings, log
            )
        if settings.command:
            recipe = Recipe(settings.command)
            return CommandRuntime(Program(core, name, settings, recipe, log, self._programs))
        await asyncio.to_thread(import_module, "acp")
        from agentbox.agents.runtimes.acp import AcpRuntime

        recipe = PRESETS[settings.preset] if settings.preset else Recipe(settings.acp or ())
        return AcpRuntime(Program(core, name, settings, recipe, log, self._programs), self._viewer)
