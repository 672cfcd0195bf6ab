"""Mail through the API: sending, awaiting a verdict or a reply, and reading the inbox."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentbox.api import mesh as api
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.mesh.inbound.archive import Archive
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.peers import Peers
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction


@dataclass
class MailOperations(Part):
    core: Core
    peers: Peers
    mailer: Mailer
    sent: SentMail
    archive: Archive
    peer_routes: Routes
    _stopping = False

    async def hang_up(self) -> None:
        self._stopping = True
        self.sent.announce_all()

    @api.Send.handler
    async def _send(self, caller: str, order: api.Send) -> api.Sent:
        core = self.core
        to = self.peers.resolve(order.to)
        self._check(caller, to, order.body)

        def send(tx: Transaction) -> str:
            message_id = self.mailer.send_envelope(
                tx, caller, to, order.kind, order.body, thread=order.thread, seconds=order.seconds
            )
            evidence = [event_iri(message_id)]
            core.activity.record(tx, caller, "send", did(to), evidence=evidence, kind=order.kind)
            return message_id

        return await self._wait(await core.db.write(send), order.wait, for_reply=order.reply)

    def _check(self, caller: str, recipient: str, body: str | dict[str, Any]) -> None:
        peer = self.peers.of(recipient)
        if peer and not (self.peer_routes.connections.is_on or self.peer_routes.open(peer)):
            raise Conflict(
                f"This box is in standalone mode, so it does not dial {peer.alias}. Nothing was "
                "sent. Run `agentbox config set federation.mode client`, and restart the box."
            )
        if isinstance(body, str) and not body.strip():
            raise Invalid("The message is empty. Give some text to send.")
        if caller != self.core.operator:
            text = body if isinstance(body, str) else encode(body).decode()
            self.core.privacy.check(text, "this message")

    @api.GetSent.handler
    async def _get(self, caller: str, asked: api.GetSent) -> api.Sent:
        message = self.sent.find(asked.id.strip().lower())
        if caller not in (message.sender, self.core.operator):
            raise NotFound("You have sent no message with that id.")
        return await self._wait(message.id, asked.wait, for_reply=asked.reply)

    async def _wait(self, message_id: str, seconds: float, *, for_reply: bool) -> api.Sent:
        deadline = time.monotonic() + seconds
        while True:
            news = self.sent.next_news(message_id)
            message = self.sent.find(message_id)
            message.reply = await self.archive.reply(message_id, message.recipient, message.sender)
            failed = message.state in ("refused", "expired")
            done = message.reply if for_reply else message.state == "admitted"
            if failed or done or self._stopping or time.monotonic() >= deadline:
                return message
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await news.wait()

    @api.ListSent.handler
    async def _list_sent(self, caller: str, asked: api.ListSent) -> list[api.Sent]:
        sender = None if caller == self.core.operator else caller
        return self.sent.latest(sender, asked.limit)

    @api.ListInbox.handler
    async def _list_inbox(self, caller: str, asked: api.ListInbox) -> list[api.Received]:
        recipient = None if caller == self.core.operator else caller
        return await self.archive.page(recipient, asked.limit, asked.after)
