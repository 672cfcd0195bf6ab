"""Mail through the API: sending, awaiting a verdict or a reply, and reading the inbox."""

import asyncio
from dataclasses import dataclass
from typing import Any

from agentbox.api import mesh as api
from agentbox.background import wait_for
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.mesh.inbound.archive import Filing
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.peers import Peers
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction


@dataclass
class Messaging(Part):
    core: Core
    peers: Peers
    mailer: Mailer
    sent: SentMail
    filing: Filing
    ways: Routes
    _stopping = False

    def __post_init__(self) -> None:
        self.filing.on_reply = lambda thread: self.sent.announce([thread])

    async def hang_up(self) -> None:
        self._stopping = True
        self.sent.announce()

    @api.Send.handler
    async def _send(self, caller: str, order: api.Send) -> api.Sent:
        def send(tx: Transaction) -> str:
            message_id = self.mailer.send_envelope(
                tx, caller, to, order.kind, order.body, thread=order.thread, seconds=order.seconds
            )
            evidence = [event_iri(message_id)]
            core.activity.record(tx, caller, "send", did(to), evidence=evidence, kind=order.kind)
            return message_id

        core, to = self.core, self.peers.resolve(order.to)
        self._check(caller, to, order.body)
        return await self._awaited(await core.db.write(send), order.wait, reply=order.reply)

    def _check(self, caller: str, recipient: str, body: str | dict[str, Any]) -> None:
        peer = self.peers.of(recipient)
        if peer and not (self.ways.links.is_on or self.ways.open(peer)):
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
        return await self._awaited(message.id, asked.wait, reply=asked.reply)

    async def _awaited(self, message_id: str, seconds: float, *, reply: bool) -> api.Sent:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        with self.sent.watching(message_id) as news:
            while True:
                message = self.sent.find(message_id)
                message.reply = await self.filing.reply(
                    message_id, message.recipient, message.sender
                )
                failed = message.state in ("refused", "expired")
                done = message.reply if reply else message.state == "admitted"
                if failed or done or self._stopping or clock() >= deadline:
                    return message
                await wait_for(news, deadline - clock())

    @api.ListSent.handler
    async def _list_sent(self, caller: str, asked: api.ListSent) -> list[api.Sent]:
        return self.sent.latest(self._only(caller), asked.limit)

    @api.ListInbox.handler
    async def _list_inbox(self, caller: str, asked: api.ListInbox) -> list[api.Received]:
        return await self.filing.page(self._only(caller), asked.limit, asked.after)

    def _only(self, caller: str) -> str | None:
        return None if caller == self.core.operator else caller
