from typing import Any, Protocol

from agentbox.api.memory import Entry, Match, Stored


class Memory(Protocol):
    """Values by owner, namespace and key. `owner` is a hex key, and a value is any JSON.

    The box has checked rights, sizes and secrets before it calls.
    """

    async def store(self, owner: str, namespace: str, key: str, value: Any) -> Stored:
        """Add or replace an entry, and return once it is synced."""

    async def retrieve(self, owner: str, namespace: str, key: str) -> Entry | None: ...

    async def search(self, owner: str, namespace: str, query: str, limit: int) -> list[Match]:
        """Best first. Scores compare only within one answer."""

    async def delete(self, caller: str, owner: str, namespace: str, key: str) -> bool: ...

    async def entries(self, owner: str, namespace: str, after: str, limit: int) -> list[Stored]:
        """The entries whose keys follow `after`, in order of key."""
