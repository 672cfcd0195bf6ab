"""Listing what an agent can run on, and giving it one that has been seen to answer."""

import asyncio
import re
from dataclasses import dataclass
from importlib import import_module

from agentbox.agents.models.route import routes
from agentbox.agents.registry import Registry
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.settings import changed
from agentbox.agents.setup import choices
from agentbox.agents.tools.builtin import builtin_tools
from agentbox.agents.usage.meter import Meter
from agentbox.api import agent_setup as api
from agentbox.api.agents import AgentCheck, ChangeAgent
from agentbox.api.secrets import SetSecret
from agentbox.config.agents import settings_from
from agentbox.core.core import Core, Part
from agentbox.core.secret_trial import trying
from agentbox.errors import Conflict, Invalid, Unavailable

# A turn's failure names the command that stores a key. Whoever connects can give the key at once.
_CURES = {
    r"Check the key: `agentbox secret set \w+`": "Check the key, and enter it again",
    r"Store its key with `agentbox secret set`, and give --api-key-secret": "Enter its API key",
    r", and then `agentbox secret set \w+`": ", and enter what it prints",
    r"and run `tr [^`]*`": "and enter the text of $CODEX_HOME/auth.json",
    r"Run `agentbox secret set \w+`": "Enter a key that works",
    r"Run `agentbox agent set \S+ --model PROVIDER/MODEL`": "Name its model as PROVIDER/MODEL",
    r"To raise it: `agentbox agent set [^`]*`": "Raise it, and try again",
}


@dataclass
class AgentSetup(Part):
    core: Core
    registry: Registry
    runtimes: Runtimes
    meter: Meter

    @api.ListRuntimes.handler
    async def _list_runtimes(self, *_: object) -> api.RuntimeChoices:
        return choices.choices(self.core)

    @api.ListProviderModels.handler
    async def _list_models(self, _: str, asked: api.ListProviderModels) -> list[str]:
        await asyncio.to_thread(import_module, "agentbox.agents.setup.catalogue")
        from agentbox.agents.setup.catalogue import models_at

        endpoint = choices.typed_endpoint(choices.provider_named(asked.provider), asked.endpoint)
        model = f"{asked.provider}:any" if asked.provider else "any"
        (route,) = routes("", settings_from({"model": model, "endpoint": endpoint}))
        try:
            key = choices.typed_key(asked.key) or route.key(self.core)
        except Unavailable:
            raise Invalid(f"{asked.provider} needs an API key. Enter one.") from None
        return await models_at(route, key)

    @api.ConnectAgent.handler
    async def _connect(self, caller: str, order: api.ConnectAgent) -> AgentCheck:
        core, info = self.core, self.registry.info(order.name)
        if info.paused:
            raise Conflict(f"{info.name} is paused, so nothing can be tried. Resume it first.")
        changes = choices.changes_for(info.name, self.runtimes.settings, order)
        settings = changed(self.runtimes.settings[info.name], changes)
        key = choices.typed_key(order.key)
        trial = {choices.secret_for(core, order, settings): key} if key else {}
        try:
            with trying(trial):
                found = await self.registry.outcome_of(self.runtimes.try_out(info.name, settings))
            if not found.ok:
                return AgentCheck(False, _without_commands(found.message))
            for secret, value in trial.items():
                await core.operations.call(caller, SetSecret(secret, value))
        finally:
            trial.clear()  # A task that the trial set going may outlive it.
        await core.operations.call(caller, ChangeAgent(info.name, changes))
        return found

    @api.GetAgent.handler
    async def _get(self, _: str, wanted: api.GetAgent) -> api.AgentDetails:
        info = self.registry.info(wanted.name)
        spent = self.meter.spent(info.name)
        return api.AgentDetails(
            agent=info,
            settings=choices.all_settings(self.runtimes.settings[info.name]),
            spent_usd=spent.usd,
            unattended_spent_usd=spent.unattended_usd,
            tools=[api.BoxTool(tool.name, tool.description) for tool in builtin_tools(self.core)],
        )


def _without_commands(message: str) -> str:
    for command, cure in _CURES.items():
        message = re.sub(command, cure, message)
    return message
