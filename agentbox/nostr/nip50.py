"""NIP-50 search. Stored and live events are split into words by the same function."""

import re
import unicodedata
from functools import lru_cache

from agentbox.nostr.event import Event

# Kinds whose content is ciphertext: direct messages, seals and gift wraps.
OPAQUE_KINDS = frozenset({4, 13, 1059, 21059})

_EXTENSION = re.compile(r"(?<!\S)(?:include|domain|language|sentiment|nsfw):\S+")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Thai, Lao, kana and Han are written without spaces, so their runs are cut into pairs.
_UNSPACED = re.compile("[\u0e01-\u0edf\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff]+")
# Vowel signs of Indic scripts are part of a word, though `\w` leaves them out.
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0dff]+")


def content_words(event: Event) -> list[str]:
    return [] if event.kind in OPAQUE_KINDS else _text_words(event.content)


@lru_cache(maxsize=1)  # Every live search is tried against the same new event.
def _text_words(text: str) -> list[str]:
    words, runs = _split(text)
    return words + [piece for run in runs for piece in (*run, *_pairs(run))]


def query_words(query: str) -> frozenset[str]:
    """The words that an event must all hold. Extensions are ignored, as the NIP asks."""
    words, runs = _split(_EXTENSION.sub(" ", query))
    return frozenset(words + [piece for run in runs for piece in _pairs(run) or [run]])


def _split(text: str) -> tuple[list[str], list[str]]:
    """Words, and runs of unspaced script, without letter case or accents."""
    text = text.replace("_", " ")
    if text.isascii():
        return _WORD.findall(text.lower()), []
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    text = unicodedata.normalize("NFC", bare)
    return _WORD.findall(_UNSPACED.sub(" ", text)), _UNSPACED.findall(text)


def _pairs(run: str) -> list[str]:
    return [run[i : i + 2] for i in range(len(run) - 1)]
