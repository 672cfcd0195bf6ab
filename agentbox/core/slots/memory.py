from typing import Annotated, Any, Protocol

import msgspec
from msgspec import Meta

from agentbox.api.memory import (
    MAX_VALUE_BYTES,
    Entry,
    EntryKey,
    Limit,
    Match,
    Namespace,
    Query,
    Stored,
)
from agentbox.errors import TooLarge
from agentbox.identity.urn import Urn

PageSize = Annotated[int, Meta(ge=1, le=10_000)]


class Memory(Protocol):
    """Values by owner, namespace and key. `owner` is a hex key, and a value is any JSON.

    The box has checked rights and sizes before it calls.
    """

    async def store(self, owner: str, namespace: Namespace, key: EntryKey, value: Any) -> Stored:
        """Add or replace an entry, and return once it is synced."""

    async def retrieve(self, owner: str, namespace: Namespace, key: EntryKey) -> Entry | None: ...

    async def search(
        self, owner: str, namespace: Namespace, query: Query, limit: Limit
    ) -> list[Match]:
        """Best first. Scores compare only within one answer."""

    async def delete(
        self, caller: str, owner: str, namespace: Namespace, key: EntryKey
    ) -> bool: ...

    async def entries(
        self, owner: str, namespace: Namespace, after: str, limit: PageSize
    ) -> list[Stored]:
        """The entries whose keys follow `after`, in order of key."""


def check_size(value: Any) -> None:
    if len(msgspec.json.encode(value)) > MAX_VALUE_BYTES:
        raise TooLarge(f"A memory may hold {MAX_VALUE_BYTES >> 10} KiB. Split it, or use the pod.")


def memory_urn(owner: str, namespace: str, key: str) -> str:
    return str(Urn.named("memory", f"{namespace}.{key}", owner))
