"""Serving as the back end of other boxes' slots, each under a grant for that and no more."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, signature
from typing import Any

import msgspec

from agentbox.adapters.dispatch import methods_of
from agentbox.adapters.events import EventSink
from agentbox.adapters.hosting.tenant_slots import TenantEvents, TenantMemory, TenantRuns
from agentbox.adapters.orchestrator import RemoteRuns
from agentbox.agents.turns.service import Turns
from agentbox.api import slots as api
from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.api.work_spaces import SetSpace
from agentbox.config.adapters import Slot
from agentbox.core.core import Core, Part
from agentbox.core.slots.beads import Beads
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.errors import Forbidden, Invalid, NotFound, Unavailable
from agentbox.identity.did import parse_key
from agentbox.identity.mandate import scope
from agentbox.identity.rights import Grant, Right, Role
from agentbox.storage.database import Transaction

CALLER_NOTE = "tenant"
CONTRACTS: dict[Slot, type] = {
    "beads": Beads,
    "memory": Memory,
    "events": EventSink,
    "orchestrator": RemoteRuns,
}
"""Pods are not here: a tenant speaks Solid to its container, under a mandate."""


@dataclass
class Tenants(Part):
    core: Core
    beads_in: Callable[[str], Beads]
    """The beads of one work space."""
    memory: Memory
    turns: Turns
    pods: Pods

    @api.AddTenant.handler
    async def _add(self, caller: str, order: api.AddTenant) -> Grant:
        core = self.core
        key = parse_key(order.key)
        if ("orchestrator" in order.slots) != bool(order.agents):
            raise Invalid("The orchestrator slot and the agents that it may run go together.")
        agents = {core.agent_name(core.agent_key(name)) or name for name in order.agents}
        if "beads" in order.slots:
            await core.operations.call(caller, SetSpace(_space(key)))
        if "pods" in order.slots:
            await core.operations.call(caller, CreateMandate(key, _container(key)))
        else:
            await self._end_mandate(caller, key)

        def add(tx: Transaction) -> Grant:
            self._allow(tx, caller, key, agents)
            slots = tuple(dict.fromkeys(order.slots))
            return core.grant(tx, caller, Grant.starting_now(key, Role.TENANT, modes=slots))

        return await core.db.write(add)

    @api.RemoveTenant.handler
    async def _remove(self, caller: str, order: api.RemoveTenant) -> Grant:
        key = parse_key(order.key)

        def remove(tx: Transaction) -> Grant:
            self._allow(tx, caller, key, ())
            return self.core.revoke(tx, caller, key, Role.TENANT)

        await self._end_mandate(caller, key)
        return await self.core.db.write(remove)

    async def _end_mandate(self, caller: str, key: str) -> None:
        ending = RevokeMandate(agent=key, container=_container(key))
        with suppress(NotFound):
            await self.core.operations.call(caller, ending)

    def _allow(self, tx: Transaction, caller: str, key: str, agents: Collection[str]) -> None:
        """Let the tenant wake these agents, in place of those that it could before."""
        for old in list(self.core.grants.of(key)):
            if (old.role, old.note) == (Role.CALLER, CALLER_NOTE) and old.active(time.time()):
                self.core.revoke(tx, caller, key, Role.CALLER, old.scope)
        for name in agents:
            grant = Grant.starting_now(key, Role.CALLER, name, note=CALLER_NOTE)
            self.core.grant(tx, caller, grant)

    @api.CallSlot.handler
    async def _call(self, tenant: str, call: api.CallSlot) -> Any:
        core = self.core
        slot = call.slot
        if slot not in core.grants.require(tenant, Right.USE_AS_BACKEND).modes:
            raise Forbidden(
                f"This tenant may not use the {slot} slot; the back end's operator can allow "
                "that with `agentbox tenant add --slots`."
            )
        if core.settings.adapters.of(slot) != "local":
            raise Unavailable(f"A box serves tenants from local slots, and its {slot} slot is not.")
        if call.method == "probe":
            return scope(core.operator, _container(tenant))
        if slot not in CONTRACTS or call.method not in methods_of(CONTRACTS[slot]):
            raise NotFound(f"The {slot} slot has no method {call.method!r:.40}.")
        try:
            checked = msgspec.convert(call.arguments, _arguments(slot, call.method))
        except msgspec.ValidationError as error:
            raise Invalid(f"{error}. docs/adapters.md lists the arguments.") from None
        arguments = msgspec.structs.asdict(checked)
        if "caller" in arguments:  # The tenant has checked its own keys' rights.
            arguments["caller"] = core.operator
        adapters = {
            "beads": self.beads_in(_space(tenant)),
            "memory": TenantMemory(tenant, self.memory),
            "events": TenantEvents(core, tenant),
            "orchestrator": TenantRuns(core, tenant, self.turns, self.pods),
        }
        return await getattr(adapters[slot], call.method)(**arguments)


@cache
def _arguments(slot: Slot, method: str) -> type[msgspec.Struct]:
    _, *parameters = signature(getattr(CONTRACTS[slot], method)).parameters.values()
    fields = [
        (p.name, p.annotation, msgspec.NODEFAULT if p.default is Parameter.empty else p.default)
        for p in parameters
    ]
    return msgspec.defstruct(method, fields, kw_only=True, forbid_unknown_fields=True)


def _space(tenant: str) -> str:
    return f"tenant-{tenant[:24]}"


def _container(tenant: str) -> str:
    return f"/tenants/{tenant}/"
