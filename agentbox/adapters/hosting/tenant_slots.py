"""What this box does for one tenant. Each class keeps the tenant to its own data."""

from typing import Any

import msgspec
from msgspec.structs import replace

from agentbox.adapters.events import Event, append
from agentbox.adapters.memory.local import memory_urn
from agentbox.adapters.orchestrator import Progress
from agentbox.agents.chat.senders import single_turn_request
from agentbox.agents.conversations.records import Page
from agentbox.agents.turns.service import Turns
from agentbox.api import memory
from agentbox.core.core import Core
from agentbox.core.nesting import check_nesting
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Role
from agentbox.storage.database import Transaction

_NOTE_ITEM = "INSERT OR IGNORE INTO tenant_items VALUES (?, ?, ?) RETURNING 1"


class TenantMemory:
    """The tenant owns it all here, and each of its own keys has a prefix of namespaces."""

    def __init__(self, core: Core, tenant: str, local: Memory) -> None:
        self._core, self._tenant, self._local = core, tenant, local

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> memory.Stored:
        order = memory.StoreMemory(key, value, _shelf(owner, namespace))
        stored = await self._core.operations.handlers[memory.StoreMemory](self._tenant, order)
        return memory.Stored(key, namespace, stored.stored_at, memory_urn(owner, namespace, key))

    async def retrieve(self, owner: str, namespace: str, key: str) -> memory.Entry | None:
        found = await self._local.retrieve(self._tenant, _shelf(owner, namespace), key)
        return found and replace(found, namespace=namespace, urn=memory_urn(owner, namespace, key))

    async def search(
        self, owner: str, namespace: str, query: str, limit: int
    ) -> list[memory.Match]:
        return await self._local.search(self._tenant, _shelf(owner, namespace), query, limit)

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        return await self._local.delete(self._tenant, self._tenant, _shelf(owner, namespace), key)

    async def entries(
        self, owner: str, namespace: str, after: str, limit: int
    ) -> list[memory.Stored]:
        return [
            replace(each, namespace=namespace, urn=memory_urn(owner, namespace, each.key))
            for each in await self._local.entries(
                self._tenant, _shelf(owner, namespace), after, limit
            )
        ]


def _shelf(owner: str, namespace: str) -> str:
    return f"user:{parse_key(owner)}:{namespace}"


class TenantEvents:
    def __init__(self, core: Core, tenant: str) -> None:
        self._core, self._tenant = core, tenant

    async def receive(self, events: list[Event]) -> int:
        def keep(tx: Transaction) -> int:
            new = [e for e in events if tx.execute(_NOTE_ITEM, (self._tenant, "events", e.id)).get]
            for event in new:
                append(self._core, tx, self._tenant, event)
            return len(new)

        for event in events:
            if not event.id:
                raise Invalid("Each event needs an id, by which a repeat is known.")
            for value in event.payload.values():
                check_nesting(value, "An event")
        return await self._core.db.write(keep)


class TenantRuns:
    def __init__(self, core: Core, tenant: str, turns: Turns, pods: Pods) -> None:
        self._core, self._tenant, self._turns, self._pods = core, tenant, turns, pods

    async def start(self, agent: str, task: str) -> str:
        core, allowed = self._core, self._core.grants.active(Role.CALLER)
        if not any((grant.key, grant.scope) == (self._tenant, agent) for grant in allowed):
            raise Forbidden(
                f"This tenant may not run {agent!r:.40}; the back end's operator can allow that "
                "with `agentbox tenant add --agent`."
            )
        request = single_turn_request(core, self._tenant, core.agent_key(agent), task)

        def submit(tx: Transaction) -> None:
            self._turns.submit(tx, request)
            tx.execute(_NOTE_ITEM, (self._tenant, "orchestrator", request.id)).fetchall()

        await core.db.write(submit)
        return request.id

    async def show(self, run: str) -> Progress:
        operator = self._core.operator
        info = self._turns.info(self._own(run))
        progress = Progress(info.status, info.log_tail)
        if info.record:
            page = (await self._pods.read(operator, operator, info.record)).body
            progress.answer = msgspec.json.decode(page, type=Page).messages[-1].content
        return progress

    async def stop(self, run: str) -> Progress:
        if self._turns.info(self._own(run)).status == "running":
            await self._turns.stop(run)
            await self._turns.wait(run)
        return await self.show(run)

    def _own(self, run: str) -> str:
        sql = "SELECT 1 FROM tenant_items WHERE (tenant, slot, id) = (?, 'orchestrator', ?)"
        if not self._core.db.reader.execute(sql, (self._tenant, run)).get:
            raise NotFound("This tenant has started no run with that id.")
        return run
