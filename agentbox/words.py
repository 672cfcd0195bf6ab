"""Text as the words that a search compares. Memory and the relay both split text here.

Indexes store these words, so a change to them needs a migration.
"""

import re
import unicodedata
from collections.abc import Iterator

_ASCII_WORD = re.compile("[a-z0-9]+")
# Marks that writers may leave out: accents, the points of Hebrew, Arabic and Syriac, the stretch
# of Arabic, the nukta of Indic scripts, and the selectors of a glyph's variant.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u0483-\u0489\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed"
    "\u0730-\u074a\u093c\u09bc\u0a3c\u0abc\u0b3c\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff"
    "\ufe00-\ufe0f\ufe20-\ufe2f\U000e0100-\U000e01ef]"
)
# Letters that Unicode does not take apart, and the Arabic ones that keyboards type in two ways.
_PLAIN_LETTERS = {
    **dict(zip("\u0131łøđðħ", "iloddh", strict=True)),
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    **dict(zip("\u06cc\u0649\u06a9\u0671", "\u064a\u064a\u0643\u0627", strict=True)),
}
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words. Korean joins its particles.
_UNSPACED = re.compile(
    "([\u0e01-\u0edf\u1000-\u109f\u1780-\u17dd\u3005\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U000323af]+)"
)
_ZERO_WIDTH_SPACE = "\u200b"
_REMEMBERED_CHARACTERS = 30_000


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills as characters are met."""

    def __missing__(self, code: int) -> str:
        folded = _fold(chr(code))
        if len(self) < _REMEMBERED_CHARACTERS:
            self[code] = folded
        return folded


_FOLDING = _Folding()


def _fold(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category == "Cf" and character != _ZERO_WIDTH_SPACE:  # Joiners, soft hyphens and the like.
        return ""
    if category[0] not in "LMN":
        return " "
    return "" if _OPTIONAL.match(character) else _PLAIN_LETTERS.get(character, character)


def words(text: str) -> list[str]:
    """In order, without case or accents. Unspaced script gives each character and each pair."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    found: list[str] = []
    for spaced, run in _stretches(text):
        found += [*spaced, *run, *_pairs(run)]
    return found


def telling_words(query: str) -> list[str]:
    """The same, without the single characters that a pair implies."""
    found: list[str] = []
    for spaced, run in _stretches(query):
        found += [*spaced, *(_pairs(run) or run)]
    return found


class Wanted:
    """A search with no index. A text matches if each of the query's words is within one of its."""

    def __init__(self, query: str) -> None:
        self._words = telling_words(query)
        self._signs = "" if self._words else query.strip()  # Such as an emoji.

    def is_in(self, text: str) -> bool:
        folded = text.lower() if text.isascii() else " ".join(words(text))
        return self._signs in text and all(word in folded for word in self._words)


def _stretches(text: str) -> Iterator[tuple[list[str], str]]:
    """Words with spaces between them, and the run of unspaced script that follows, if any."""
    # Twice, since taking a character apart can give capitals, and folding can give accents.
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    pieces = _UNSPACED.split(unicodedata.normalize("NFC", apart.translate(_FOLDING)))
    return zip(map(str.split, pieces[::2]), [*pieces[1::2], ""], strict=True)


def _pairs(run: str) -> list[str]:
    return [run[i : i + 2] for i in range(len(run) - 1)]
