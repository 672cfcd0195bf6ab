"""Sending mail from the box's keys: numbered to peers, and as plain gift wraps to apps."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentbox.api.mesh import EnvelopeKind
from agentbox.core.core import Core
from agentbox.identity.rights import Role
from agentbox.mesh.outbound.publisher import DeliverWrap
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.phone.chat_log import ChatLog
from agentbox.mesh.protocol import compose, envelope
from agentbox.mesh.protocol.envelope import DEFAULT_TTL_SECONDS
from agentbox.mesh.protocol.message import RECORD, RECORD_MESSAGE, ReplyTo
from agentbox.nostr.event import Event, Rumor, Tags, encode, make_rumor
from agentbox.nostr.kinds import CHAT_MESSAGE
from agentbox.storage.database import Transaction

WRAP_SECONDS = 30 * 86400
"""Relays may drop a wrap after this; the pod has the lasting transcript."""


@dataclass
class Mailer:
    core: Core
    sent: SentMail
    log: ChatLog
    for_apps: list[Callable[[str, str, str], str]] = field(default_factory=list)
    """Each gets the author, recipient and text of a message to an app, and gives what to send."""

    def send(
        self,
        tx: Transaction,
        author: str,
        recipient: str,
        text: str,
        *,
        reply_to: ReplyTo | None = None,
        notice: bool = False,
        tags: Sequence[list[str]] = (),
        attachments: Sequence[dict[str, str]] = (),
        despite_hold: bool = False,
    ) -> None:
        """Send a NIP-17 message from one of the box's keys. A notice wakes no agent."""
        now = int(time.time())
        for change in () if self._is_numbered(recipient, reply_to) else self.for_apps:
            text = change(author, recipient, text)
        for rumor in compose.compose(
            author,
            recipient,
            text,
            now,
            reply_to=reply_to,
            notice=notice,
            tags=tags,
            attachments=attachments,
        ):
            self._post(tx, rumor, recipient, reply_to, despite_hold=despite_hold)

    def send_file(
        self,
        tx: Transaction,
        author: str,
        recipient: str,
        url: str,
        tags: Tags,
        reply_to: ReplyTo | None,
    ) -> None:
        rumor = compose.compose_file(author, recipient, url, tags, reply_to, int(time.time()))
        self._post(tx, rumor, recipient, reply_to)

    def _post(
        self,
        tx: Transaction,
        rumor: Rumor,
        recipient: str,
        reply_to: ReplyTo | None,
        *,
        despite_hold: bool = False,
    ) -> None:
        if self._is_numbered(recipient, reply_to):
            self.sent.put(tx, rumor, recipient, "chat", int(time.time()) + DEFAULT_TTL_SECONDS)
        else:
            self.log.sent(tx, rumor, recipient)
            self._send_to_app(tx, rumor, recipient, despite_hold=despite_hold)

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
        reply_to: ReplyTo | None = None,
    ) -> str:
        """Send to a key of a peer or of this box, or answer any key. Gives the message's id."""
        until = int(time.time()) + seconds
        thread = reply_to.id if reply_to else thread
        content = envelope.make(author, recipient, kind, body, thread=thread, ttl=until).encode()
        rumor = make_rumor(author, CHAT_MESSAGE, content, [["p", recipient]])
        if reply_to and not self._is_numbered(recipient, reply_to):
            return self._send_to_app(tx, rumor, recipient)
        return self.sent.put(tx, rumor, recipient, kind, until)

    def send_record(self, tx: Transaction, author: str, recipient: str, record: Event) -> str:
        """Send a signed event whole to a key of a peer or of this box. Gives the message's id."""
        rumor = make_rumor(author, RECORD_MESSAGE, encode(record).decode(), [["p", recipient]])
        return self.sent.put(tx, rumor, recipient, RECORD, rumor.created_at + WRAP_SECONDS)

    def _is_numbered(self, recipient: str, reply_to: ReplyTo | None) -> bool:
        """An operator's key may also be in an app, so an answer goes the way its question came."""
        holds = self.core.grants.holds
        if reply_to and reply_to.numbered:
            return self.sent.peers.knows(recipient)
        return holds(recipient, Role.PEER) and not holds(recipient, Role.DEVICE)

    def _send_to_app(
        self, tx: Transaction, rumor: Rumor, recipient: str, *, despite_hold: bool = False
    ) -> str:
        """An app sends no receipts, so a relay's OK is the end of it."""
        until = int(time.time()) + WRAP_SECONDS
        gift = compose.wrap(rumor, self.core.signers.of(rumor.pubkey), recipient, until)
        self.core.jobs.put(tx, DeliverWrap(gift, rumor.pubkey, recipient, despite_hold))
        return rumor.id
