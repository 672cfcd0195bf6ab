"""The box's agents: making, listing, pausing and removing them, and the runtime of each."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from agentbox.agents import records
from agentbox.agents.output import Output
from agentbox.agents.profile import Profiles
from agentbox.agents.runs import Runs
from agentbox.agents.runtimes.base import Runtime, Turn
from agentbox.agents.runtimes.choice import make_runtime
from agentbox.api import agents as api
from agentbox.api import knowledge
from agentbox.api.pod import CreateMandate, ListMandates, RevokeMandate
from agentbox.config import file
from agentbox.config.agents import AGENT_NAME, AGENT_NAME_RULE, FIRST_AGENT, AgentSettings
from agentbox.errors import Conflict, Invalid
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role
from agentbox.identity.secret_copies import remove_copies
from agentbox.nostr import nip19
from agentbox.runtime.authentication import PROGRAM_NOTE
from agentbox.runtime.core import Core, Part
from agentbox.runtime.slots.pods import Pods
from agentbox.storage.database import Transaction


class Roster(Part):
    def __init__(self, core: Core, pods: Pods, runs: Runs, profiles: Profiles) -> None:
        self._core, self._pods, self._runs, self._profiles = core, pods, runs, profiles
        self.settings = defaultdict(AgentSettings, core.settings.agents)
        self.logs: defaultdict[str, Output] = defaultdict(Output)
        self._runtimes: dict[str, Runtime] = {}
        self._changing = asyncio.Lock()
        core.operations.serve(api.ListAgents, self._list)
        core.operations.serve(api.AddAgent, self._add)
        core.operations.serve(api.PauseAgent, self._pause)
        core.operations.serve(api.ResumeAgent, self._resume)
        core.operations.serve(api.RemoveAgent, self._remove)
        core.operations.serve(api.AllowCaller, self._allow)
        core.operations.serve(api.DisallowCaller, self._disallow)
        core.operations.serve(api.GetAgentLog, self._log)

    async def prepare(self) -> None:
        core = self._core
        first_run = not core.grants.ever(Role.AGENT)
        for name in [FIRST_AGENT] * first_run + [*core.agents(), *core.settings.agents]:
            await self._provision(name)
        for name, settings in core.settings.agents.items():
            if settings.preset == "codex":  # Its key may be one that has since been removed.
                remove_copies(core.home.workspaces / name, "_API_KEY")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        core = self._core
        # Their holders ended with a crash of the box.
        await core.revoke_all(t for t in core.grants.ever(Role.TOKEN) if t.note == PROGRAM_NOTE)
        for name in core.agents():
            await self._profiles.announce(self.info(name))
        try:
            yield
        finally:
            await asyncio.gather(*(runtime.close() for runtime in self._runtimes.values()))

    def can_answer(self, name: str) -> bool:
        return self.settings[name].has_runtime

    async def answer(self, name: str, turn: Turn) -> str:
        """The local orchestrator. A runtime starts no process before its first turn."""
        if name not in self._runtimes:
            made = await make_runtime(self._core, name, self.settings[name], self.logs[name])
            self._runtimes.setdefault(name, made)
        return await self._runtimes[name].answer(turn)

    async def forget(self, name: str, conversation: str) -> None:
        if runtime := self._runtimes.get(name):
            await runtime.forget(conversation)

    def info(self, typed_name: str) -> api.AgentInfo:
        core = self._core
        key = core.agent_key(typed_name)
        name = core.agent_name(key) or typed_name
        return api.AgentInfo(
            name=name,
            did=did(key),
            nprofile=nip19.nprofile(key, [core.addresses.relay]),
            runtime=self.settings[name].runtime,
            paused=core.grants.holds(key, Role.PAUSED),
            running=len(self._runs.of(key)),
        )

    async def _provision(self, name: str) -> None:
        """The grant comes last, so a crash is made good at the next start, and a revoked mandate
        of a finished agent stays revoked."""
        core = self._core
        known, path = core.agents().get(name), core.keys.agent_file(name)
        if known and (not path.exists() or core.keys.agent(name).pubkey != known):
            raise Conflict(f"{path} is not the key of {did(known)}. Restore it from a backup.")
        core.privacy.remember(core.keys.agent(name).secret.hex())
        if known:
            return
        key = core.keys.agent(name).pubkey
        await self._pods.create(key)
        for container in (records.NOTES, records.sessions(name), knowledge.CONTAINER):
            await core.operations.call(core.operator, CreateMandate(agent=key, container=container))
        grant = Grant.starting_now(key, Role.AGENT, name)
        await core.db.write(lambda tx: core.give(tx, core.operator, grant))

    async def _halt(self, name: str, key: str) -> None:
        runtime = self._runtimes.pop(name, None)  # First, or a queued message would start on it.
        for run in (runs := self._runs.of(key)):
            run.stop.set()
        for run in runs:
            await run.ended.wait()
        if runtime:
            await runtime.close()

    async def _announced(self, name: str) -> api.AgentInfo:
        await self._profiles.announce(info := self.info(name))
        return info

    async def _list(self, *_: object) -> list[api.AgentInfo]:
        return [self.info(name) for name in sorted(self._core.agents())]

    async def _add(self, caller: str, order: api.AddAgent) -> api.AgentInfo:
        core, name, settings = self._core, order.name.strip().lower(), order.settings
        if not AGENT_NAME.fullmatch(name):
            raise Invalid(f"An agent's name is {AGENT_NAME_RULE}.")
        if bool(settings.endpoint) != bool(settings.model) and not settings.preset:
            raise Invalid("A model needs both --endpoint and --model.")
        async with self._changing:
            if (
                self.settings[name].has_runtime
                and settings != self.settings[name]
                and not order.replace
            ):
                raise Conflict(
                    f"{name} runs on {self.settings[name].runtime}. Add --replace to change that."
                )
            chosen = msgspec.json.decode(msgspec.json.encode(settings))
            file.change(
                core.home.config,
                {("agents", name, key): chosen.get(key) for key in settings.__struct_fields__},
            )
            await self._provision(name)
            self.settings[name], key = settings, core.agent_key(name)
            await self._halt(name, key)
            await core.db.write(lambda tx: core.activity.record(tx, caller, "configure", did(key)))
            return await self._announced(name)

    async def _pause(self, caller: str, order: api.PauseAgent) -> api.AgentInfo:
        core, name = self._core, self.info(order.name).name
        grant = Grant.starting_now(core.agent_key(name), Role.PAUSED)
        await core.db.write(lambda tx: core.give(tx, caller, grant))
        await self._halt(name, grant.key)
        return await self._announced(name)

    async def _resume(self, caller: str, order: api.ResumeAgent) -> api.AgentInfo:
        core, key = self._core, self._core.agent_key(order.name)
        if core.grants.holds(key, Role.PAUSED):
            await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.PAUSED))
        return await self._announced(order.name)

    async def _remove(self, caller: str, order: api.RemoveAgent) -> api.AgentInfo:
        def end_grants(tx: Transaction) -> None:
            given = [*core.grants.active(Role.CALLER), *core.grants.active(Role.INVOKER)]
            callers = [grant for grant in given if grant.scope.split()[0] == name]
            for grant in [*core.grants.of(key), *callers]:
                if grant.active(time.time()):
                    core.revoke(tx, caller, grant.key, grant.role, grant.scope)

        async with self._changing:
            core, info = self._core, self.info(order.name)
            name, key = info.name, core.agent_key(info.name)
            file.change(core.home.config, {("agents", name): None})
            await self._pause(caller, api.PauseAgent(name))
            await self._profiles.retire(key)
            for mandate in await core.operations.call(caller, ListMandates()):
                if mandate.agent == info.did:
                    await core.operations.call(caller, RevokeMandate(urn=mandate.urn))
            await core.db.write(end_grants)
            self.settings.pop(name, None)
            return info

    async def _allow(self, caller: str, order: api.AllowCaller) -> Grant:
        core, key, name = self._core, parse_key(order.key), self.info(order.name).name
        grant = Grant.starting_now(key, Role.CALLER, name, seconds=order.seconds)
        return await core.db.write(lambda tx: core.give(tx, caller, grant))

    async def _disallow(self, caller: str, order: api.DisallowCaller) -> Grant:
        core, key, name = self._core, parse_key(order.key), self.info(order.name).name
        return await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.CALLER, name))

    async def _log(self, _: str, wanted: api.GetAgentLog) -> api.AgentLog:
        return api.AgentLog(self._core.privacy.mask(self.logs[self.info(wanted.name).name].tail))
