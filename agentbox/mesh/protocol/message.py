"""A message to one of the box's own keys, checked and ready to be handled."""

from functools import partial

import msgspec
from msgspec import Struct

from agentbox.api.files import PendingFile
from agentbox.errors import Invalid
from agentbox.identity import did
from agentbox.identity.rights import Terms
from agentbox.mesh.protocol import attachments
from agentbox.mesh.protocol import envelope as envelopes
from agentbox.mesh.protocol.envelope import DEFAULT_TTL_SECONDS, Envelope
from agentbox.nostr.event import Event, Rumor, decode, verify
from agentbox.nostr.kinds import CHAT_MESSAGE, DELETION, FILE_MESSAGE, REACTION
from agentbox.nostr.nip26 import Delegation

RECORD_MESSAGE = 8631
"""The kind of a rumor whose content is a signed event. It makes mail of the kind `RECORD`."""
RECORD, REACTED, DELETED = "record", "reaction", "deletion"
HOPS_TAG, NOTICE_TAG, PART_TAG, PROGRESS_TAG = "hops", "notice", "part", "progress"


class ReplyTo(Struct, frozen=True, omit_defaults=True):
    """What an answer needs to know of the mail that it answers."""

    id: str
    sent_at: int
    hops: int = 0
    in_envelope: bool = False
    numbered: bool = False


class Mail(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: str = "chat"
    """Chooses the handler: the kind of an envelope, or one that a part of the box gives itself."""
    recipient: str
    sender: str
    """The key that sealed it, whose grants decide."""
    sent_at: int
    """By the sender's own clock, or choice."""
    arrived_at: int
    text: str
    files: tuple[PendingFile, ...] = ()
    about: tuple[str, ...] = ()
    """The ids of the message that it replies or reacts to, or of those that it deletes."""
    envelope: Envelope | None = None
    record: Event | None = None
    """The nested event, verified. Its signer need not be the sender."""
    hops: int = 0
    """How many times agents have answered one another to get here."""
    notice: bool = False
    """An acknowledgement or an error, which nobody should answer."""
    numbered: bool = False
    """It came in order from a peer or from this box, and so does its answer."""
    sources: Terms = ()
    """The grants under which it was accepted. What it starts ends with any of them."""

    @property
    def reply_to(self) -> ReplyTo:
        return ReplyTo(self.id, self.sent_at, self.hops, self.envelope is not None, self.numbered)


def read(rumor: Rumor, recipient: str, now: int) -> tuple[Mail, Delegation | None]:
    """The mail in an unwrapped rumor, and the delegation that it presents, which holds now."""
    arrived = partial(
        Mail,
        id=rumor.id,
        recipient=recipient,
        sender=rumor.pubkey,
        sent_at=rumor.created_at,
        arrived_at=now,
    )
    if rumor.kind == RECORD_MESSAGE:
        record = decode(rumor.content)
        verify(record)
        return arrived(kind=RECORD, text="", record=record), None
    if rumor.kind == DELETION:
        return arrived(kind=DELETED, text="", about=tuple(rumor.values("e"))), None
    if rumor.kind == REACTION:
        return arrived(kind=REACTED, text=rumor.content, about=_parent(rumor)), None
    if rumor.kind not in (CHAT_MESSAGE, FILE_MESSAGE):
        raise Invalid(f"agents read kinds 14, 15, 7 and 5, and this is kind {rumor.kind}")
    envelope = envelopes.parse(rumor.content)
    delegation = _delegation(rumor, envelope, now)
    if envelope:
        author = delegation.delegator if delegation and envelope.delegation else rumor.pubkey
        _check_envelope(envelope, author, recipient, rumor.created_at, now)
    hops = rumor.value(HOPS_TAG) or ""
    if envelope:
        text, files = envelope.text, attachments.of_envelope(envelope.body)
    else:
        text, files = attachments.of_message(rumor)
    mail = arrived(
        kind=envelope.kind if envelope else "chat",
        text=text,
        files=files,
        about=_parent(rumor),
        envelope=envelope,
        hops=int(hops[:6]) if hops.isdecimal() else 0,
        notice=any(tag[:1] == [NOTICE_TAG] for tag in rumor.tags),
    )
    return mail, delegation


def _parent(rumor: Rumor) -> tuple[str, ...]:
    """The `e` tag that is marked as the reply, or else the last (NIP-10, NIP-25)."""
    marked = [tag[1] for tag in rumor.tags if tag[:1] == ["e"] and tag[3:4] == ["reply"]]
    return tuple(id[:64] for id in (marked or rumor.values("e"))[-1:])


def _check_envelope(envelope: Envelope, author: str, recipient: str, sent: int, now: int) -> None:
    if envelope.to != did.did(recipient):
        raise Invalid("envelope-malformed: `to` is not the key that the wrap is for")
    if envelope.sender != did.did(author):
        raise Invalid("envelope-malformed: `from` is neither the sealing key nor its delegator")
    if envelope.to in envelope.via or len(set(envelope.via)) < len(envelope.via):
        raise Invalid("envelope-malformed: `via` shows that it has gone round in a loop")
    if (sent + DEFAULT_TTL_SECONDS if envelope.ttl is None else envelope.ttl) < now:
        raise Invalid("the envelope's ttl has passed")


def _delegation(rumor: Rumor, envelope: Envelope | None, now: int) -> Delegation | None:
    try:
        found = (envelope and envelope.delegation) or Delegation.from_tags(rumor.tags)
        if found is None:
            return None
        found = msgspec.structs.replace(found, delegator=found.delegator.removeprefix(did.PREFIX))
        conditions = found.verify(rumor.pubkey)
        # The sender chooses `created_at`, so the box's own clock must agree.
        for at in (now, rumor.created_at):
            conditions.check(rumor.kind, at)
    except Invalid as error:
        raise Invalid(f"delegation-invalid: {error}") from None
    return found
