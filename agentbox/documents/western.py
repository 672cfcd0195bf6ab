"""Whether bytes read well as Windows-1252, in which Excel saves a CSV in much of the world.

A detector needs sentences. In a table of names and numbers, it takes this set for any other.
"""

import re

CODEC = "cp1252"
_ALPHABETS = ("äöüßé", "àâæçéèêëîïôœùûü", "áéíóúüñ", "áàâãçéêíóôõú", "àèéìòù", "åäöæøé")
_SIGNS = "€£¥¢§©®™°±µ²³¼½¾×÷·•…–—‘’‚“”„«»‹›¡¿ªº´‰\xa0"  # noqa: RUF001
_WITHIN_WORDS = "’´·–—…\xa0"  # noqa: RUF001
_WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]+")
_ENOUGH_BYTES = 100_000


def reads_well(body: bytes) -> bool:
    """Each word is spelled as one Western language might spell it."""
    try:
        text = body[:_ENOUGH_BYTES].decode(CODEC)
    except UnicodeDecodeError:
        return False
    return all(_is_western(word) for word in set(_WORD.findall(text)) if not word.isascii())


def _is_western(word: str) -> bool:
    # These are how Polish, Hungarian and other scripts come out.
    if re.search(r"[£¥¢][^\xa0]|.[¡¿]|õ(?!e)|[^\x00-\x7f]{4}", word):
        return False
    core = "".join(each for each in word.strip(_SIGNS) if each not in _WITHIN_WORDS)
    accented = [each.lower() for each in core if not each.isascii()]
    if len(accented) == len(core) > 1:  # As words in other scripts are.
        return False
    return any(set(accented) <= set(alphabet) for alphabet in _ALPHABETS)
