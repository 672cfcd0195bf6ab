"""The memory operations: rights and limits, in front of the slot."""

from dataclasses import dataclass

from agentbox.api import memory as api
from agentbox.api.memory import RESERVED
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory, check_size
from agentbox.errors import Forbidden, NotFound
from agentbox.identity.did import parse_key
from agentbox.identity.urn import Urn


@dataclass
class MemoryOperations(Part):
    core: Core
    memory: Memory

    def resolve_urn(self, urn: Urn) -> str | None:
        namespace, _, key = urn.local.partition(".")
        if urn.kind != "memory" or not key:
            return None
        return api.GetMemory(key, namespace, urn.scope).to_http()[0]

    @api.StoreMemory.handler
    async def _store(self, caller: str, entry: api.StoreMemory) -> api.Stored:
        _check_writable(entry.namespace)
        check_size(entry.value)
        return await self.memory.store(caller, entry.namespace, entry.key, entry.value)

    @api.SearchMemory.handler
    async def _search(self, caller: str, wanted: api.SearchMemory) -> api.Matches:
        return api.Matches(
            await self.memory.search(caller, wanted.namespace, wanted.query, wanted.limit)
        )

    @api.GetMemory.handler
    async def _get(self, caller: str, wanted: api.GetMemory) -> api.Entry:
        owner = self._owner(caller, wanted.owner)
        if entry := await self.memory.retrieve(owner, wanted.namespace, wanted.key):
            return entry
        raise NotFound(f"Nothing is stored under {wanted.key!r} in namespace {wanted.namespace!r}.")

    @api.ListMemory.handler
    async def _list(self, caller: str, wanted: api.ListMemory) -> api.EntryPage:
        owner = self._owner(caller, wanted.owner)
        limit = wanted.limit
        items = await self.memory.entries(owner, wanted.namespace, wanted.after, limit + 1)
        more = items[limit - 1].key if len(items) > limit else None
        return api.EntryPage(wanted.namespace, items[:limit], more)

    @api.DeleteMemory.handler
    async def _delete(self, caller: str, wanted: api.DeleteMemory) -> api.Deleted:
        _check_writable(wanted.namespace)
        owner = self._owner(caller, wanted.owner)
        return api.Deleted(await self.memory.delete(caller, owner, wanted.namespace, wanted.key))

    def _owner(self, caller: str, named: str | None) -> str:
        owner = caller if named is None else parse_key(named)
        if caller not in (owner, self.core.operator):
            raise Forbidden("Only the operator may reach another's memory. Leave `owner` out.")
        return owner


def _check_writable(namespace: str) -> None:
    if namespace.startswith(RESERVED):
        raise Forbidden(f"The box writes the namespaces {RESERVED}* itself. Choose another name.")
