"""A quick search that clears most bytes for the privacy filter, without the interpreter's lock.

It finds more than the filter does, and never less.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

RARE_HINT = 7
"""Words and noise hold shorter hints, so those count only with a token's characters after them."""
_TOKEN = r"(?:[\w-]|[^\x00-\x7f]){16}"
_START_CHARACTERS = 24
_MEMORY_BYTES = 64 << 20
"""A ceiling that thousands of secrets stay under. A few of them take some kilobytes."""


@lru_cache(maxsize=4)
def searcher(hints: tuple[str, ...], known: frozenset[str]) -> Callable[[bytes], object]:
    """What gives `None` for bytes that hold neither a hint nor the start of a known secret."""
    import re2

    shapes = ["".join(_spelled(hint)) + _TOKEN * (len(hint) < RARE_HINT) for hint in hints]
    # In UTF-16, NULs part the characters. The last is left out, since İ passes for an i there.
    starts = [r"\x00*".join(_spelled(secret[:-1][:_START_CHARACTERS])) for secret in known]
    if not (choices := shapes + starts):
        return lambda _: None
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    options.max_mem = _MEMORY_BYTES
    search: Callable[[bytes], object] = re2.compile("|".join(choices).encode(), options).search
    return search


def _spelled(text: str) -> Iterable[str]:
    for character in text:
        is_undecodable = character == "\ufffd" or "\ud800" <= character <= "\udfff"
        yield r"\C{1,3}" if is_undecodable else rf"\x{{{ord(character):x}}}"
