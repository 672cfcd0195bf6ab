"""NIP-01 events."""

import time
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agentbox.errors import Invalid
from agentbox.nostr.keys import Signer, verify_signature

Kind = Annotated[int, Meta(ge=0, le=65535)]
Timestamp = Annotated[int, Meta(ge=0, le=2**53)]
Tags = list[list[str]]


class Rumor(Struct, frozen=True, kw_only=True, gc=False):
    """An event without a signature. Its `id` is only a claim, and may be absent: use `digest`."""

    id: str = ""
    pubkey: str
    created_at: Timestamp
    kind: Kind
    tags: Tags
    content: str

    def digest(self) -> bytes:
        fields = (0, self.pubkey, self.created_at, self.kind, self.tags, self.content)
        return sha256(encode(fields)).digest()

    def values(self, name: str) -> list[str]:
        """The first value of each tag with this name."""
        return [tag[1] for tag in self.tags if len(tag) > 1 and tag[0] == name]

    def value(self, name: str) -> str | None:
        return next(iter(self.values(name)), None)


class Event(Rumor, frozen=True, kw_only=True, gc=False):
    id: str
    sig: str


encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def decode(text: bytes | str | msgspec.Raw) -> Event:
    try:
        return _decode(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"not a Nostr event: {error}") from None


def make_rumor(
    pubkey: str,
    kind: int,
    content: str = "",
    tags: Iterable[list[str]] = (),
    created_at: int | None = None,
) -> Rumor:
    at = int(time.time()) if created_at is None else created_at
    draft = Rumor(pubkey=pubkey, created_at=at, kind=kind, tags=list(tags), content=content)
    return msgspec.structs.replace(draft, id=draft.digest().hex())


def sign(
    key: Signer,
    kind: int,
    content: str = "",
    tags: Iterable[list[str]] = (),
    created_at: int | None = None,
) -> Event:
    rumor = make_rumor(key.pubkey, kind, content, tags, created_at)
    return Event(**msgspec.structs.asdict(rumor), sig=key.sign(bytes.fromhex(rumor.id)))


def after(events: Iterable[Event]) -> int:
    """Now, or as much later as it takes for a new event to replace these."""
    return max([int(time.time()), *(event.created_at + 1 for event in events)])


def verify(event: Event) -> None:
    """Raise `Invalid` unless the id and the signature both hold."""
    digest = event.digest()
    if digest.hex() != event.id:
        raise Invalid("the event's id is not the hash of its fields")
    if not verify_signature(digest, event.pubkey, event.sig):
        raise Invalid("the event's signature does not verify")
