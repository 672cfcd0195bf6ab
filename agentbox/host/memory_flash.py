"""The memory-flash beacon: the host hears that an entry was used, and never what it holds."""

import asyncio
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentbox.api.memory import Entry, Match, Stored
from agentbox.background import BackgroundWork, forever
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.errors import AgentboxError, Unavailable
from agentbox.host.session import Session, describe

PATH = "/api/memory-flash"
MAX_WAITING = 100


@dataclass
class FlashingMemory(Part):
    """The `memory` slot, with a beacon that never delays or fails it."""

    core: Core
    session: Session
    memory: Memory
    _waiting: deque[dict[str, str]] = field(default_factory=lambda: deque(maxlen=MAX_WAITING))
    _added: asyncio.Event = field(default_factory=asyncio.Event)

    def background(self) -> Iterator[BackgroundWork]:
        yield forever(self._send)

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        stored = await self.memory.store(owner, namespace, key, value)
        self._flash("store", namespace, key)
        return stored

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        if entry := await self.memory.retrieve(owner, namespace, key):
            self._flash("retrieve", namespace, key)
        return entry

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        matches = await self.memory.search(owner, namespace, query, limit)
        for match in matches:
            self._flash("search", namespace, match.key)
        return matches

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        if deleted := await self.memory.delete(caller, owner, namespace, key):
            self._flash("delete", namespace, key)
        return deleted

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        return await self.memory.entries(owner, namespace, after, limit)

    def _flash(self, action: str, namespace: str, key: str) -> None:
        if self.core.restore_pause:
            return
        mask = self.core.privacy.mask
        namespace = re.sub("^user:[0-9a-f]{64}:", "", namespace) or "default"
        self._waiting.append({"key": mask(key), "namespace": mask(namespace), "action": action})
        self._added.set()

    async def _send(self) -> None:
        """One request at a time; what comes meanwhile goes together in the next."""
        while await self._added.wait():
            self._added.clear()
            flashes = list(self._waiting)
            self._waiting.clear()
            path, body = ("/batch", {"events": flashes}) if flashes[1:] else ("", flashes[0])
            try:
                reply = await self.session.post(PATH + path, msgspec.json.encode(body))
                if reply.status >= 300:
                    raise Unavailable(f"The host answered {PATH} with {describe(reply)}")
            except AgentboxError as error:
                self.session.failed("memory flash", str(error))
            else:
                self.session.worked("memory flash")
