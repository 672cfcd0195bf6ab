"""Outgoing text as NIP-17 messages that every client and relay can carry."""

import secrets
from collections.abc import Iterator, Sequence

from agentbox.mesh.protocol import envelope
from agentbox.mesh.protocol.message import HOPS_TAG, NOTICE_TAG, PART_TAG, ReplyTo
from agentbox.nostr import nip59
from agentbox.nostr.event import Event, Rumor, Tags, encode, make_rumor
from agentbox.nostr.keys import Signer
from agentbox.nostr.kinds import CHAT_MESSAGE, FILE_MESSAGE

# The forum's relay takes a rumor of up to 28,672 bytes; the rest is for the other fields.
PART_BYTES = 26_000
MAX_CLOCK_LEAD_SECONDS = 60


def split(text: str) -> Iterator[str]:
    """Parts that fit even when escaped twice, as an envelope in a rumor is."""
    start = 0
    while start < len(text):
        part = text[start : start + PART_BYTES]
        while (size := len(encode(encode(part).decode()))) > PART_BYTES:
            part = part[: len(part) * PART_BYTES // size]
        yield part
        start += len(part)


def compose(
    author: str,
    recipient: str,
    text: str,
    now: int,
    *,
    reply_to: ReplyTo | None = None,
    notice: bool = False,
    tags: Sequence[list[str]] = (),
    attachments: Sequence[dict[str, str]] = (),
) -> list[Rumor]:
    """An answer takes the form of its question: an envelope for an envelope."""
    common = [["p", recipient], *tags, *([[NOTICE_TAG]] if notice else [])]
    if reply_to:
        common += [["e", reply_to.id], [HOPS_TAG, str(reply_to.hops + 1)]]
        # Apps sort by the second, so an answer is dated after its question, and parts in turn.
        now = max(now, min(reply_to.sent_at + 1, now + MAX_CLOCK_LEAD_SECONDS))
    parts = list(split(text))
    rumors = []
    for index, part in enumerate(parts):
        if reply_to and reply_to.in_envelope:
            with_files = {"text": part, "attachments": list(attachments)}
            body = with_files if attachments and index == 0 else part
            part = envelope.make(author, recipient, "chat", body, thread=reply_to.id).encode()
        position = [[PART_TAG, str(index + 1), str(len(parts))]] if len(parts) > 1 else []
        rumors.append(make_rumor(author, CHAT_MESSAGE, part, common + position, now + index))
    return rumors


def compose_file(
    author: str, recipient: str, url: str, tags: Tags, reply_to: ReplyTo | None, now: int
) -> Rumor:
    """Dated just after the text that it comes with."""
    [text] = compose(author, recipient, url, now, reply_to=reply_to, tags=tags)
    return make_rumor(author, FILE_MESSAGE, url, text.tags, text.created_at + 1)


def wrap(rumor: Rumor, author: Signer, recipient: str, keep_until: int) -> Event:
    # An exact expiry would give away the time that the wrap's date hides.
    until = keep_until + secrets.randbelow(nip59.BACKDATE_SECONDS)
    return nip59.wrap(rumor, author, recipient, [["expiration", str(until)]])
