"""Keyword search whose cost stops growing with the number of entries.

FTS5's own bm25() visits every entry that holds any word of the query, and "the" is in most. Here
FTS5 finds a bounded shortlist, and only that is scored.
"""

import heapq
import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import apsw
import msgspec

ID_BITS = 36
MAX_QUERY_STEMS, MAX_USED_STEMS = 200, 16
POSTINGS = 1000
"""How many of the newest entries are read for each word."""
SHORTLIST = 100
K1, B = 1.2, 0.75
MEANING_SHARE = 0.7
"""Of a score, where an embedding model gives the meaning."""

# These scripts put no spaces between words, so each character is a term.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")


class Shelf(NamedTuple):
    """A namespace and its totals."""

    id: int
    entries: int
    words: int


class Term(NamedTuple):
    weight: float
    stem: str
    newest: list[int]


def id_range(shelf: int) -> tuple[int, int]:
    return shelf << ID_BITS, ((shelf + 1) << ID_BITS) - 1


def text_of(key: str, value: Any) -> str:
    return " ".join([key, *_leaves(value)])


def _leaves(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case dict() as fields:
                waiting += reversed([part for pair in fields.items() for part in pair])
            case list() as items:
                waiting += reversed(items)
            case leaf if leaf is not None:
                yield str(leaf)


@cache
def _tokenizer() -> Callable[..., Any]:
    return apsw.Connection("").fts5_tokenizer("porter", ["unicode61", "remove_diacritics", "2"])


def stems(text: str) -> list[str]:
    spaced = text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)
    reason = apsw.FTS5_TOKENIZE_DOCUMENT
    return list(
        _tokenizer()(spaced.encode(), reason, None, include_offsets=False, include_colocated=False)
    )


def spaced(stems: list[str]) -> str:
    """A form in which `str.count` finds how often a stem occurs."""
    return f" {'  '.join(stems)} "


def best(scores: dict[int, float], count: int) -> list[int]:
    """The newer entry wins a tie."""
    return [entry for _, entry in heapq.nlargest(count, zip(scores.values(), scores, strict=True))]


def scores(reader: apsw.Connection, shelf: Shelf, query: list[str]) -> dict[int, float]:
    """The BM25 scores of the entries most likely to match best."""
    distinct = list(dict.fromkeys(query))[:MAX_QUERY_STEMS]
    found = (_term(reader, shelf, stem) for stem in distinct)
    terms = sorted((term for term in found if term.newest), reverse=True)[:MAX_USED_STEMS]
    needles = [(f" {term.stem} ", term.weight * (K1 + 1)) for term in terms]
    scored = {}
    for entry, words, text in reader.execute(
        "SELECT e.id, words, terms FROM json_each(?) j JOIN memory_entries e ON e.id = j.value",
        (msgspec.json.encode(_shortlist(reader, shelf, terms)).decode(),),
    ):
        damping, score = K1 * (1 - B + B * words * shelf.entries / max(shelf.words, 1)), 0.0
        for needle, weight in needles:
            if count := text.count(needle):
                score += weight * count / (count + damping)
        scored[entry] = score
    return scored


def _term(reader: apsw.Connection, shelf: Shelf, stem: str) -> Term:
    newest = _holding(reader, shelf, [stem], POSTINGS)
    holders = len(newest)
    if holders == POSTINGS:  # Take the word to be as frequent in the older entries.
        stretch = (newest[0] - id_range(shelf.id)[0]) / (newest[0] - newest[-1] + 1)
        holders = int(POSTINGS * stretch)
    weight = math.log(1 + (max(shelf.entries - holders, 0) + 0.5) / (holders + 0.5))
    return Term(weight, stem, newest)


def _shortlist(reader: apsw.Connection, shelf: Shelf, terms: list[Term]) -> set[int]:
    rare = [term for term in terms if len(term.newest) < POSTINGS]
    weights: dict[int, float] = {}
    for term in rare:
        for entry in term.newest:
            weights[entry] = weights.get(entry, 0) + term.weight
    shortlist = set(best(weights, SHORTLIST))
    if len(rare) == len(terms):
        return shortlist
    # A common word's list is cut short, so ask for it together with others: with the rare words,
    # and without them, since a rare word may be just the asker's own way of putting things.
    common = [term for term in terms if len(term.newest) == POSTINGS]
    for group in (terms, common) if rare else (terms,):
        together: set[int] = set()
        for count in range(len(group), 0, -1):
            stems = [term.stem for term in group[:count]]
            together.update(_holding(reader, shelf, stems, SHORTLIST))
            if len(together) >= SHORTLIST:
                break
        shortlist |= together
    return shortlist


def _holding(reader: apsw.Connection, shelf: Shelf, stems: list[str], limit: int) -> list[int]:
    """The newest entries that hold all these stems, newest first."""
    found = reader.execute(
        "SELECT json_group_array(rowid) FROM (SELECT rowid FROM memory_index(?) "
        "WHERE rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?)",
        (" ".join(f'"{stem}"' for stem in stems), *id_range(shelf.id), limit),
    ).get
    return msgspec.json.decode(found, type=list[int])
