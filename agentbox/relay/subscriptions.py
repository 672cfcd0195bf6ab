"""Open subscriptions, indexed so that a new event meets only those that it might match."""

from collections.abc import Iterator, Sequence

from agentbox.nostr.event import Event
from agentbox.nostr.filter import Filter
from agentbox.relay.connection.frames import FrameWriter, event_frame, event_prefix
from agentbox.relay.read_policy import Audience, Viewer, audience_of

_MOST_UNINDEXED = 32
_ANYTHING = None
_Key = str | int | None


class Subscription:
    __slots__ = ("filters", "held", "output", "prefix", "served", "viewer")

    def __init__(self, name: str, filters: Sequence[Filter], viewer: Viewer, output: FrameWriter):
        self.filters, self.viewer, self.output = filters, viewer, output
        self.prefix = event_prefix(name)
        # Live events wait here, by seq, until the stored ones have gone out.
        self.held: list[tuple[int, bytes]] | None = []
        # Stored results that were committed, but not yet announced, when the query began.
        self.served: frozenset[int] | None = None

    def matches(self, event: Event) -> bool:
        for filter in self.filters:  # noqa: SIM110 - any() would double the cost of a delivery
            if filter.matches(event):
                return True
        return False

    def deliver(self, seq: int, frame: bytes) -> None:
        if self.held is not None:
            if self.output.reserve(len(frame)):
                self.held.append((seq, frame))
        elif self.served is None or seq not in self.served:
            self.output.write(frame)

    def go_live(self, served: frozenset[int]) -> None:
        held, self.held, self.served = self.held, None, served or None
        for seq, frame in held or ():
            self.deliver(seq, frame)


class Subscriptions:
    def __init__(self) -> None:
        self._index: dict[_Key, set[Subscription]] = {}
        # Most subscriptions are closed at EOSE, before any event has needed them in the index.
        self._unindexed: set[Subscription] = set()

    def add(self, subscription: Subscription) -> None:
        self._unindexed.add(subscription)
        if len(self._unindexed) > _MOST_UNINDEXED:
            self._complete_index()

    def remove(self, subscription: Subscription) -> None:
        if subscription in self._unindexed:
            self._unindexed.remove(subscription)
            return
        for key in _keys(subscription.filters):
            if (listed := self._index.get(key)) is not None:
                listed.discard(subscription)
                if not listed:
                    del self._index[key]

    def announce(self, event: Event, body: bytes, seq: int) -> bool:
        """Send the event to all who asked for it and may read it. Says whether anyone did."""
        if self._unindexed:
            self._complete_index()
        if not (index := self._index):
            return False
        candidates: set[Subscription] = set()
        tag_values = [tag[1] for tag in event.tags if len(tag) > 1]
        for key in (_ANYTHING, event.kind, event.pubkey, event.id, *tag_values):
            if key in index:
                candidates |= index[key]
        restricted = bool(candidates) and audience_of(event) is not Audience.READERS
        frames: dict[bytes, bytes] = {}
        for subscription in candidates:
            if subscription.matches(event) and (not restricted or subscription.viewer.sees(event)):
                prefix = subscription.prefix
                if (frame := frames.get(prefix)) is None:
                    frame = frames[prefix] = event_frame(prefix, body)
                subscription.deliver(seq, frame)
        return bool(frames)

    def _complete_index(self) -> None:
        while self._unindexed:
            subscription = self._unindexed.pop()
            for key in _keys(subscription.filters):
                self._index.setdefault(key, set()).add(subscription)


def _keys(filters: Sequence[Filter]) -> Iterator[_Key]:
    """The values of one condition of each filter: an event that matches holds one of them."""
    for filter in filters:
        for values in (filter.ids, filter.authors, *filter.tags.values(), filter.kinds):
            if values is not None:
                yield from values
                break
        else:
            yield _ANYTHING
