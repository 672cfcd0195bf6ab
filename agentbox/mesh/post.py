"""Sending: signed events and wrapped messages, through the outbox to the relays that need them."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

from agentbox.api.mesh import EnvelopeKind
from agentbox.config.section import BadSetting, base_url
from agentbox.errors import Forbidden, Unavailable
from agentbox.identity.rights import Role
from agentbox.mesh import envelope, letters
from agentbox.mesh.envelope import DEFAULT_TTL_SECONDS
from agentbox.mesh.mail import RECORD, RECORD_MESSAGE, Mail
from agentbox.mesh.outbox import Outbox
from agentbox.mesh.sent import SentMail
from agentbox.nostr.event import Event, Rumor, decode, encode, make_rumor
from agentbox.nostr.kinds import CHAT_MESSAGE, INBOX_RELAYS
from agentbox.nostr.wire import may_pass
from agentbox.relay.server import Relay
from agentbox.runtime.core import Core
from agentbox.storage.database import Transaction

MAX_INBOX_RELAYS = 5
WRAP_SECONDS = 30 * 86400
"""Relays may drop a wrap after this; the pod has the lasting transcript."""
GIVE_UP_SECONDS = 7 * 86400

log = logging.getLogger(__name__)


class Post:
    def __init__(self, core: Core, relay: Relay, outbox: Outbox, sent: SentMail) -> None:
        self._core, self._relay, self._outbox, self._sent = core, relay, outbox, sent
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
        now = int(time.time())
        for rumor in letters.compose(
            author, recipient, text, now, answering=answering, notice=notice, tags=tags
        ):
            if self._is_numbered(recipient, answering):
                self._sent.put(tx, rumor, recipient, "chat", now + DEFAULT_TTL_SECONDS)
            else:
                self._send_once(tx, rumor, recipient)

    def send_envelope(
        self,
        tx: Transaction,
        author: str,
        recipient: str,
        kind: EnvelopeKind,
        body: str | dict[str, Any],
        *,
        thread: str | None = None,
        seconds: int = DEFAULT_TTL_SECONDS,
        answering: Mail | None = None,
    ) -> str:
        """Send to a key of a peer or of this box, or answer any key. Gives the message's id."""
        until, thread = int(time.time()) + seconds, answering.id if answering else thread
        content = envelope.make(author, recipient, kind, body, thread=thread, ttl=until).encode()
        rumor = make_rumor(author, CHAT_MESSAGE, content, [["p", recipient]])
        if answering and not self._is_numbered(recipient, answering):
            return self._send_once(tx, rumor, recipient)
        return self._sent.put(tx, rumor, recipient, kind, until)

    def send_record(self, tx: Transaction, author: str, recipient: str, record: Event) -> str:
        """Send a signed event whole to a key of a peer or of this box. Gives the message's id."""
        rumor = make_rumor(author, RECORD_MESSAGE, encode(record).decode(), [["p", recipient]])
        return self._sent.put(tx, rumor, recipient, RECORD, rumor.created_at + WRAP_SECONDS)

    def tell_devices(self, tx: Transaction, author: str, text: str) -> None:
        for device in self._core.grants.active(Role.DEVICE):
            self.send(tx, author, device.key, text, notice=True)

    def _is_numbered(self, recipient: str, answering: Mail | None) -> bool:
        """An operator's key may also be in an app, so an answer goes the way its question came."""
        holds = self._core.grants.holds
        if answering and answering.numbered:
            return self._sent.reaches(recipient)
        return holds(recipient, Role.PEER) and not holds(recipient, Role.DEVICE)

    def _send_once(self, tx: Transaction, rumor: Rumor, recipient: str) -> str:
        """An app sends no receipts, so a relay's OK is the end of it."""
        until = int(time.time()) + WRAP_SECONDS
        gift = letters.wrap(rumor, self._core.keys.signer(rumor.pubkey), recipient, until)
        self._outbox.put(tx, "mail", f"{rumor.pubkey} {recipient}", rumor.id, encode(gift), until)
        return rumor.id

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

    def _is_named(self, url: str) -> bool:
        settings = self._core.settings
        try:
            return base_url("relay", url) in (*settings.phone.indexers, *settings.federation.relays)
        except BadSetting:
            return False

    async def _to_other_relay(self, destination: str, payloads: list[bytes]) -> None:
        from agentbox.relay.link import RelayLink

        as_key, url = destination.split(maxsplit=1)
        keys = [self._core.keys.signer(as_key)]
        try:
            async with RelayLink(url, keys, private=self._is_named(url)) as link:
                verdicts = await link.publish([decode(payload) for payload in payloads])
        except Forbidden as refusal:
            log.warning("a relay in a device's inbox list gets no mail: %s", refusal)
            return
        for reason in {reason for accepted, reason in verdicts if not accepted}:
            if may_pass(reason):
                raise Unavailable(f"{url} says {reason!r:.200}")
            log.warning("%s refused an event for good: %.200r", url, reason)
