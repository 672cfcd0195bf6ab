"""NIP-01 filters: reading one from JSON, and matching an event against it."""

from collections.abc import Mapping
from string import ascii_letters
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentbox.errors import Invalid
from agentbox.nostr.event import Event, Kind
from agentbox.nostr.nip50 import content_words, query_words

INDEXED_TAGS = frozenset(ascii_letters)

_Hex = Annotated[str, Meta(min_length=64, max_length=64)]
_FIELDS: dict[str, Any] = {
    "ids": frozenset[_Hex],
    "authors": frozenset[_Hex],
    "kinds": frozenset[Kind],
    "since": int,
    "until": int,
    "limit": Annotated[int, Meta(ge=0)],
    "search": str,
    **{f"#{name}": frozenset[str] for name in INDEXED_TAGS},
    "#e": frozenset[_Hex],
    "#p": frozenset[_Hex],
}
_HEX_FIELDS = frozenset({"ids", "authors", "#e", "#p"})
_DECODERS = {name: msgspec.json.Decoder(shape | None).decode for name, shape in _FIELDS.items()}
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Filter(Struct, frozen=True, gc=False):
    """`None` sets no condition, while an empty set matches nothing."""

    ids: frozenset[str] | None = None
    authors: frozenset[str] | None = None
    kinds: frozenset[int] | None = None
    tags: Mapping[str, frozenset[str]] = {}
    since: int | None = None
    until: int | None = None
    limit: int | None = None
    words: frozenset[str] | None = None

    def matches(self, event: Event) -> bool:
        if (
            (self.kinds is not None and event.kind not in self.kinds)
            or (self.authors is not None and event.pubkey not in self.authors)
            or (self.ids is not None and event.id not in self.ids)
            or (self.since is not None and event.created_at < self.since)
            or (self.until is not None and event.created_at > self.until)
        ):
            return False
        for name, wanted in self.tags.items():
            if wanted.isdisjoint(event.values(name)):
                return False
        if self.words is None:
            return True
        return bool(self.words) and self.words.issubset(content_words(event))


def decode_filter(text: bytes | str | msgspec.Raw) -> Filter:
    """Refuses a condition that it does not know, since skipping one would widen the answer."""
    try:
        fields = _decode_object(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f'a filter is a JSON object such as {{"kinds":[1]}}: {error}') from None
    known: dict[str, Any] = {}
    tags = {}
    for name, raw in fields.items():
        if (value := _decode_field(name, raw)) is None:
            continue
        if name[0] == "#":
            tags[name[1]] = value
        elif name != "search":
            known[name] = value
        elif value.strip():
            known["words"] = query_words(value)
    return Filter(tags=tags, **known)


def _decode_field(name: str, raw: msgspec.Raw) -> Any:
    if name not in _DECODERS:
        raise Invalid(
            f"a filter has no field {name!r:.40}; use ids, authors, kinds, since, until, limit, "
            "search, or # and one letter"
        )
    try:
        value = _DECODERS[name](raw)
        if value and name in _HEX_FIELDS and bytes.fromhex(text := "".join(value)).hex() != text:
            raise ValueError("not lowercase hex")
    except (ValueError, RecursionError) as error:
        wanted = "a list of 64-digit lowercase hex values" if name in _HEX_FIELDS else "valid"
        raise Invalid(f"the filter's {name} is not {wanted}: {error}") from None
    return value
