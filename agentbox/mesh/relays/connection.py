"""A standing link to one relay: it redials, collects the box's mail and replicates."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

from agentbox.api.mesh import LinkStatus
from agentbox.background import Backoff, first_to_end, wait_for
from agentbox.core.core import Core
from agentbox.core.restore_pause import REASON
from agentbox.errors import AgentboxError, StorageFull, Unavailable
from agentbox.mesh.relays.catch_up import CATCH_UP_SECONDS, Checkpoint, Feed
from agentbox.mesh.relays.replication import Plan, Replication
from agentbox.nostr.event import Event
from agentbox.nostr.kinds import GIFT_WRAP
from agentbox.relay.connection.reasons import Answer
from agentbox.relay.server import Relay

if TYPE_CHECKING:
    from agentbox.relay.client import RelayClient

LONGEST_WAIT_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass
class RelayConnection:
    core: Core
    relay: Relay
    plan: Plan
    status: LinkStatus
    on_up: list[Callable[[str], object]]
    _open: "RelayClient | None" = None
    _redial: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self) -> None:
        if self.core.restore_pause:
            self.status.last_error = REASON
            await self.core.restore_pause.released()
        await self._keep_trying(self._serve, self._redial)

    def redial(self) -> None:
        """Cut the wait short, if it is down."""
        if self._open is None:
            self._redial.set()

    async def publish(self, events: Sequence[Event]) -> list[Answer]:
        if self._open is None:
            raise Unavailable(f"The link to {self.plan.url} is down")
        return await self._open.publish(events)

    async def _keep_trying(self, work: Callable[[], Awaitable[None]], now: asyncio.Event) -> None:
        backoff = Backoff(longest=LONGEST_WAIT_SECONDS, factor=1.5)
        while True:
            started = time.monotonic()
            try:
                await work()
            except AgentboxError as error:
                self.status.last_error = str(error)
            except Exception:
                log.exception("the link to %s failed", self.plan.url)
                self.status.last_error = "the link failed; the box's log says why"
            if time.monotonic() - started > LONGEST_WAIT_SECONDS:
                backoff.reset()
            await wait_for(now, backoff.next())

    async def _serve(self) -> None:
        from agentbox.relay.client import RelayClient

        url, keys, _, _ = self.plan
        checkpoint = Checkpoint(self.core.db, url, "mail")
        wanted = {"kinds": [GIFT_WRAP], "#p": keys}
        async with RelayClient(url, list(map(self.core.signers.of, keys)), private=True) as link:
            replica = self.relay.replica
            mail = Feed(link, self.status, replica, checkpoint, wanted, self._collect, keys)
            await mail.follow(partial(self._while_up, link, mail))

    async def _while_up(self, link: "RelayClient", mail: Feed) -> None:
        async def catch_up() -> None:
            while True:
                await mail.catch_up(mail.resumes_at)
                await asyncio.sleep(CATCH_UP_SECONDS)

        async def replicate() -> None:
            await Replication(self.core, self.relay, link, self.status, self.plan).run()

        self._set_link(link)
        self.status.last_error = None
        try:
            for listener in self.on_up:
                listener(self.plan.url)
            # Replication is retried by itself, so that a refusal of it does not stop the mail.
            others = [self._keep_trying(replicate, asyncio.Event())] if self.plan.kinds else []
            await first_to_end(catch_up(), *others)
        finally:
            self._set_link(None)

    def _set_link(self, link: "RelayClient | None") -> None:
        self._open = link
        self.status.state = "up" if link else "down"
        self.status.since = int(time.time())

    async def _collect(self, gifts: list[Event]) -> None:
        """Anyone can leave a wrap on another relay, so only those that are taken are kept."""

        async def is_taken(gift: Event) -> bool:
            try:
                if taking := self.relay.hooks[GIFT_WRAP](gift):
                    await taking
            except (Unavailable, StorageFull):
                raise
            except AgentboxError as error:
                log.debug("mail from %s was refused: %s", self.plan.url, error)
                return False
            return taking is not None

        taken = await asyncio.gather(*map(is_taken, gifts))
        await self.relay.replica.store(list(compress(gifts, taken)), delivered=True)
