"""The memory slot on another server. The record of each change stays in the box's own log."""

from typing import Any

from agentbox.api.memory import Stored
from agentbox.core.core import Core
from agentbox.core.slots.memory import Memory, memory_urn

_IS_NOTED = "SELECT 1 FROM memory_namespaces WHERE (owner, name) = (?, ?)"
_NOTE = "INSERT OR IGNORE INTO memory_namespaces (owner, name) VALUES (?, ?)"


class ExternalMemory:
    def __init__(self, core: Core, remote: Memory) -> None:
        self._core = core
        self._remote = remote
        self.retrieve, self.search, self.entries = remote.retrieve, remote.search, remote.entries

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        # The contract cannot list namespaces, and recall has to know them.
        db, where = self._core.db, (owner, namespace)
        if not db.reader.execute(_IS_NOTED, where).get:
            await db.write(lambda tx: tx.execute(_NOTE, where))
        stored = await self._remote.store(owner, namespace, key, value)
        await self._record(owner, "store", stored.urn)
        return stored

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        if found := await self._remote.delete(caller, owner, namespace, key):
            await self._record(caller, "delete", memory_urn(owner, namespace, key))
        return found

    async def _record(self, caller: str, verb: str, urn: str) -> None:
        await self._core.db.write(lambda tx: self._core.activity.record(tx, caller, verb, urn))
