"""What all connections share: the store, the live subscriptions, and the box's own hooks."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from math import inf
from typing import Protocol

from aiohttp import WSCloseCode

from agentbox.api.relay import Refusal
from agentbox.background import Background
from agentbox.core.core import Core
from agentbox.core.rate import Bucket
from agentbox.errors import AgentboxError, RateLimited
from agentbox.handlers import HandlerTable
from agentbox.identity.rights import Grant, Right, Role
from agentbox.nostr import kinds
from agentbox.nostr.event import Event, encode
from agentbox.relay import limits
from agentbox.relay.connection.reasons import Outcome, reason_for
from agentbox.relay.moderation import Moderation
from agentbox.relay.read_policy import ConnectionRights, Viewer, rights_of, viewer_for
from agentbox.relay.store import index_terms
from agentbox.relay.store.batch import Done, Entry
from agentbox.relay.store.maintenance import Maintenance
from agentbox.relay.store.queries import Queries
from agentbox.relay.store.search import SearchIndex
from agentbox.relay.store.writer import EventWriter
from agentbox.relay.subscriptions import Subscriptions
from agentbox.relay.write_policy import Context

Hook = Callable[[Event], Awaitable[object] | None]
RELAY_URN = "urn:agentbox:meta:relay"
REFUSALS_KEPT = 200
_UNSTORED = 0


class Connection(Protocol):
    rights: ConnectionRights

    def review(self) -> None:
        """Work out the rights again, and hang up if they have shrunk."""

    def hang_up(self, reason: str, code: int) -> None: ...


class Hub:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.settings = core.settings.relay
        self.moderation = Moderation(core.db)
        self.context = Context(core.grants, self.moderation)
        self.store = EventWriter(core.db, self._announce)
        search = SearchIndex(core.db, self.store)
        self.queries = Queries(core.db, self.store, search)
        self.maintenance = Maintenance(core.db, self.store, search)
        self.subscriptions = Subscriptions()
        self.background = Background()
        self.connections: dict[Connection, None] = {}
        """Oldest first."""
        self.next_expiry = inf
        """No connection's rights run out before this."""
        self.sync_records = 0
        self.sync_lock = asyncio.Lock()
        self.hooks = HandlerTable[int, Hook]()
        self.watchers: list[Callable[[Event], object]] = []
        self.guest_hook: Hook | None = None
        self.on_guest_inbox_list: list[Callable[[Event], object]] = []
        self.refusals: dict[tuple[str, str], Refusal] = {}
        self._peer_rates: defaultdict[str, Bucket] = defaultdict(
            lambda: Bucket(limits.PEER_BURST_BYTES, limits.PEER_BYTES_PER_SECOND)
        )

    def accept(self, event: Event, done: Done, *, delivered: bool = False) -> None:
        """Take an event that has passed its rules."""
        if event.kind in kinds.EPHEMERAL:
            self.enforce_expiry()
            self.subscriptions.announce(event, encode(event), _UNSTORED)
            done(event, Outcome.STORED)
        else:
            vanishes = event.kind == kinds.VANISH and self._names_this_relay(event)
            self.store.add(event, done, vanishes=vanishes, delivered=delivered)

    def accepted(
        self, event: Event, *, delivered: bool = False
    ) -> asyncio.Future[Outcome | AgentboxError]:
        result: asyncio.Future[Outcome | AgentboxError] = asyncio.get_running_loop().create_future()

        def done(_: Event, outcome: Outcome | AgentboxError) -> None:
            if not result.cancelled():
                result.set_result(outcome)

        self.accept(event, done, delivered=delivered)
        return result

    def charge_peer(self, key: str, size: int, least: int = limits.LEAST_WRAP_BYTES) -> None:
        """Count an event against the rate that all the keys of a peer share."""
        held = (g for g in self.core.grants.of(key) if g.role is Role.PEER)
        alias = next((grant.scope for grant in held if grant.active(time.time())), "")
        if not self._peer_rates[alias].take(max(size, least)):
            rate = limits.PEER_BYTES_PER_SECOND
            raise RateLimited(f"a peer may send {rate} bytes a second; offer it again")

    async def must_honour_vanish(self, event: Event) -> bool:
        """NIP-62 binds a relay whatever the sender's status, if it holds anything of theirs."""
        if not self._names_this_relay(event):
            return False
        if not self.store.is_indexed:
            await self.store.catch_up()
        hashes = self.store.terms
        return bool(
            await self.core.db.query(
                "SELECT 1 FROM relay_terms WHERE term = ? AND place <= ?3 "
                f"OR term = ?2 AND place <= ?3 AND kind = {kinds.GIFT_WRAP} LIMIT 1",
                (
                    hashes.author(event.pubkey),
                    hashes.tag("p", event.pubkey),
                    index_terms.last_sort_key(event.created_at),
                ),
            )
        )

    def viewer_of(self, key: str) -> Viewer:
        """Raises if the key may not use the relay."""
        self.core.grants.require(key, Right.RELAY)
        return viewer_for(rights_of(frozenset([key]), self.core.grants), self.settings)

    def enforce_expiry(self) -> None:
        """Called before anything is served, so that no timer has to be punctual."""
        if (now := time.time()) < self.next_expiry:
            return
        for connection in [c for c in self.connections if c.rights.ends_at <= now]:
            connection.review()
        self.next_expiry = min((c.rights.ends_at for c in self.connections), default=inf)

    def note_refusal(self, keys: Iterable[str], error: AgentboxError, kind: int | None) -> None:
        reason = reason_for(error)
        for key in keys:
            earlier = self.refusals.pop((key, reason), None)
            times = earlier.times + 1 if earlier else 1
            self.refusals[key, reason] = Refusal(key, reason, kind, int(time.time()), times)
            if len(self.refusals) > REFUSALS_KEPT:
                del self.refusals[next(iter(self.refusals))]

    def _names_this_relay(self, event: Event) -> bool:
        is_relay = self.core.addresses.is_relay
        return any(url == "ALL_RELAYS" or is_relay(url) for url in event.values("relay"))

    def take_settings(self) -> None:
        before, self.settings = self.settings, self.core.settings.relay
        if before == self.settings:
            return
        has_closed = before.read == "anyone" and self.settings.read == "members"
        if has_closed or set(before.wallet_keys) - set(self.settings.wallet_keys):
            # What they subscribed to was allowed by the old rules.
            for connection in [c for c in self.connections if not c.rights.members]:
                connection.hang_up(
                    "restricted: who may read here has changed", WSCloseCode.SERVICE_RESTART
                )
        for connection in list(self.connections):
            connection.review()

    def on_grant(self, grant: Grant) -> None:
        for connection in [c for c in self.connections if grant.key in c.rights.keys]:
            connection.review()

    def _announce(self, entries: list[Entry]) -> None:
        self.enforce_expiry()
        for entry in entries:
            heard = self.subscriptions.announce(entry.event, entry.body, entry.seq)
            if heard and entry.event.kind == kinds.GIFT_WRAP:
                self.maintenance.note_delivered([entry.seq])
            for watcher in self.watchers:
                watcher(entry.event)
