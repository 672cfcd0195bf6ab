"""Whether a search result's URL only gives back what the model put in its query."""

import re
from urllib.parse import unquote_plus

from yarl import URL

_PLAIN_WORD = re.compile(r"[^\W\d_]{1,20}([-_'][^\W\d_]{1,20})?|.{1,7}")
"""A result's path often has such a word, as /wiki/Alan_Turing has, without being an echo."""
_ONLY_A_SITE = re.compile(r"(site:)?[\w-]+(\.[\w-]+)+")


def is_echo(query: str, url: URL) -> bool:
    asked = unquote_plus(query).casefold()
    words = [word.strip("\"'(),?!") for word in asked.split()]
    hosts = {(host or "").removeprefix("www.") for host in (url.host, url.raw_host)}
    rest = unquote_plus(url.raw_path_qs).casefold()
    parameters = unquote_plus(url.raw_query_string).casefold()
    if _pieces(asked) & _pieces(parameters) or (len(words) > 1 and asked in rest):
        return True
    return any(_is_given_back(word, host, rest) for word in words for host in hosts)


def _is_given_back(word: str, host: str, rest: str) -> bool:
    if _ONLY_A_SITE.fullmatch(word):
        site = word.removeprefix("site:").removeprefix("www.")
        if f".{host}".endswith(f".{site}"):
            return site == host and rest == "/"
    if host in word:
        return True
    return not _PLAIN_WORD.fullmatch(word) and _letters(word) in _letters(host + rest)


def _pieces(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{3,}", text))


def _letters(text: str) -> str:
    """What is left of a word, whichever way a service tidies it."""
    return re.sub(r"[\W_]", "", text)
