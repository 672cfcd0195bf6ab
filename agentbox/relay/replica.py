"""The relay as one end of a link that the box has dialled."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from agentbox.errors import AgentboxError
from agentbox.nostr.event import Event
from agentbox.nostr.filter import Filter
from agentbox.nostr.negentropy import Records
from agentbox.relay import limits, write_policy
from agentbox.relay.hub import Hub
from agentbox.relay.read_policy import EVERYTHING, Viewer
from agentbox.relay.store.queries import seq_of

_PAGE_EVENTS = 256


class Replica:
    """What it gives out is what every reader may see, and never a protected event (NIP-70)."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    @property
    def head(self) -> int:
        """The seq of the latest arrival."""
        return self._hub.store.head

    def is_connected(self, key: str) -> bool:
        return any(key in connection.rights.members for connection in self._hub.connections)

    @contextmanager
    def watching(self, watcher: Callable[[Event], object]) -> Iterator[None]:
        """The watcher hears of each new event, once it is on disk."""
        self._hub.watchers.append(watcher)
        try:
            yield
        finally:
            self._hub.watchers.remove(watcher)

    async def records(self, filter: Filter, own_keys: Collection[str] = ()) -> Records:
        """The set to reconcile. With keys, it also holds what is private to them."""
        viewer = Viewer(frozenset(own_keys))
        return await self._hub.queries.records(filter, viewer, limits.MEMBER.sync_records)

    async def missing(self, ids: Collection[str]) -> set[str]:
        found = await self._hub.queries.events([Filter(ids=frozenset(ids))], EVERYTHING, len(ids))
        return set(ids).difference(event.id for event in found)

    async def by_ids(self, ids: Collection[str]) -> list[Event]:
        hits = await self._hub.queries.find([Filter(ids=frozenset(ids))], Viewer(), len(ids))
        return self._shareable(sorted(map(seq_of, hits)))

    async def after(self, seq: int, filter: Filter) -> tuple[list[Event], int]:
        """A page of what has arrived since, and the seq from which to go on."""
        head = self.head
        seqs = await self._hub.queries.arrivals(filter, Viewer(), seq, _PAGE_EVENTS)
        return self._shareable(seqs), seqs[-1] if seqs else max(head, seq)

    async def store(self, events: Sequence[Event], *, delivered: bool = False) -> None:
        """Keep those of a link's verified events that pass the rules."""
        hub = self._hub
        results = [
            hub.accepted(event, delivered=delivered)
            for event in events
            if not write_policy.first_refusal(write_policy.SYNC_RULES, event, hub.context)
        ]
        for result in results:
            if isinstance(outcome := await result, AgentboxError):
                raise outcome

    def _shareable(self, seqs: list[int]) -> list[Event]:
        events = self._hub.queries.decoded(seqs)
        return [event for event in events if write_policy.PROTECTED not in event.tags]
