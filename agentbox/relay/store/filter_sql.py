"""A filter and a viewer as SQL. No I/O: `queries.py` runs what this builds."""

import time
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from agentbox.nostr.event import encode
from agentbox.nostr.filter import Filter
from agentbox.relay.read_policy import Audience, Viewer
from agentbox.relay.store import index_terms
from agentbox.relay.store.index_terms import Terms

# Past this many author and kind pairs, it is cheaper to walk each author's events.
_MOST_PAIRS = 2048
# Up to this many values, probing the index is cheaper than reading an event's own terms.
_FEW = 4
# Tags that point at one event, and so are seldom shared by many.
_REFERENCES = frozenset("eEqaA")
_AUTHORS, _KINDS = "authors", "kinds"

_LISTED = "IN (SELECT value FROM json_each(?))"
_COMPARISONS = {1: "= ?"} | {n: f"IN ({','.join('?' * n)})" for n in range(2, _FEW + 1)}
_PROBE = "EXISTS (SELECT 1 FROM relay_terms o WHERE (o.place, o.seq) = (t.place, t.seq) AND o.term"
_SCAN = "EXISTS (SELECT 1 FROM relay_events e, json_each(e.terms) j WHERE e.seq = t.seq AND j.value"
# `Viewer.sees` in SQL, and NIP-40.
_READABLE = (
    f"(t.audience <= ? OR {_PROBE} {_LISTED}) "
    f"OR t.audience = {Audience.PARTIES:d} AND t.author {_LISTED}) "
    "AND (t.expires_at IS NULL OR t.expires_at > ?)"
)
ID_OF_ROW = "(SELECT id FROM relay_events e WHERE e.seq = t.seq)"


class IndexPath(Struct, gc=False):
    """A way to walk the index: every event that matches the filter has one of these terms."""

    terms: list[int]
    covers: tuple[str, ...]
    """The conditions that then need no check: a tag's letter, authors or kinds."""


class Selection:
    """The FROM and WHERE of a query. Alias `t` has the columns of relay_terms, but for `term`."""

    __slots__ = ("clauses", "distinct", "params", "source")

    def __init__(self, source: str) -> None:
        self.source = source
        self.distinct = ""
        self.clauses: list[str] = []
        self.params: list[Any] = []

    def where(self, clause: str, *params: Any) -> None:
        self.clauses.append(clause)
        self.params += params

    def where_among(self, subject: str, values: Collection[int], end: str = "") -> None:
        comparison = _COMPARISONS.get(len(values))
        self.clauses.append(f"{subject} {comparison or _LISTED}{end}")
        self.params += values if comparison else [as_json(values)]

    def select(self, columns: str, tail: str = "") -> str:
        clauses = " AND ".join(self.clauses)
        return f"SELECT {self.distinct} {columns} FROM {self.source} WHERE {clauses} {tail}"


def as_json(values: object) -> str:
    return encode(values).decode()


def index_paths(filter: Filter, hashes: Terms) -> list[IndexPath]:
    """The likeliest to be narrow comes first. None are needed with ids or words."""
    if filter.ids is not None or filter.words is not None:
        return []
    found = _tag_paths(filter, hashes)
    kinds = filter.kinds
    if filter.authors is not None:
        authors = list(map(hashes.author, filter.authors))
        if kinds is not None and len(authors) * len(kinds) <= max(_MOST_PAIRS, len(authors)):
            pairs = index_terms.of_pairs(authors, kinds)
            found.append(IndexPath(pairs, (_AUTHORS, _KINDS)))
        else:
            found.append(IndexPath(authors, (_AUTHORS,)))
    elif kinds is not None:
        found.append(IndexPath(index_terms.of_pairs([index_terms.EVERY_EVENT], kinds), (_KINDS,)))
    return found or [IndexPath([index_terms.EVERY_EVENT], ())]


def _tag_paths(filter: Filter, hashes: Terms) -> list[IndexPath]:
    found: list[IndexPath] = []
    for letter, values in filter.tags.items():
        path = IndexPath([hashes.tag(letter, value) for value in values], (letter,))
        found.insert(0 if letter in _REFERENCES else len(found), path)
    return found


def select(filter: Filter, viewer: Viewer, hashes: Terms, paths: Sequence[IndexPath]) -> Selection:
    """Follows the first path; without one, the filter's words or ids, or the order of arrival."""
    covered = paths[0].covers if paths else ()
    selection = _by_terms(paths[0], filter) if paths else _by_rows(filter)
    if filter.since is not None:
        selection.where("t.place >= ?", index_terms.first_sort_key(filter.since))
    if filter.until is not None:
        selection.where("t.place <= ?", index_terms.last_sort_key(filter.until))
    if filter.kinds is not None and _KINDS not in covered:
        selection.where_among("t.kind", filter.kinds)
    if filter.authors is not None and _AUTHORS not in covered:
        selection.where_among("t.author", list(map(hashes.author, filter.authors)))
    for path in paths[1:] if paths else _tag_paths(filter, hashes):
        if path.covers[0] in filter.tags:
            wanted = path.terms
            selection.where_among(_PROBE if len(wanted) <= _FEW else _SCAN, wanted, ")")
    parties = _party_terms(viewer.keys, hashes)
    selection.where(_READABLE, viewer.clearance, *parties, int(time.time()))
    return selection


def _by_terms(path: IndexPath, filter: Filter) -> Selection:
    selection = Selection("relay_terms t")
    selection.where_among("t.term", path.terms)
    if len(path.terms) > 1 and path.covers[0] in filter.tags:  # An event can hold several.
        selection.distinct = "DISTINCT"
    return selection


def _by_rows(filter: Filter) -> Selection:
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
    return selection


@lru_cache(maxsize=256)
def _party_terms(keys: frozenset[str], hashes: Terms) -> tuple[str, str]:
    """As an addressee, and as an author."""
    return as_json([hashes.tag("p", key) for key in keys]), as_json([*map(hashes.author, keys)])
