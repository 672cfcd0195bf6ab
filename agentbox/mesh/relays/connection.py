"""A standing link to one relay: it redials, collects the box's mail and replicates."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from agentbox.api.mesh import LinkStatus
from agentbox.background import Backoff, first_to_end, wait_for
from agentbox.core.core import Core
from agentbox.core.restore_pause import REASON
from agentbox.errors import AgentboxError, StorageFull, Unavailable
from agentbox.mesh.relays.catch_up import CATCH_UP_SECONDS, Checkpoint, Feed
from agentbox.mesh.relays.replication import Replication
from agentbox.nostr.event import Event
from agentbox.nostr.kinds import GIFT_WRAP
from agentbox.relay.connection.reasons import Answer
from agentbox.relay.server import Relay

if TYPE_CHECKING:
    from agentbox.relay.client import RelayLink

LONGEST_WAIT_SECONDS = 30

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """A link starts over when any of this changes."""

    url: str
    keys: tuple[str, ...]
    kinds: tuple[int, ...]


class Link:
    def __init__(self, core: Core, relay: Relay, plan: Plan, on_up: Callable[[str], None]) -> None:
        self._core, self._relay, self._plan, self._on_up = core, relay, plan, on_up
        self.status = LinkStatus(plan.url, "down", int(time.time()), replicates=list(plan.kinds))
        self._open: RelayLink | None = None
        self._redial = asyncio.Event()

    async def run(self) -> None:
        if self._core.restore_pause:
            self.status.last_error = REASON
            await self._core.restore_pause.released()
        await self._keep_trying(self._serve, self._redial)

    def redial(self) -> None:
        """Cut the wait short, if it is down."""
        if self._open is None:
            self._redial.set()

    async def publish(self, events: Sequence[Event]) -> list[Answer]:
        if self._open is None:
            raise Unavailable(f"The link to {self._plan.url} is down")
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
                log.exception("the link to %s failed", self._plan.url)
                self.status.last_error = "the link failed; the box's log says why"
            if time.monotonic() - started > LONGEST_WAIT_SECONDS:
                backoff.reset()
            await wait_for(now, backoff.next())

    async def _serve(self) -> None:
        from agentbox.relay.client import RelayLink

        core, (url, keys, _) = self._core, self._plan
        async with RelayLink(url, list(map(core.signers.of, keys)), private=True) as link:
            mailbox = Feed(
                *(link, self.status, self._relay.replica, Checkpoint(core.db, url, "mail")),
                filter={"kinds": [GIFT_WRAP], "#p": keys},
                take=self._collect,
                own_keys=keys,
            )
            await mailbox.follow(partial(self._while_up, link, mailbox))

    async def _while_up(self, link: "RelayLink", mailbox: Feed) -> None:
        """A refusal to replicate does not stop the mail."""

        async def catch_up() -> None:
            while True:
                await mailbox.catch_up(mailbox.resumes_at)
                await asyncio.sleep(CATCH_UP_SECONDS)

        def replicate() -> Awaitable[None]:
            return Replication(self._core, self._relay.replica, link, self.status, plan.keys).run()

        plan = self._plan
        replicating = [self._keep_trying(replicate, asyncio.Event())] if plan.kinds else []
        self._become(link)
        try:
            await first_to_end(catch_up(), *replicating)
        finally:
            self._become(None)

    def _become(self, link: "RelayLink | None") -> None:
        self._open, status = link, self.status
        status.state, status.since = "up" if link else "down", int(time.time())
        if link:
            status.last_error = None
            self._on_up(status.url)

    async def _collect(self, gifts: list[Event]) -> None:
        """Anyone can leave a wrap on another relay, so only those that are taken are kept."""

        async def is_taken(gift: Event) -> bool:
            try:
                if taking := self._relay.hooks[GIFT_WRAP](gift):
                    await taking
            except (Unavailable, StorageFull):
                raise
            except AgentboxError as error:
                log.debug("mail from %s was refused: %s", self._plan.url, error)
                return False
            return taking is not None

        taken = await asyncio.gather(*map(is_taken, gifts))
        await self._relay.replica.store(list(compress(gifts, taken)), delivered=True)
