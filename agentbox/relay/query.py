"""A filter and a viewer as SQL. No I/O: `reads.py` runs what this builds."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from agentbox.nostr.event import encode
from agentbox.nostr.filter import Filter
from agentbox.relay import terms
from agentbox.relay.access import Audience, Viewer
from agentbox.relay.terms import Terms

# Past this many author and kind pairs, it is cheaper to walk each author's events.
_MOST_PAIRS = 2048
# Up to this many values, probing the index is cheaper than reading an event's own terms.
_MOST_PROBES = 4
_TERMS_OF_ROW = "relay_terms o WHERE o.place = t.place AND o.seq = t.seq"
_HOLDS = f"EXISTS (SELECT 1 FROM {_TERMS_OF_ROW} AND o.term IN (SELECT value FROM json_each(?)))"
_READABLE = (
    f"(t.audience <= ? OR {_HOLDS} OR t.audience = {Audience.PARTIES:d} AND {_HOLDS}) "
    "AND (t.expires_at IS NULL OR t.expires_at > ?)"
)
ID_OF_ROW = "(SELECT id FROM relay_events e WHERE e.seq = t.seq)"


class Condition(NamedTuple):
    """Holds for an event that has any of these terms."""

    terms: list[int]
    covers_kinds: bool
    # Whether one event can hold several of the terms, and so be found more than once.
    repeats: bool = False


class Selection:
    """The FROM and WHERE of a query. Alias `t` has `place`, `seq`, `kind` and `audience`."""

    __slots__ = ("clauses", "params", "repeats", "source")

    def __init__(self, source: str) -> None:
        self.source, self.repeats = source, False
        self.clauses: list[str] = []
        self.params: list[Any] = []

    def where(self, clause: str, *params: Any) -> None:
        self.clauses.append(clause)
        self.params += params

    def where_among(self, clause: str, values: Collection[int]) -> None:
        """The clause has `{}` where the comparison goes."""
        if len(values) == 1:
            self.where(clause.format("= ?"), *values)
        else:
            self.where(clause.format("IN (SELECT value FROM json_each(?))"), as_json(values))

    def select(self, columns: str, tail: str = "") -> str:
        distinct = "DISTINCT " if self.repeats else ""
        clauses = " AND ".join(self.clauses)
        return f"SELECT {distinct}{columns} FROM {self.source} WHERE {clauses} {tail}"


def as_json(values: object) -> str:
    return encode(values).decode()


def conditions(filter: Filter, hashes: Terms) -> list[Condition]:
    """The filter's authors and tags. Any of them can lead a query, and the rest are checked."""
    found = [
        Condition([hashes.tag(letter, value) for value in values], False, len(values) > 1)
        for letter, values in filter.tags.items()
    ]
    if filter.authors is not None:
        authors, kinds = list(map(hashes.author, filter.authors)), filter.kinds
        if kinds is not None and len(authors) * len(kinds) <= max(_MOST_PAIRS, len(authors)):
            found.append(Condition([terms.of_kind(k, a) for a in authors for k in kinds], True))
        else:
            found.append(Condition(authors, False))
    return found


def is_led_by_terms(filter: Filter) -> bool:
    return filter.ids is None and filter.words is None


def by_terms(filter: Filter, leader: Condition | None) -> Selection:
    if leader is None:
        kinds = filter.kinds
        wanted = [terms.EVERY_EVENT] if kinds is None else list(map(terms.of_kind, kinds))
        leader = Condition(wanted, True)
    selection = Selection("relay_terms t")
    selection.repeats = leader.repeats
    selection.where_among("t.term {}", leader.terms)
    if not leader.covers_kinds and filter.kinds is not None:
        selection.where_among("t.kind {}", filter.kinds)
    return selection


def by_rows(filter: Filter) -> Selection:
    """Led by the filter's words or ids, or else a scan in order of arrival."""
    selection = Selection("relay_events t")
    if filter.words is not None:
        selection.source = "relay_search CROSS JOIN relay_events t ON t.seq = relay_search.rowid"
        phrases = " ".join(f'"{word}"' for word in filter.words)
        selection.where("relay_search MATCH ?", phrases or '""')
    if filter.ids is not None and len(filter.ids) == 1:
        (id,) = map(bytes.fromhex, filter.ids)
        selection.where("substr(t.id, 27) = ? AND t.id = ?", id[26:], id)
    elif filter.ids is not None:
        ids = as_json(filter.ids)
        if filter.words is None:
            ends = "SELECT substr(unhex(value), 27) FROM json_each(?)"
            selection.where(f"substr(t.id, 27) IN ({ends})", ids)
        selection.where("t.id IN (SELECT unhex(value) FROM json_each(?))", ids)
    if filter.kinds is not None:
        selection.where_among("t.kind {}", filter.kinds)
    return selection


def within_times(selection: Selection, filter: Filter) -> None:
    if filter.since is not None:
        selection.where("t.place >= ?", terms.first_place(filter.since))
    if filter.until is not None:
        selection.where("t.place <= ?", terms.last_place(filter.until))


def also(selection: Selection, condition: Condition) -> None:
    if len(condition.terms) <= _MOST_PROBES:
        holders = f"{_TERMS_OF_ROW} AND o.term {{}}"
    else:
        holders = "relay_events e, json_each(e.terms) j WHERE e.seq = t.seq AND j.value {}"
    selection.where_among(f"EXISTS (SELECT 1 FROM {holders})", condition.terms)


def readable(selection: Selection, viewer: Viewer, hashes: Terms, now: int) -> None:
    """`Viewer.sees` in SQL, and NIP-40."""
    selection.where(_READABLE, viewer.clearance, *_party_terms(viewer.keys, hashes), now)


@lru_cache(maxsize=256)
def _party_terms(keys: frozenset[str], hashes: Terms) -> tuple[str, str]:
    """As an addressee, and as an author."""
    return as_json([hashes.tag("p", key) for key in keys]), as_json([*map(hashes.author, keys)])
