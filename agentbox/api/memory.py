"""Durable memory. Every caller has namespaces of its own."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agentbox.api.operation import Key, Operation, Route
from agentbox.identity.rights import Right

DEFAULT_NAMESPACE = "default"
MAX_VALUE_BYTES = 256 << 10

EntryKey = Annotated[str, Meta(min_length=1, max_length=500)]
Namespace = Annotated[str, Meta(min_length=1, max_length=100)]
Query = Annotated[str, Meta(max_length=10_000, description="Plain words; there are no operators.")]
Limit = Annotated[int, Meta(ge=1, le=100)]


class Stored(Struct):
    key: str
    namespace: str
    stored_at: str
    urn: str


class Entry(Stored):
    value: Any


class Match(Struct):
    key: str
    value: Any
    score: float


class Matches(Struct):
    results: list[Match]


class EntryPage(Struct):
    namespace: str
    items: list[Stored]
    next: Annotated[str | None, Meta(description="Pass it as `after` for the next page.")]


class Deleted(Struct):
    deleted: bool


class StoreMemory(Operation[Stored]):
    """Remember text or JSON (up to 256 KiB) under a key, for good. It replaces the key's value."""

    route = Route("POST", "/v1/memory", Right.ACT, status=201)
    key: EntryKey
    value: Any
    namespace: Namespace = DEFAULT_NAMESPACE


class SearchMemory(Operation[Matches]):
    """Search the keys and values that you have stored in one namespace, best match first."""

    route = Route("POST", "/v1/memory/search", Right.ACT)
    query: Query
    namespace: Namespace = DEFAULT_NAMESPACE
    limit: Limit = 10


class GetMemory(Operation[Entry]):
    """One entry. Only the operator may name another `owner`."""

    route = Route("GET", "/v1/memory/{key}", Right.ACT)
    key: EntryKey
    namespace: Namespace = DEFAULT_NAMESPACE
    owner: Key | None = None


class ListMemory(Operation[EntryPage]):
    """A namespace's entries in order of key. Only the operator may name another `owner`."""

    route = Route("GET", "/v1/memory", Right.ACT)
    namespace: Namespace = DEFAULT_NAMESPACE
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000
    owner: Key | None = None


class DeleteMemory(Operation[Deleted]):
    """Forget one entry. Only the operator may name another `owner`."""

    route = Route("DELETE", "/v1/memory/{key}", Right.ACT)
    key: EntryKey
    namespace: Namespace = DEFAULT_NAMESPACE
    owner: Key | None = None
