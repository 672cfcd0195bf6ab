"""Whether a search result's URL only gives back what the model put in its query."""

import re
from urllib.parse import unquote_plus

from yarl import URL

_PLAIN_WORD = re.compile(r"[^\W\d_]{1,20}([-_'][^\W\d_]{1,20})?|.{1,7}")
"""A result's path often has such a word, as /wiki/Alan_Turing has, without being an echo."""


def is_echo(query: str, url: URL) -> bool:
    asked = unquote_plus(query).casefold()
    words = [word.strip("\"'(),?!") for word in asked.split()]
    host = (url.host or "").removeprefix("www.")
    parameters = unquote_plus(url.raw_query_string).casefold()
    whole = host + unquote_plus(url.raw_path_qs).casefold()
    return (
        _letters(whole) in _letters(asked)
        or (len(words) > 1 and asked in whole)
        or any(len(word) > 2 and word in parameters for word in words)
        or any(_is_data(word, host) and _letters(word) in _letters(whole) for word in words)
    )


def _is_data(word: str, host: str) -> bool:
    names_the_site = "." in word and f".{host}".endswith(f".{word.removeprefix('www.')}")
    return not (names_the_site or _PLAIN_WORD.fullmatch(word))


def _letters(text: str) -> str:
    """What is left of a word or URL, whichever way a service tidies it."""
    return re.sub(r"https?://(www\.)?|[\W_]", "", text)
