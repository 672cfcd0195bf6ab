"""What boxes add to NIP-17 so that mail arrives once and in order: numbers, and receipts."""

import re
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from agentbox.errors import Invalid
from agentbox.nostr.event import Rumor, make_rumor

REPORT = 8630
"""The kind of a rumor whose content is a `Report`."""
MAX_REASON_CHARS = 300
_TAG = "seq"
_POSITION = re.compile(r"([0-9a-f]{1,32}) ([1-9][0-9]{0,14})")


class Stream(NamedTuple):
    """All that one key sends to another."""

    sender: str
    recipient: str
    name: str


class Floor(Struct, array_like=True):
    """The sender has given up, or has a receipt for, everything below this number."""

    sender: str
    recipient: str
    stream: Annotated[str, Meta(max_length=32)]
    number: Annotated[int, Meta(ge=1, le=2**53)]


class Report(Struct, omit_defaults=True):
    """From one operator's key to another's. One that is lost is made up for by the next."""

    admitted: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    floors: list[Floor] = field(default_factory=list)
    card: dict[str, Any] | None = None
    held_revision: int = 0
    """The revision of the recipient's card that the sender holds, if it has ignored another."""


def numbered(rumor: Rumor, stream: str, number: int) -> Rumor:
    tags = [*rumor.tags, [_TAG, stream, str(number)]]
    return make_rumor(rumor.pubkey, rumor.kind, rumor.content, tags, rumor.created_at)


def position_of(rumor: Rumor, recipient: str) -> tuple[Stream, int] | None:
    for tag in rumor.tags:
        if tag[:1] == [_TAG] and (found := _POSITION.fullmatch(" ".join(tag[1:]))):
            return Stream(rumor.pubkey, recipient, found[1]), int(found[2])
    return None


def read_report(rumor: Rumor) -> Report:
    try:
        return msgspec.json.decode(rumor.content, type=Report)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the report is malformed: {error!s:.200}") from None
