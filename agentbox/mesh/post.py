"""Sending: signed events and wrapped messages, through the outbox to the relays that need them."""

import asyncio
import logging
import secrets
import time
from collections.abc import Sequence

from agentbox.errors import Unavailable
from agentbox.identity.rights import Role
from agentbox.mesh import letters
from agentbox.mesh.mail import Mail
from agentbox.mesh.outbox import Outbox
from agentbox.nostr import nip59
from agentbox.nostr.event import Event, decode, encode
from agentbox.relay.server import Relay
from agentbox.runtime.core import Core
from agentbox.storage.database import Transaction

INBOX_RELAYS = 10050
MAX_INBOX_RELAYS = 5
WRAP_SECONDS = 30 * 86400
"""Relays may drop a wrap after this; the pod has the lasting transcript."""
GIVE_UP_SECONDS = 7 * 86400
_PASSING_REFUSALS = ("rate-limited:", "error:")

log = logging.getLogger(__name__)


class Post:
    def __init__(self, core: Core, relay: Relay, outbox: Outbox) -> None:
        self._core, self._relay, self._outbox = core, relay, outbox
        outbox.couriers["relay"] = self._to_own_relay
        outbox.couriers["mail"] = self._to_recipient
        outbox.couriers["link"] = self._to_other_relay

    def publish(self, tx: Transaction, event: Event) -> None:
        """Put an event on the box's own relay."""
        self._outbox.put(tx, "relay", "", event.id, encode(event))

    def forward(self, tx: Transaction, event: Event, url: str, as_key: str) -> None:
        """Put an event on another relay, authenticating as one of the box's keys if asked."""
        until = int(time.time()) + GIVE_UP_SECONDS
        self._outbox.put(tx, "link", f"{as_key} {url}", event.id, encode(event), until)

    def send(
        self,
        tx: Transaction,
        author: str,
        recipient: str,
        text: str,
        *,
        answering: Mail | None = None,
        notice: bool = False,
        tags: Sequence[list[str]] = (),
    ) -> None:
        """Send a NIP-17 message from one of the box's keys. A notice wakes no agent."""
        key, now = self._core.keys.signer(author), int(time.time())
        for rumor in letters.compose(
            author, recipient, text, now, answering=answering, notice=notice, tags=tags
        ):
            # An exact expiry would give away the time that the wrap's date hides.
            until = now + WRAP_SECONDS + secrets.randbelow(nip59.BACKDATE_SECONDS)
            gift = nip59.wrap(rumor, key, recipient, [["expiration", str(until)]])
            self._outbox.put(tx, "mail", f"{author} {recipient}", rumor.id, encode(gift), until)

    def tell_devices(self, tx: Transaction, author: str, text: str) -> None:
        for device in self._core.grants.active(Role.DEVICE):
            self.send(tx, author, device.key, text, notice=True)

    async def _to_own_relay(self, _: str, payloads: list[bytes]) -> None:
        await asyncio.gather(*(self._relay.publish(decode(payload)) for payload in payloads))

    async def _to_recipient(self, destination: str, payloads: list[bytes]) -> None:
        def pass_on(tx: Transaction) -> None:
            for url in elsewhere:
                for payload in payloads:
                    self.forward(tx, decode(payload), url, author)

        author, recipient = destination.split()
        await self._to_own_relay("", payloads)
        if elsewhere := await self._inbox_relays(recipient):
            await self._core.db.write(pass_on)

    async def _inbox_relays(self, key: str) -> list[str]:
        """Only a paired device can have the box dial the relays of its choice."""
        if not self._core.grants.holds(key, Role.DEVICE):
            return []
        lists = await self._relay.query({"kinds": [INBOX_RELAYS], "authors": [key]})
        urls = dict.fromkeys(url.strip() for event in lists for url in event.values("relay"))
        relays = [url for url in urls if url.lower().startswith(("ws://", "wss://"))]
        return [url for url in relays if not self._core.addresses.is_relay(url)][:MAX_INBOX_RELAYS]

    async def _to_other_relay(self, destination: str, payloads: list[bytes]) -> None:
        from agentbox.relay.link import RelayLink

        as_key, url = destination.split(maxsplit=1)
        async with RelayLink(url, [self._core.keys.signer(as_key)], private=True) as link:
            verdicts = await link.publish([decode(payload) for payload in payloads])
        for reason in {reason for accepted, reason in verdicts if not accepted}:
            if reason.startswith(_PASSING_REFUSALS):
                raise Unavailable(f"{url} says {reason!r:.200}")
            log.warning("%s refused an event for good: %.200r", url, reason)
