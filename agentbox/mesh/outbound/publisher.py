"""The jobs that put signed events on relays: the box's own, and other people's."""

from dataclasses import dataclass

from agentbox.config.section import BadSetting, base_url
from agentbox.core.core import Core, Part
from agentbox.errors import Forbidden, Unavailable
from agentbox.identity.rights import Role
from agentbox.jobs.job import Job
from agentbox.nostr.event import Event
from agentbox.nostr.kinds import INBOX_RELAYS
from agentbox.nostr.wire import may_pass
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction, Write

MAX_INBOX_RELAYS = 5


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


class DeliverWrap(Job, frozen=True):
    """To the box's own relay, and then to its recipient's inbox relays."""

    kind = "deliver-wrap"
    at_once = 100
    event: Event
    author: str
    recipient: str
    despite_hold: bool = False

    @property
    def subject(self) -> str:
        return self.event.id

    @property
    def lane(self) -> str:
        return f"{'hold notice' if self.despite_hold else 'wraps'} {self.author} {self.recipient}"

    @property
    def waits_for_resume(self) -> bool:
        return not self.despite_hold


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

    @Publish.handler
    async def _publish(self, job: Publish) -> None:
        await self.relay.publish(job.event)

    @DeliverWrap.handler
    async def _deliver(self, job: DeliverWrap) -> Write:
        await self.relay.publish(job.event)
        elsewhere = await self._inbox_relays(job.recipient)

        def forward(tx: Transaction) -> None:
            for url in elsewhere:
                self.core.jobs.put(tx, Forward(job.event, url, job.author, job.despite_hold))

        return forward

    @Forward.handler
    async def _forward(self, job: Forward) -> None:
        from agentbox.relay.client import RelayLink

        signers = [self.core.signers.of(job.as_key)]
        async with RelayLink(job.url, signers, private=self._is_named(job.url)) as link:
            [(accepted, reason)] = await link.publish([job.event])
        if not accepted:
            failure = Unavailable if may_pass(reason) else Forbidden
            raise failure(f"{job.url} refused an event: {reason!r:.200}")

    async def _inbox_relays(self, key: str) -> list[str]:
        """Only a paired device can have the box dial the relays of its choice."""
        if not self.core.grants.holds(key, Role.DEVICE):
            return []
        lists = await self.relay.query({"kinds": [INBOX_RELAYS], "authors": [key]})
        urls = dict.fromkeys(url.strip() for event in lists for url in event.values("relay"))
        relays = [url for url in urls if url.lower().startswith(("ws://", "wss://"))]
        return [url for url in relays if not self.core.addresses.is_relay(url)][:MAX_INBOX_RELAYS]

    def _is_named(self, url: str) -> bool:
        settings = self.core.settings
        try:
            return base_url("relay", url) in (*settings.phone.indexers, *settings.federation.relays)
        except BadSetting:
            return False
