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

CANDIDATES = 60
B = 0.3
"""BM25's penalty for length. It is low, since a longer message more often holds a fact."""
NEIGHBOUR_SHARES = {-2: 0.3, -1: 0.4, 1: 0.4, 2: 0.3}
"""What a word counts for, by how far after its own passage."""
ANSWER_SHARE = 0.9
"""The same, in what follows a question."""
BLOCK_SHARE = 0.4
"""Of the best score in the same stretch of conversation."""
LENGTH_POWER = 0.1
MEANING_SHARE = 0.5
UNRELATED, CLOSE = 0.2, 0.5
"""Cosines. Up to the first, meaning counts for nothing. A best below the second counts for less."""


class _Row(NamedTuple):
    terms: str
    words: int
    asks: int


def rank(
    db: apsw.Connection, shelf: Namespace, question: list[str], cosines: Cosines | None
) -> Scores:
    terms = keywords.weighed(db, shelf, question)
    candidates = keywords.likeliest(db, shelf, terms, CANDIDATES)
    meaning = _by_meaning(cosines(db, _with_neighbours(candidates))) if cosines else {}
    candidates.update(keywords.best(meaning, CANDIDATES // 2))
    rows = _rows(db, _with_neighbours(candidates))
    scores = _by_words(rows, terms, shelf.words / max(shelf.entries, 1))
    for entry, closeness in meaning.items():
        if entry in rows:
            scores[entry] = scores.get(entry, 0) + MEANING_SHARE * closeness
            if entry + 1 in rows:
                lent = MEANING_SHARE * closeness * _share(rows[entry], 1) / 2
                scores[entry + 1] = scores.get(entry + 1, 0) + lent
    tops: Scores = {}
    for entry, score in scores.items():
        tops[entry // BLOCK] = max(score, tops.get(entry // BLOCK, 0))
    return {
        entry: (score + BLOCK_SHARE * tops[entry // BLOCK]) * rows[entry].words ** LENGTH_POWER
        for entry, score in scores.items()
    }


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
                for step in range(-REACH, REACH + 1):
                    credit = own * _share(row, step)
                    if credit > credits.get(entry + step, 0):
                        credits[entry + step] = credit
        for entry in credits.keys() & rows.keys():
            scores[entry] = scores.get(entry, 0) + term.weight * credits[entry]
    top = max(scores.values(), default=1)
    return {entry: score / top for entry, score in scores.items()}


def _share(row: _Row, step: int) -> float:
    return ANSWER_SHARE if step == 1 and row.asks else NEIGHBOUR_SHARES.get(step, 1)


def _by_meaning(cosines: Scores) -> Scores:
    span = max([CLOSE, *cosines.values()]) - UNRELATED
    return {
        entry: (cosine - UNRELATED) / span
        for entry, cosine in cosines.items()
        if cosine > UNRELATED
    }
