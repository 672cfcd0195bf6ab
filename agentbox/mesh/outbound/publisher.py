"""The jobs that put signed events on relays: the box's own, and other people's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from agentbox.config.section import BadSetting, base_url
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Forbidden, Unavailable
from agentbox.identity.rights import Role
from agentbox.jobs import store
from agentbox.jobs.job import Job
from agentbox.mesh.phone.inbox_relays import InboxRelays
from agentbox.nostr.event import Event
from agentbox.nostr.kinds import GIFT_WRAP
from agentbox.nostr.wire import may_pass
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction, Write, together

if TYPE_CHECKING:
    from agentbox.relay.client import RelayClient


class Publish(Job, frozen=True):
    """To the box's own relay."""

    kind = "publish"
    at_once = 100
    event: Event

    @property
    def subject(self) -> str:
        return self.event.id

    @property
    def lane(self) -> str:
        return "publish"


class DeliverWrap(Publish, frozen=True):
    """To the box's own relay, and then to its recipient's inbox relays."""

    kind = "deliver-wrap"
    author: str
    recipient: str
    despite_hold: bool = False

    @property
    def lane(self) -> str:
        return f"{'hold notice' if self.despite_hold else 'wraps'} {self.author} {self.recipient}"

    @property
    def waits_for_resume(self) -> bool:
        return not self.despite_hold


class FindInbox(DeliverWrap, frozen=True):
    """To inbox relays that must be looked up first. Waiting for that holds up no other wrap."""

    kind = "find-inbox"
    at_once = 1

    @property
    def lane(self) -> str:
        return f"find-inbox {self.recipient} {'hold notice' if self.despite_hold else 'wraps'}"


class Forward(Job, frozen=True):
    """To another relay, authenticating as one of the box's keys if it asks."""

    kind = "forward"
    event: Event
    url: str
    as_key: str
    despite_hold: bool = False

    @property
    def subject(self) -> str:
        return f"{self.url} {self.event.id}"

    @property
    def lane(self) -> str:
        return f"{'hold notice' if self.despite_hold else 'forward'} {self.as_key} {self.url}"

    @property
    def waits_for_resume(self) -> bool:
        return not self.despite_hold


@dataclass
class Publisher(Part):
    core: Core
    relay: Relay
    inboxes: InboxRelays

    def on_job_given_up(self, tx: Transaction, job: Job, _: str) -> None:
        """A relay that takes nothing would leave a failure for each message. Keep the latest."""
        if isinstance(job, Forward | FindInbox):
            for row in store.page(tx, only_failed=True, after=0, limit=-1):
                if row.lane == job.lane and row.subject != job.subject:
                    self.core.jobs.drop(tx, row.id)

    @Publish.handler
    async def _publish(self, job: Publish) -> None:
        await self.relay.publish(job.event)

    @DeliverWrap.handler
    async def _deliver(self, job: DeliverWrap) -> Write | None:
        await self.relay.publish(job.event)
        if not self._is_device(job.recipient):
            return None
        if (urls := await self.inboxes.known(job.recipient)) is None:
            lookup = FindInbox(job.event, job.author, job.recipient, job.despite_hold)
            return partial(self.core.jobs.put, job=lookup)
        return self._forward_to(urls, job)

    @FindInbox.handler
    async def _find_inbox(self, job: FindInbox) -> Write | None:
        if not self._is_device(job.recipient):
            return None
        return self._forward_to(await self.inboxes.find(job.recipient), job)

    def _forward_to(self, urls: list[str], job: DeliverWrap) -> Write:
        forwards = [Forward(job.event, url, job.author, job.despite_hold) for url in urls]
        return together(*(partial(self.core.jobs.put, job=forward) for forward in forwards))

    @Forward.handler
    async def _forward(self, job: Forward) -> Write:
        """The jobs that wait behind this one use its connection, until the relay refuses one."""
        from agentbox.relay.client import RelayClient

        jobs = self.core.jobs
        also_done = []
        signers = [self.core.signers.of(job.as_key)]
        async with RelayClient(job.url, signers, private=self._is_named(job.url)) as link:
            await self._offer(link, job.event)
            with suppress(AgentboxError):  # That job meets the failure again, in its own turn.
                for later in jobs.owed(Forward, job.lane):
                    if later != job:
                        await self._offer(link, later.event)
                        also_done.append(partial(jobs.cancel, job=later))
        return together(*also_done)

    async def _offer(self, link: "RelayClient", event: Event) -> None:
        if event.kind == GIFT_WRAP and not self._is_device(event.value("p") or ""):
            return  # The device was unpaired while this waited.
        [(accepted, reason)] = await link.publish([event])
        if not accepted:
            failure = Unavailable if may_pass(reason) else Forbidden
            raise failure(f"{link.url} refused an event: {reason!r:.200}")

    def _is_device(self, key: str) -> bool:
        """Only a paired device can have the box dial the relays of its choice."""
        return self.core.grants.holds(key, Role.DEVICE)

    def _is_named(self, url: str) -> bool:
        settings = self.core.settings
        try:
            return base_url("relay", url) in (*settings.phone.indexers, *settings.federation.relays)
        except BadSetting:
            return False
