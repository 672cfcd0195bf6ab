"""Which passages bear on a question.

In a conversation the words of a question are spread over several messages, and the one that holds
the fact may hold none of them: "Where did you park?" "Level 3." So a passage is also credited with
the words of its neighbours. The weights were tuned on the first half of LoCoMo; see
benchmarks/recall.py.
"""

from typing import NamedTuple

import apsw
import msgspec

from agentbox.adapters.memory import keywords
from agentbox.adapters.memory.keywords import K1, Cosines, Namespace, Scores, Term
from agentbox.recall.tables import BLOCK, REACH
from agentbox.recall.terms import TIMED

TERMS = 10
"""Only so many of a question's terms count, the rarest."""
CANDIDATES = 60
B = 0.3
"""BM25's penalty for length. It is low, since a longer message more often holds a fact."""
SHARES = {-2: 0.3, -1: 0.4, 0: 1, 1: 0.4, 2: 0.3}
"""What a word counts for, by how far after its own passage."""
QUESTION_SHARES = SHARES | {1: 0.9}
BLOCK_SHARE = 0.4
"""Of the best score in the same stretch of conversation."""
LENGTH_POWER = 0.1
SUBJECT_FACTOR = 1.3
"""Where the question has a passage's first word, which is often a key, a title or a name."""
TIMED_FACTOR = 1.4
OPENING_FACTOR = 1.2
"""For a memory, and the start of a note or of a conversation."""
MEANING_SHARE = 0.6
UNRELATED, CLOSE = 0.2, 0.5
"""Cosines. Up to the first, meaning counts for nothing. A best below the second counts for less."""


class _Row(NamedTuple):
    terms: str
    words: int
    asks: int


def rank(
    db: apsw.Connection, shelf: Namespace, question: list[str], cosines: Cosines | None
) -> Scores:
    terms = keywords.weighed(db, shelf, [term for term in question if term != TIMED])[:TERMS]
    candidates = keywords.likeliest(db, shelf, terms, CANDIDATES)
    meaning = _by_meaning(cosines(db, _with_neighbours(candidates))) if cosines else {}
    candidates.update(keywords.best(meaning, CANDIDATES // 2))
    rows = _rows(db, _with_neighbours(candidates))
    scores = _by_words(rows, terms, shelf.words / max(shelf.entries, 1))
    for entry, closeness in meaning.items():
        if entry in rows:
            scores[entry] = scores.get(entry, 0) + MEANING_SHARE * closeness
            if entry + 1 in rows:
                lent = MEANING_SHARE * closeness * _shares(rows[entry])[1] / 2
                scores[entry + 1] = scores.get(entry + 1, 0) + lent
    tops: Scores = {}
    for entry, score in scores.items():
        tops[entry // BLOCK] = max(score, tops.get(entry // BLOCK, 0))
    asked = set(question)
    return {
        entry: (score + BLOCK_SHARE * tops[entry // BLOCK]) * _promise(entry, rows[entry], asked)
        for entry, score in scores.items()
    }


def _promise(entry: int, row: _Row, asked: set[str]) -> float:
    """How likely a passage of this shape is to hold the answer."""
    promise: float = row.words**LENGTH_POWER
    if row.terms[1 : row.terms.find(" ", 1)] in asked:
        promise *= SUBJECT_FACTOR
    if TIMED in asked and TIMED in row.terms:
        promise *= TIMED_FACTOR
    if entry % BLOCK == 0:
        promise *= OPENING_FACTOR
    return promise


def _with_neighbours(entries: set[int]) -> set[int]:
    return {entry + step for entry in entries for step in range(-REACH, REACH + 1)}


def _rows(db: apsw.Connection, entries: set[int]) -> dict[int, _Row]:
    """As one row, since a thread has to win the GIL back for each row that it reads."""
    found = db.execute(
        "SELECT json_group_object(e.id, json_array(terms, words, instr(e.value, x'3f'))) "
        "FROM json_each(?) j JOIN memory_entries e ON e.id = j.value",
        (msgspec.json.encode(entries).decode(),),
    ).get
    return msgspec.json.decode(found, type=dict[int, _Row])


def _by_words(rows: dict[int, _Row], terms: list[Term], usual_length: float) -> Scores:
    """BM25, where each term counts once, from the passage or from a neighbour. The best gets 1."""
    scores: Scores = {}
    for term in terms:
        needle = f" {term.stem} "
        credits: Scores = {}
        for entry, row in rows.items():
            if count := row.terms.count(needle):
                own = count / (count + K1 * (1 - B + B * row.words / usual_length))
                for step, share in _shares(row).items():
                    if own * share > credits.get(entry + step, 0):
                        credits[entry + step] = own * share
        for entry in credits.keys() & rows.keys():
            scores[entry] = scores.get(entry, 0) + term.weight * credits[entry]
    top = max(scores.values(), default=1)
    return {entry: score / top for entry, score in scores.items()}


def _shares(row: _Row) -> dict[int, float]:
    return QUESTION_SHARES if row.asks else SHARES


def _by_meaning(cosines: Scores) -> Scores:
    span = max([CLOSE, *cosines.values()]) - UNRELATED
    return {
        entry: (cosine - UNRELATED) / span
        for entry, cosine in cosines.items()
        if cosine > UNRELATED
    }
