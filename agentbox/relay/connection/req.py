"""One connection's REQ and COUNT messages, from admission to EOSE."""

from collections.abc import Sequence

from msgspec import Raw

from agentbox.errors import AgentboxError, Invalid, RateLimited, TooLarge, Unauthorized
from agentbox.nostr.filter import Filter, decode_filter
from agentbox.relay import limits, read_policy
from agentbox.relay.connection.frames import FrameWriter, event_frames, message_frame
from agentbox.relay.hub import Hub
from agentbox.relay.read_policy import Audience, ConnectionRights, Viewer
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


class ReqHandler:
    __slots__ = ("_hub", "_open", "_output", "_size", "memory", "viewer")

    def __init__(self, hub: Hub, output: FrameWriter) -> None:
        self._hub = hub
        self._output = output
        self.viewer = Viewer()
        self._open: dict[str, tuple[Subscription, int, int]] = {}
        self._size = 0
        self.memory = 0
        """About how many bytes the open filters take."""

    def permitted(
        self, filters: list[Filter], rights: ConnectionRights
    ) -> tuple[list[Filter], AgentboxError | None]:
        """The filters that may be served, and the refusal if that is less than was asked."""
        hub = self._hub
        if read_policy.may_read(rights, hub.settings):
            if rights.keys or not read_policy.asks_for_private(filters):
                return filters, None
            return filters, Unauthorized("these kinds go only to their parties; send AUTH first")
        agents = hub.core.agents().values()
        pairing = hub.guest_hook is not None and not rights.banned
        allowed = []
        whole = True
        for filter in filters:
            parts = list(read_policy.public_parts(filter, agents, hub.settings.wallet_keys))
            if pairing and read_policy.is_own_mailbox(filter, rights):
                parts = [filter]  # It stays empty until the key has a grant.
            if rights.replicated is not None and (
                part := read_policy.peer_part(filter, rights.replicated)
            ):
                allowed += [part, *parts]
                continue
            allowed += parts
            whole = whole and filter in parts
        return allowed, None if whole else rights.refusal()

    async def subscribe(
        self, name: str, asked: list[Filter], text: bytes, rights: ConnectionRights
    ) -> None:
        """A client that is refused in part gets what it may have, and then the refusal."""
        hub, output = self._hub, self._output
        size = len(text)
        allowance = limits.allowance(is_member=bool(rights.members))
        if len(self._open) >= allowance.subscriptions:
            raise RateLimited(f"{allowance.subscriptions} subscriptions are open; CLOSE some")
        if self._size + size > allowance.filter_bytes:
            raise RateLimited(f"open filters may take {allowance.filter_bytes} bytes; CLOSE some")
        filters, refusal = self.permitted(asked, rights)
        subscription = Subscription(name, filters, self.viewer, output)
        memory = size + text.count(b",") * _BYTES_PER_VALUE
        self._open[name] = subscription, size, memory
        self._size += size
        self.memory += memory
        # Listening begins before the query, so that no event can fall between the two.
        hub.subscriptions.add(subscription)
        head = hub.store.head
        try:
            hits = await hub.queries.find(filters, self.viewer)
            seqs = list(map(seq_of, hits))
            early = [seq for seq in seqs if seq > head] if hub.store.assigned > head else []
            last_page = await self._send_stored(subscription.prefix, seqs)
        except AgentboxError:
            self.close(name)
            raise
        finally:
            output.reserved = 0
        if refusal:
            self.close(name)
            output.write(last_page)
            raise refusal
        output.write_now(last_page, message_frame("EOSE", name))
        subscription.go_live(frozenset(early))
        if output.open and any(map(audience_in, hits)):
            hub.maintenance.note_delivered(hit[1] for hit in hits if hit[2] == Audience.RECIPIENTS)

    async def count(self, name: str, asked: list[Filter], rights: ConnectionRights) -> None:
        filters, refusal = self.permitted(asked, rights)
        if refusal:
            raise refusal
        count = await self._hub.queries.count(filters, self.viewer)
        self._output.send("COUNT", name, {"count": count})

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
                self._output.send("CLOSED", name, reason)

    async def _send_stored(self, prefix: bytes, seqs: list[int]) -> bytes:
        """At the reader's pace. Gives the last page unsent, so that it can go out with EOSE."""
        hub, output = self._hub, self._output
        for done, bodies in hub.queries.pages(seqs):
            hub.enforce_expiry()
            if done == len(seqs) or not output.open:
                return event_frames(prefix, bodies)
            output.write_now(event_frames(prefix, bodies))
            await output.drain()
        return b""
