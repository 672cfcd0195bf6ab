"""One connection's REQ and COUNT messages, from admission to EOSE."""

from collections.abc import Sequence

from msgspec import Raw

from agentbox.errors import AgentboxError, Invalid, RateLimited, TooLarge, Unauthorized
from agentbox.nostr.filter import Filter, decode_filter
from agentbox.relay import limits, read_policy
from agentbox.relay.connection.frames import Outlet, event_frames, message_frame
from agentbox.relay.hub import Hub
from agentbox.relay.read_policy import Audience, Standing, Viewer
from agentbox.relay.store.queries import audience_in, seq_of
from agentbox.relay.subscriptions import Subscription

_BYTES_PER_VALUE = 400  # In its filter, and in the index of subscriptions.


def parse_filters(parts: Sequence[Raw | bytes]) -> list[Filter]:
    if not 1 <= len(parts) <= limits.FILTERS:
        raise Invalid(f"send from 1 to {limits.FILTERS} filters")
    filters = list(map(decode_filter, parts))
    for filter in filters:
        if filter.words and len(filter.words) > limits.SEARCH_WORDS:
            raise TooLarge(f"a search may have {limits.SEARCH_WORDS} words")
    return filters


class Reading:
    __slots__ = ("_hub", "_open", "_outlet", "_size", "memory", "viewer")

    def __init__(self, hub: Hub, outlet: Outlet) -> None:
        self._hub, self._outlet, self.viewer = hub, outlet, Viewer()
        self._open: dict[str, tuple[Subscription, int, int]] = {}
        self._size = 0
        self.memory = 0
        """About how many bytes the open filters take."""

    def permitted(
        self, filters: list[Filter], standing: Standing
    ) -> tuple[list[Filter], AgentboxError | None]:
        """The filters that may be served, and the refusal if that is less than was asked."""
        hub = self._hub
        if read_policy.may_read(standing, hub.settings):
            if standing.keys or not read_policy.asks_for_private(filters):
                return filters, None
            return filters, Unauthorized("these kinds go only to their parties; send AUTH first")
        agents = hub.core.agents().values()
        pairing = hub.guest_hook is not None and not standing.banned
        allowed, whole = [], True
        for filter in filters:
            parts = list(read_policy.public_parts(filter, agents, hub.settings.wallet_keys))
            if pairing and read_policy.is_own_mailbox(filter, standing):
                parts = [filter]  # It stays empty until the key has a grant.
            if standing.replicated is not None and (
                part := read_policy.peer_part(filter, standing.replicated)
            ):
                allowed += [part, *parts]
                continue
            allowed += parts
            whole = whole and filter in parts
        return allowed, None if whole else standing.refusal()

    async def subscribe(
        self, name: str, asked: list[Filter], text: bytes, standing: Standing
    ) -> None:
        """A client that is refused in part gets what it may have, and then the refusal."""
        hub, outlet = self._hub, self._outlet
        size = len(text)
        allowance = limits.allowance(is_member=bool(standing.members))
        if len(self._open) >= allowance.subscriptions:
            raise RateLimited(f"{allowance.subscriptions} subscriptions are open; CLOSE some")
        if self._size + size > allowance.filter_bytes:
            raise RateLimited(f"open filters may take {allowance.filter_bytes} bytes; CLOSE some")
        filters, refusal = self.permitted(asked, standing)
        subscription = Subscription(name, filters, self.viewer, outlet)
        memory = size + text.count(b",") * _BYTES_PER_VALUE
        self._open[name] = subscription, size, memory
        self._size += size
        self.memory += memory
        # Listening begins before the query, so that no event can fall between the two.
        hub.subscriptions.add(subscription)
        head = hub.store.head
        try:
            hits = await hub.reads.find(filters, self.viewer)
            seqs = list(map(seq_of, hits))
            early = [seq for seq in seqs if seq > head] if hub.store.assigned > head else []
            last_page = await self._send_stored(subscription.prefix, seqs)
        except AgentboxError:
            self.close(name)
            raise
        finally:
            outlet.reserved = 0
        if refusal:
            self.close(name)
            outlet.write(last_page)
            raise refusal
        outlet.write_now(last_page, message_frame("EOSE", name))
        subscription.go_live(frozenset(early))
        if outlet.open and any(map(audience_in, hits)):
            hub.upkeep.note_delivered(hit[1] for hit in hits if hit[2] == Audience.RECIPIENTS)

    async def count(self, name: str, asked: list[Filter], standing: Standing) -> None:
        filters, refusal = self.permitted(asked, standing)
        if refusal:
            raise refusal
        count = await self._hub.reads.count(filters, self.viewer)
        self._outlet.send("COUNT", name, {"count": count})

    def close(self, name: str) -> None:
        if (held := self._open.pop(name, None)) is not None:
            subscription, size, memory = held
            self._hub.subscriptions.remove(subscription)
            self._size -= size
            self.memory -= memory

    def close_all(self, reason: str = "") -> None:
        for name in list(self._open):
            self.close(name)
            if reason:
                self._outlet.send("CLOSED", name, reason)

    async def _send_stored(self, prefix: bytes, seqs: list[int]) -> bytes:
        """At the reader's pace. Gives the last page unsent, so that it can go out with EOSE."""
        hub, outlet = self._hub, self._outlet
        for done, bodies in hub.reads.pages(seqs):
            hub.enforce_expiry()
            if done == len(seqs) or not outlet.open:
                return event_frames(prefix, bodies)
            outlet.write_now(event_frames(prefix, bodies))
            await outlet.drain()
        return b""
