"""The runtime that an agent's settings call for."""

import asyncio
from importlib import import_module

from agentbox.agents.output import Output
from agentbox.agents.runtimes.base import Runtime
from agentbox.agents.runtimes.command import CommandRuntime
from agentbox.agents.runtimes.model import ModelRuntime
from agentbox.agents.runtimes.presets import PRESETS, Recipe
from agentbox.agents.runtimes.program import Program
from agentbox.config.agents import AgentSettings
from agentbox.runtime.core import Core


async def make_runtime(core: Core, name: str, settings: AgentSettings, log: Output) -> Runtime:
    if settings.endpoint:
        return ModelRuntime(core, name, settings, log)
    if settings.command:
        return CommandRuntime(Program(core, name, settings, Recipe(settings.command), log))
    # The SDK takes half a second to import, which the event loop must not wait for.
    await asyncio.to_thread(import_module, "acp")
    from agentbox.agents.runtimes.acp import AcpRuntime

    recipe = PRESETS[settings.preset] if settings.preset else Recipe(settings.acp or ())
    return AcpRuntime(Program(core, name, settings, recipe, log))
