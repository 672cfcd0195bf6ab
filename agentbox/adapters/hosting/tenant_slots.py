"""What this box does for one tenant. Each class keeps the tenant to its own data."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from agentbox.adapters.events import Event, append
from agentbox.adapters.orchestrator import Progress
from agentbox.agents.chat.senders import single_turn_request
from agentbox.agents.conversations.records import Page
from agentbox.agents.turns.service import Turns
from agentbox.api.memory import Entry, Match, Stored
from agentbox.core.core import Core
from agentbox.core.nesting import check_nesting
from agentbox.core.slots.memory import Memory, check_size, memory_urn
from agentbox.core.slots.pods import Pods
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Role
from agentbox.storage.database import Transaction

Item = TypeVar("Item", bound=Stored)

_NOTE_ITEM = "INSERT OR IGNORE INTO tenant_items (tenant, slot, id) VALUES (?, ?, ?) RETURNING 1"


@dataclass
class TenantMemory:
    """The tenant owns it all here, and each of its own keys has a prefix of namespaces."""

    tenant: str
    local: Memory

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        check_size(value)
        stored = await self.local.store(self.tenant, _prefixed(owner, namespace), key, value)
        return _as_tenant_names_it(stored, owner, namespace)

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        found = await self.local.retrieve(self.tenant, _prefixed(owner, namespace), key)
        return found and _as_tenant_names_it(found, owner, namespace)

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        return await self.local.search(self.tenant, _prefixed(owner, namespace), query, limit)

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        return await self.local.delete(self.tenant, self.tenant, _prefixed(owner, namespace), key)

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        found = await self.local.entries(self.tenant, _prefixed(owner, namespace), after, limit)
        return [_as_tenant_names_it(each, owner, namespace) for each in found]


def _prefixed(owner: str, namespace: str) -> str:
    return f"user:{parse_key(owner)}:{namespace}"


def _as_tenant_names_it(item: Item, owner: str, namespace: str) -> Item:
    return replace(item, namespace=namespace, urn=memory_urn(owner, namespace, item.key))


@dataclass
class TenantEvents:
    core: Core
    tenant: str

    async def receive(self, events: list[Event]) -> int:
        def keep(tx: Transaction) -> int:
            new = [e for e in events if tx.execute(_NOTE_ITEM, (self.tenant, "events", e.id)).get]
            for event in new:
                append(self.core, tx, self.tenant, event)
            return len(new)

        for event in events:
            if not event.id:
                raise Invalid("Each event needs an id, by which a repeat is known.")
            for value in event.payload.values():
                check_nesting(value, "An event")
        return await self.core.db.write(keep)


@dataclass
class TenantRuns:
    core: Core
    tenant: str
    turns: Turns
    pods: Pods

    async def start(self, agent: str, task: str) -> str:
        core = self.core
        allowed = core.grants.active(Role.CALLER)
        if not any((grant.key, grant.scope) == (self.tenant, agent) for grant in allowed):
            raise Forbidden(
                f"This tenant may not run {agent!r:.40}; the back end's operator can allow that "
                "with `agentbox tenant add --agent`."
            )
        request = single_turn_request(core, self.tenant, core.agent_key(agent), task)

        def submit(tx: Transaction) -> None:
            self.turns.submit(tx, request)
            tx.execute(_NOTE_ITEM, (self.tenant, "orchestrator", request.id)).fetchall()

        await core.db.write(submit)
        return request.id

    async def show(self, run: str) -> Progress:
        operator = self.core.operator
        info = self.turns.info(self._own(run))
        progress = Progress(info.status, info.log_tail)
        if info.record:
            page = (await self.pods.read(operator, operator, info.record)).body
            progress.answer = msgspec.json.decode(page, type=Page).messages[-1].content
        return progress

    async def stop(self, run: str) -> Progress:
        if self.turns.info(self._own(run)).status == "running":
            await self.turns.stop(run)
            await self.turns.wait(run)
        return await self.show(run)

    def _own(self, run: str) -> str:
        sql = "SELECT 1 FROM tenant_items WHERE (tenant, slot, id) = (?, 'orchestrator', ?)"
        if not self.core.db.reader.execute(sql, (self.tenant, run)).get:
            raise NotFound("This tenant has started no run with that id.")
        return run
