"""The box's agents: making, listing, pausing and removing them."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from agentbox.agents.conversations import records
from agentbox.agents.gateway import credentials
from agentbox.agents.profile import Profiles
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.settings import changed, check_applies, check_model, only_budgets_differ
from agentbox.api import agents as api
from agentbox.api import knowledge
from agentbox.api.pod import CreateMandate, ListMandates, RevokeMandate
from agentbox.config import file
from agentbox.config.agents import AGENT_NAME, AGENT_NAME_RULE, FIRST_AGENT, AgentSettings
from agentbox.core.authentication import PROGRAM_NOTE
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.errors import AgentboxError, Conflict, Invalid
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role
from agentbox.identity.secret_copies import remove_copies
from agentbox.nostr import nip19
from agentbox.pod.access.mandates import Mandates
from agentbox.storage.database import Transaction

CHECK_SECONDS = 120


@dataclass
class Registry(Part):
    core: Core
    pods: Pods
    mandates: Mandates
    runtimes: Runtimes
    profiles: Profiles
    on_configured: list[Callable[[str], object]] = field(default_factory=list)
    """Each gets an agent's key, once its new settings are in force."""
    _changing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def prepare(self) -> None:
        core = self.core
        first_run = not core.grants.ever(Role.AGENT)
        for name in [FIRST_AGENT] * first_run + [*core.agents(), *core.settings.agents]:
            await self._provision(name)
        for name, settings in core.settings.agents.items():
            if settings.preset == "codex":  # Its key may be one that has since been removed.
                remove_copies(core.home.workspaces / name, "_API_KEY")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        core = self.core
        # Their holders ended with a crash of the box.
        await core.revoke_all(t for t in core.grants.ever(Role.TOKEN) if t.note == PROGRAM_NOTE)
        for name in core.agents():
            await self.profiles.announce(self.info(name))
        yield

    def info(self, typed_name: str) -> api.AgentInfo:
        core = self.core
        key = core.agent_key(typed_name)
        name = core.agent_name(key) or typed_name
        return api.AgentInfo(
            name=name,
            did=did(key),
            nprofile=nip19.nprofile(key, [core.addresses.relay]),
            runtime=self.runtimes.settings[name].runtime,
            paused=core.grants.holds(key, Role.PAUSED),
            running=self.runtimes.turns_running(name),
            credential=credentials.describe(core, name, self.runtimes.settings[name]),
        )

    async def _provision(self, name: str) -> None:
        """The grant comes last, so a crash is made good at the next start, and a revoked mandate
        of a finished agent stays revoked."""
        core = self.core
        if name in core.agents():
            return
        key = core.signers.for_new_agent(name).pubkey
        await self.pods.create(key)
        for container in (records.NOTES, records.sessions(name), knowledge.CONTAINER):
            await self.mandates.create(core.operator, CreateMandate(key, container))
        grant = Grant.starting_now(key, Role.AGENT, name)
        await core.db.write(lambda tx: core.grant(tx, core.operator, grant))

    async def _announced(self, name: str) -> api.AgentInfo:
        await self.profiles.announce(info := self.info(name))
        return info

    @api.ListAgents.handler
    async def _list(self, *_: object) -> list[api.AgentInfo]:
        return [self.info(name) for name in sorted(self.core.agents())]

    @api.AddAgent.handler
    async def _add(self, caller: str, order: api.AddAgent) -> api.AgentInfo:
        name = order.name.strip().lower()
        if not AGENT_NAME.fullmatch(name):
            raise Invalid(f"An agent's name is {AGENT_NAME_RULE}.")
        async with self._changing:
            present = self.runtimes.settings[name]
            servers = order.settings.mcp or present.mcp  # The command cannot give them anew.
            settings = msgspec.structs.replace(order.settings, mcp=servers)
            if present.has_runtime and settings != present and not order.replace:
                raise Conflict(
                    f"{name} runs on {present.runtime}. Change a setting with "
                    f"`agentbox agent set {name}`, or add --replace to set them all anew."
                )
            return await self._configure(caller, name, settings)

    @api.ChangeAgent.handler
    async def _change(self, caller: str, order: api.ChangeAgent) -> api.AgentInfo:
        async with self._changing:
            name = self.info(order.name).name
            settings = changed(self.runtimes.settings[name], order.settings)
            return await self._configure(caller, name, settings)

    async def _configure(self, caller: str, name: str, settings: AgentSettings) -> api.AgentInfo:
        core, before = self.core, self.runtimes.settings[name]
        check_model(settings)
        check_applies(before, settings)
        chosen = msgspec.json.decode(msgspec.json.encode(settings))
        file.change(
            core.home.config,
            {("agents", name, key): chosen.get(key) for key in settings.__struct_fields__},
        )
        return await self._put_in_force(caller, name, settings)

    async def settings_changed(self) -> None:
        core = self.core
        async with self._changing:  # The file is read here, as `agent set` may just have run.
            saved = file.load(core.home.config).agents
            for name in sorted({*core.agents(), *saved}):
                settings = saved.get(name, AgentSettings())
                if name not in core.agents() or settings != self.runtimes.settings[name]:
                    await self._put_in_force(core.operator, name, settings)

    async def _put_in_force(self, caller: str, name: str, settings: AgentSettings) -> api.AgentInfo:
        core, before = self.core, self.runtimes.settings[name]
        await self._provision(name)
        key = core.agent_key(name)
        self.runtimes.settings[name] = settings
        if not only_budgets_differ(before, settings):
            await self.runtimes.halt(name)
        await core.db.write(lambda tx: core.activity.record(tx, caller, "configure", did(key)))
        for listener in self.on_configured:
            listener(key)
        return await self._announced(name)

    @api.CheckAgent.handler
    async def _check(self, _: str, order: api.CheckAgent) -> api.AgentCheck:
        info = self.info(order.name)
        if info.paused:
            return api.AgentCheck(True, "it is paused, so it was not tried")
        return await self.outcome_of(self.runtimes.check(info.name, ask=order.ask))

    async def outcome_of(self, check: Awaitable[str]) -> api.AgentCheck:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                return api.AgentCheck(True, await check)
        except TimeoutError:
            return api.AgentCheck(False, f"it did not answer in {CHECK_SECONDS} s")
        except AgentboxError as error:
            return api.AgentCheck(False, self.core.privacy.mask(str(error)).rstrip("."))

    @api.PauseAgent.handler
    async def _pause(self, caller: str, order: api.PauseAgent) -> api.AgentInfo:
        core, name = self.core, self.info(order.name).name
        grant = Grant.starting_now(core.agent_key(name), Role.PAUSED)
        await core.db.write(lambda tx: core.grant(tx, caller, grant))
        await self.runtimes.halt(name)
        return await self._announced(name)

    @api.ResumeAgent.handler
    async def _resume(self, caller: str, order: api.ResumeAgent) -> api.AgentInfo:
        core, key = self.core, self.core.agent_key(order.name)
        if core.grants.holds(key, Role.PAUSED):
            await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.PAUSED))
        return await self._announced(order.name)

    @api.RemoveAgent.handler
    async def _remove(self, caller: str, order: api.RemoveAgent) -> api.AgentInfo:
        def end_grants(tx: Transaction) -> None:
            given = [*core.grants.active(Role.CALLER), *core.grants.active(Role.INVOKER)]
            callers = [grant for grant in given if grant.scope.split()[0] == name]
            for grant in [*core.grants.of(key), *callers]:
                if grant.active(time.time()):
                    core.revoke(tx, caller, grant.key, grant.role, grant.scope)

        async with self._changing:
            core, info = self.core, self.info(order.name)
            name, key = info.name, core.agent_key(info.name)
            file.change(core.home.config, {("agents", name): None})
            await self._pause(caller, api.PauseAgent(name))
            await self.profiles.retire(key)
            for mandate in await core.operations.call(caller, ListMandates()):
                if mandate.agent == info.did:
                    await core.operations.call(caller, RevokeMandate(urn=mandate.urn))
            await core.db.write(end_grants)
            self.runtimes.settings.pop(name, None)
            return info

    @api.AllowCaller.handler
    async def _allow(self, caller: str, order: api.AllowCaller) -> Grant:
        core, key, name = self.core, parse_key(order.key), self.info(order.name).name
        grant = Grant.starting_now(key, Role.CALLER, name, seconds=order.seconds)
        return await core.db.write(lambda tx: core.grant(tx, caller, grant))

    @api.DisallowCaller.handler
    async def _disallow(self, caller: str, order: api.DisallowCaller) -> Grant:
        core, key, name = self.core, parse_key(order.key), self.info(order.name).name
        return await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.CALLER, name))

    @api.GetAgentLog.handler
    async def _log(self, _: str, wanted: api.GetAgentLog) -> api.AgentLog:
        return api.AgentLog(
            self.core.privacy.mask(self.runtimes.logs[self.info(wanted.name).name].tail)
        )
