"""The memory slot as turns and calls see it: each guest has namespaces of its own.

So work for a guest neither reads the operator's memories nor adds to them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeVar

from msgspec.structs import replace

from agentbox.api.memory import NAMESPACE_LENGTH, RESERVED, Entry, Match, Stored
from agentbox.core.behalf import guest
from agentbox.core.slots.memory import Memory
from agentbox.identity.grants import Grants

S = TypeVar("S", bound=Stored)
_SKILLS = RESERVED + "skills"
_PREFIX = re.compile("guest:[0-9a-f]{24}:")


def guest_prefix(grants: Grants) -> str:
    """Starts the namespaces of the guest for whom the work under way is, if it is for one."""
    if not (name := guest(grants)):
        return ""
    is_one_key = len(name) == 64
    return f"guest:{(name if is_one_key else _digest(name))[:24]}:"


def prefix_of(namespace: str) -> str:
    return found[0] if (found := _PREFIX.match(namespace)) else ""


@dataclass
class MemoryByGuest:
    grants: Grants
    memory: Memory
    listeners: list[Callable[[str, str, str], object]] = field(default_factory=list)
    """Each gets the owner, real namespace and key of what was stored or deleted."""

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        real = self._real(namespace)
        try:
            return _named(await self.memory.store(owner, real, key, value), namespace)
        finally:  # A write can fail, or be cancelled, after it was made.
            self._announce(owner, real, key)

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None:
        entry = await self.memory.retrieve(owner, self._real(namespace), key)
        return entry and _named(entry, namespace)

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        return await self.memory.search(owner, self._real(namespace), query, limit)

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool:
        real = self._real(namespace)
        try:
            return await self.memory.delete(caller, owner, real, key)
        finally:
            self._announce(owner, real, key)

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        found = await self.memory.entries(owner, self._real(namespace), after, limit)
        return [_named(stored, namespace) for stored in found]

    def _real(self, namespace: str) -> str:
        if namespace == _SKILLS:  # They are the agent's tools, whoever asks.
            return namespace
        prefix = guest_prefix(self.grants)
        fits = len(prefix + namespace) <= NAMESPACE_LENGTH
        return prefix + (namespace if fits else _digest(namespace))

    def _announce(self, owner: str, namespace: str, key: str) -> None:
        for listener in self.listeners:
            listener(owner, namespace, key)


def _named(stored: S, namespace: str) -> S:
    return stored if stored.namespace == namespace else replace(stored, namespace=namespace)


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
