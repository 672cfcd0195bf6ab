"""One connection's EVENT messages, from admission to OK."""

import asyncio
import logging
from collections.abc import Awaitable
from functools import partial

from agentbox.errors import AgentboxError, Forbidden, RateLimited
from agentbox.nostr import kinds
from agentbox.nostr.event import Event
from agentbox.relay import limits, write_policy
from agentbox.relay.connection.frames import FrameWriter
from agentbox.relay.connection.reasons import Outcome, answer_for
from agentbox.relay.hub import Hub
from agentbox.relay.read_policy import WALLET_KINDS, WRAP_KINDS, ConnectionRights, peer_may_send

log = logging.getLogger(__name__)


class EventHandler:
    __slots__ = ("_bytes", "_guest_wraps", "_hub", "_output", "_waiter", "context", "unanswered")

    def __init__(self, hub: Hub, output: FrameWriter) -> None:
        self._hub = hub
        self._output = output
        self.context = hub.context
        self.unanswered = self._bytes = self._guest_wraps = 0
        self._waiter: asyncio.Future[None] | None = None

    async def take(
        self, event: Event, size: int, rights: ConnectionRights, is_verified: bool
    ) -> None:
        """Raises a refusal. Otherwise the OK follows once the event is on disk."""
        hub = self._hub
        admitted = bool(rights.members) and (
            rights.replicated is None or peer_may_send(event, rights.replicated, hub.core.grants)
        )
        stores = admitted or await self._admit_guest(event, rights)
        rules = write_policy.SYNC_RULES if is_verified else write_policy.SOCKET_RULES
        if refusal := write_policy.first_refusal(rules, event, self.context):
            raise refusal
        hook = hub.hooks.get(event.kind) if stores else hub.guest_hook
        hooked = hook(event) if hook else None
        if hooked is None and not stores:
            raise rights.refusal()
        if hooked is None and rights.replicated is not None:  # A hook charges what it opens.
            least = limits.LEAST_WRAP_BYTES if event.kind in WRAP_KINDS else 0
            hub.charge_peer(min(rights.members), size, least)
        self.unanswered += 1
        self._bytes += size
        if hooked is None:
            hub.accept(event, partial(self._answer, size))
        else:
            hub.background.start(self._after_hook(event, size, hooked, stores=stores))
        while self.unanswered >= limits.UNANSWERED_EVENTS or self._bytes > limits.UNANSWERED_BYTES:
            await self._next_answer()

    async def settle(self) -> None:
        while self.unanswered:
            await self._next_answer()

    async def _admit_guest(self, event: Event, rights: ConnectionRights) -> bool:
        """Whether the event may be stored, or only shown to the guest hook. Raises if neither."""
        hub = self._hub
        if event.kind == kinds.VANISH and await hub.must_honour_vanish(event):
            return True
        if rights.banned:
            raise rights.refusal()
        if hub.settings.write == "anyone":
            return True
        if event.kind in WALLET_KINDS and event.pubkey in hub.settings.wallet_keys:
            return True
        if event.kind == kinds.INBOX_RELAYS:
            for listener in hub.on_guest_inbox_list:
                listener(event)
            if rights.keys:
                raise Forbidden("this list will be used once its key is paired (`agentbox pair`)")
        if not (rights.keys and event.kind == kinds.GIFT_WRAP and hub.guest_hook):
            raise rights.refusal()
        self._guest_wraps += 1
        if self._guest_wraps > limits.GUEST_WRAPS:
            raise RateLimited(f"a guest may send {limits.GUEST_WRAPS} messages on one connection")
        return False

    async def _after_hook(
        self, event: Event, size: int, hooked: Awaitable[object], *, stores: bool
    ) -> None:
        """What the hook refuses is never stored."""
        try:
            await hooked
        except AgentboxError as error:
            self._hub.note_refusal(self.context.authenticated, error, event.kind)
            self._answer(size, event, error)
        except Exception:
            log.exception("the hook for kind %d failed", event.kind)
            self._answer(size, event, AgentboxError("the box failed on this event; see its log"))
        else:
            if stores:
                self._hub.accept(event, partial(self._answer, size), delivered=True)
            else:
                self._answer(size, event, Outcome.STORED)

    def _answer(self, size: int, event: Event, result: Outcome | AgentboxError) -> None:
        self.unanswered -= 1
        self._bytes -= size
        self._output.send("OK", event.id, *answer_for(result))
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def _next_answer(self) -> None:
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter
