"""A memory as the terms that its index stores. Migrations make them again with these functions."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import apsw
import msgspec

from agentbox.words import words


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
def _stemmer() -> Callable[..., Any]:
    return apsw.Connection("").fts5_tokenizer("porter", ["ascii"])


def stems(text: str) -> list[str]:
    """Its words, without English endings."""
    return stems_of(words(text))


def stems_of(plain_words: list[str]) -> list[str]:
    text = " ".join(plain_words).encode()
    reason = apsw.FTS5_TOKENIZE_DOCUMENT
    return list(_stemmer()(text, reason, None, include_offsets=False, include_colocated=False))


def spaced(terms: list[str]) -> str:
    """A form in which a plain search finds how often a term occurs."""
    return f" {'  '.join(terms)} "


def stored_terms(key: str, value: bytes) -> str:
    return spaced(stems(text_of(key, msgspec.json.decode(value))))
