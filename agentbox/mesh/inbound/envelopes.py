"""What the box does with the envelopes that need no agent: notices, pings and moderation."""

import time
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from agentbox.api import mesh as api
from agentbox.core.core import Part
from agentbox.errors import AgentboxError, Forbidden, Invalid
from agentbox.identity.did import did, parse_key, pubkey_of
from agentbox.identity.rights import Grant, Right, Role
from agentbox.identity.urn import event_iri
from agentbox.mesh.inbound.inbox import MailHandler
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.peers import Peers
from agentbox.mesh.phone.pairing import LATEST_TIME
from agentbox.mesh.protocol.message import Mail
from agentbox.storage.database import Transaction, Write

T = TypeVar("T")


def body_as(mail: Mail, shape: type[T]) -> T:
    assert mail.envelope is not None
    try:
        return msgspec.convert(mail.envelope.body, shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"envelope-malformed: in the body, {error!s:.200}") from None


@dataclass
class EnvelopeHandler(MailHandler):
    """Admits mail and does nothing more, which is all that a `tool_result` needs."""

    peers: Peers
    mailer: Mailer

    def admit(self, mail: Mail) -> None:
        if not self.peers.knows(mail.sender):
            self.core.grants.require(mail.sender, Right.COMMAND)

    def answer(self, tx: Transaction, mail: Mail, kind: api.EnvelopeKind, body: Any) -> None:
        send = self.mailer.send_envelope
        send(tx, mail.recipient, mail.sender, kind, body, reply_to=mail.reply_to)

    def record(self, tx: Transaction, mail: Mail, verb: str, target: str, **details: Any) -> None:
        evidence = [event_iri(mail.id)]
        self.core.activity.record(tx, mail.sender, verb, target, evidence=evidence, **details)


class _Link(Struct):
    subject_urn: Annotated[str, Meta(min_length=1, max_length=1000)]
    claim: Literal["indexed", "linked", "deindexed"]


class KnowledgeLinks(EnvelopeHandler):
    def admit(self, mail: Mail) -> None:
        super().admit(mail)
        body_as(mail, _Link)

    async def handle(self, mail: Mail) -> Write | None:
        link = body_as(mail, _Link)
        return lambda tx: self.record(tx, mail, "link", link.subject_urn, claim=link.claim)


class Pings(EnvelopeHandler):
    """Those that someone sends by hand. A link's own pings never reach the inbox."""

    async def handle(self, mail: Mail) -> Write | None:
        if mail.envelope and mail.envelope.thread:
            return None
        return lambda tx: self.answer(tx, mail, "mesh_ping", {"self_pubkey": did(mail.recipient)})


class _Order(Struct):
    action: Literal["ban", "mute", "warn", "unban", "unmute"]
    target: str
    reason: str | None = None
    expires: Annotated[int, Meta(ge=1, le=LATEST_TIME)] | None = None


class Moderation(EnvelopeHandler, Part):
    def admit(self, mail: Mail) -> None:
        grants = self.core.grants
        may_command = grants.allows(mail.sender, Right.COMMAND)
        if not (may_command or grants.holds(mail.sender, Role.MODERATOR)):
            raise Forbidden(
                "this key may not moderate here; the operator can run `agentbox moderator add`"
            )
        target = pubkey_of(body_as(mail, _Order).target)
        if self.peers.is_own(target) or grants.holds(target, Role.DEVICE):
            raise Forbidden("a box's own keys and devices cannot be moderated")

    async def handle(self, mail: Mail) -> Write | None:
        try:
            self.admit(mail)  # The right may have ended while the message waited.
        except AgentboxError:
            return None
        order = body_as(mail, _Order)
        target = pubkey_of(order.target)
        role = Role.BANNED if order.action.endswith("ban") else Role.MUTED
        sanction = Grant(
            key=target,
            role=role,
            issued_at=int(time.time()),
            expires_at=order.expires,
            note=(order.reason or "")[:1000],
        )

        def apply(tx: Transaction) -> None:
            if order.action in ("unban", "unmute"):
                self.core.grants.revoke(tx, target, role)
            elif order.action != "warn":
                self.core.grants.put(tx, sanction)
            self.record(tx, mail, order.action, order.target, until=order.expires)

        return apply

    @api.AddModerator.handler
    async def _add(self, caller: str, order: api.AddModerator) -> Grant:
        grant = Grant.starting_now(parse_key(order.key), Role.MODERATOR, seconds=order.seconds)
        return await self.core.db.write(lambda tx: self.core.grant(tx, caller, grant))

    @api.RemoveModerator.handler
    async def _remove(self, caller: str, order: api.RemoveModerator) -> Grant:
        key = parse_key(order.key)
        return await self.core.db.write(
            lambda tx: self.core.revoke(tx, caller, key, Role.MODERATOR)
        )
