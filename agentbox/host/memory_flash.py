"""The memory-flash beacon: the host hears that an entry was used, and never what it holds."""

import re
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec

from agentbox.api.memory import Entry, Match, Stored
from agentbox.background import Background
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.errors import AgentboxError
from agentbox.host.session import JSON

SECONDS = 1.5
MAX_WAITING = 100


class FlashingMemory(Part):
    """The `memory` slot, with a beacon that never delays or fails it."""

    def __init__(self, core: Core, memory: Memory) -> None:
        self._core, self._memory = core, memory
        self._waiting: deque[dict[str, str]] = deque(maxlen=MAX_WAITING)
        self._tasks, self._sending = Background(), False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._tasks:
            yield

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        stored = await self._memory.store(owner, namespace, key, value)
        self._flash("store", namespace, key)
        return stored

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        if entry := await self._memory.retrieve(owner, namespace, key):
            self._flash("retrieve", namespace, key)
        return entry

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        matches = await self._memory.search(owner, namespace, query, limit)
        for match in matches:
            self._flash("search", namespace, match.key)
        return matches

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        if deleted := await self._memory.delete(caller, owner, namespace, key):
            self._flash("delete", namespace, key)
        return deleted

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        return await self._memory.entries(owner, namespace, after, limit)

    def _flash(self, action: str, namespace: str, key: str) -> None:
        if self._core.restore_pause:
            return
        mask = self._core.privacy.mask
        namespace = re.sub("^user:[0-9a-f]{64}:", "", namespace) or "default"
        self._waiting.append({"key": mask(key), "namespace": mask(namespace), "action": action})
        if not self._sending:
            self._sending = True
            self._tasks.start(self._send())

    async def _send(self) -> None:
        """One request at a time; what comes meanwhile goes together in the next."""
        url = f"{self._core.settings.host.url}/api/memory-flash"
        while flashes := list(self._waiting):
            self._waiting.clear()
            path, body = ("/batch", {"events": flashes}) if flashes[1:] else ("", flashes[0])
            with suppress(AgentboxError):
                await self._core.outbound.request(
                    "POST",
                    url + path,
                    headers=JSON,
                    body=msgspec.json.encode(body),
                    trusted=[url],
                    seconds=SECONDS,
                )
        self._sending = False
