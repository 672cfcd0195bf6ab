"""Keyword search whose cost stops growing with the number of entries.

FTS5's own bm25() visits every entry that holds any word of the query, and "the" is in most. Here
FTS5 finds a bounded shortlist, and only that is scored.
"""

import heapq
import math
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import apsw
import msgspec

ID_BITS = 36
MAX_QUERY_STEMS = 200
MAX_USED_STEMS = 16
POSTINGS = 1000
"""How many of the newest entries are read for each word."""
SHORTLIST = 100
WHOLE_SHORTLIST = 300
"""Scoring this many holders of rare words costs less than choosing among them."""
LEADING, TOGETHER = 6, 4
"""How many of the rarest terms pick candidates, and how many are asked for at once."""
K1, B = 1.2, 0.75
MEANING_SHARE = 0.7
"""The embedding model's share of a score, where there is one."""

Scores = dict[int, float]
Cosines = Callable[[apsw.Connection, Collection[int]], Scores]
"""Gives the cosine similarity to a query of these entries, and of the nearest others."""


class Namespace(NamedTuple):
    """A namespace and its totals."""

    id: int
    entries: int
    words: int


class Term(NamedTuple):
    weight: float
    stem: str
    newest: list[int]


def id_range(namespace: int) -> tuple[int, int]:
    return namespace << ID_BITS, ((namespace + 1) << ID_BITS) - 1


def best(scores: dict[int, float], count: int) -> list[int]:
    """The newer entry wins a tie."""
    return [entry for _, entry in heapq.nlargest(count, zip(scores.values(), scores, strict=True))]


def blended(words: Scores, cosines: Scores) -> Scores:
    top = max(words.values(), default=1)
    return {
        entry: (1 - MEANING_SHARE) * words.get(entry, 0) / top
        + MEANING_SHARE * cosines.get(entry, 0)
        for entry in words.keys() | cosines.keys()
    }


def weighed(reader: apsw.Connection, namespace: Namespace, query: list[str]) -> list[Term]:
    """The rarest of a query's stems that any entry holds, rarest first."""
    distinct = list(dict.fromkeys(query))[:MAX_QUERY_STEMS]
    postings = _holding(reader, namespace, [[stem] for stem in distinct], POSTINGS)
    found = (_term(namespace, *pair) for pair in zip(distinct, postings, strict=True))
    return sorted((term for term in found if term.newest), reverse=True)[:MAX_USED_STEMS]


def scores(
    reader: apsw.Connection, namespace: Namespace, query: list[str], wanted: int
) -> dict[int, float]:
    """The BM25 scores of the entries most likely to be among the `wanted` best."""
    terms = weighed(reader, namespace, query)
    rare = [term for term in terms if len(term.newest) < POSTINGS]
    common = [term for term in terms if len(term.newest) == POSTINGS]
    holders = {entry for term in rare for entry in term.newest}
    # A rare word may be just the asker's own way of putting things, so look without those too.
    if len(holders) > WHOLE_SHORTLIST:
        shortlist = _weightiest(rare, SHORTLIST)
        if common:
            shortlist |= _together(reader, namespace, terms) | _together(reader, namespace, common)
        return _score(reader, namespace, terms, shortlist)
    scored = _score(reader, namespace, terms, holders)
    ceiling = (K1 + 1) * sum(term.weight for term in common)  # Of an entry with no rare word.
    if sum(score > ceiling for score in scored.values()) < wanted:
        scored |= _score(reader, namespace, terms, _together(reader, namespace, common) - holders)
    return scored


def likeliest(
    reader: apsw.Connection, namespace: Namespace, terms: list[Term], count: int
) -> set[int]:
    """About so many of the entries that hold the weightiest share of the terms."""
    found = _weightiest(terms[:LEADING], count)
    if any(len(term.newest) == POSTINGS for term in terms):  # Older entries are not in its list.
        found |= _together(reader, namespace, terms[:TOGETHER], count // 3)
    return found


def _score(
    reader: apsw.Connection, namespace: Namespace, terms: list[Term], entries: set[int]
) -> dict[int, float]:
    if not entries:
        return {}
    damping_per_word = K1 * B * namespace.entries / max(namespace.words, 1)
    bindings = [msgspec.json.encode(entries).decode(), damping_per_word]
    for term in terms:
        bindings += term.weight * (K1 + 1), f" {term.stem} "
    scored = reader.execute(_scoring(len(terms)), bindings).get
    return msgspec.json.decode(scored, type=dict[int, float])


@cache
def _scoring(terms: int) -> str:
    """BM25 as one row, since a thread has to win the GIL back for each row that it reads."""
    damping = f"({K1 * (1 - B)} + ?2 * words)"
    shares = []
    for at in range(3, 3 + 2 * terms, 2):
        weight, needle = f"?{at}", f"?{at + 1}"
        removed = f"octet_length(terms) - octet_length(replace(terms, {needle}, ''))"
        count = f"({removed}) / octet_length({needle})"
        shares.append(f"{weight} * (1 - 1 / (1 + {count} / {damping}))")
    return (
        f"SELECT json_group_object(e.id, {' + '.join(shares)}) "
        "FROM json_each(?1) j JOIN memory_entries e ON e.id = j.value"
    )


def _term(namespace: Namespace, stem: str, newest: list[int]) -> Term:
    holders = len(newest)
    if holders == POSTINGS:  # Take the word to be as frequent in the older entries.
        stretch = (newest[0] - id_range(namespace.id)[0]) / (newest[0] - newest[-1] + 1)
        holders = int(POSTINGS * stretch)
    weight = math.log(1 + (max(namespace.entries - holders, 0) + 0.5) / (holders + 0.5))
    return Term(weight, stem, newest)


def _weightiest(rare: list[Term], count: int) -> set[int]:
    weights: dict[int, float] = {}
    for term in rare:
        for entry in term.newest:
            weights[entry] = weights.get(entry, 0) + term.weight
    return set(best(weights, count))


def _together(
    reader: apsw.Connection, namespace: Namespace, terms: list[Term], enough: int = SHORTLIST
) -> set[int]:
    """A common word's list is cut short, so ask for it with as many others as find enough."""
    found: set[int] = set()
    for count in range(len(terms), 0, -1):
        found.update(*_holding(reader, namespace, [[term.stem for term in terms[:count]]], enough))
        if len(found) >= enough:
            break
    return found


def _holding(
    reader: apsw.Connection, namespace: Namespace, groups: list[list[str]], limit: int
) -> list[list[int]]:
    """For each group, the newest entries that hold all its stems, newest first."""
    queries = [" ".join(f'"{stem}"' for stem in group) for group in groups]
    found = reader.execute(
        "SELECT group_concat((SELECT json_group_array(rowid) FROM ("
        "SELECT rowid FROM memory_index(j.value) WHERE rowid BETWEEN ? AND ? "
        "ORDER BY rowid DESC LIMIT +?)), ',' ORDER BY j.key) FROM json_each(?) j",
        (*id_range(namespace.id), limit, msgspec.json.encode(queries).decode()),
    ).get
    return msgspec.json.decode(f"[{found or ''}]", type=list[list[int]])
