"""Finding URLs in text, and the one spelling in which a URL is compared and sent."""

import re
from collections.abc import Iterator
from contextlib import suppress

from yarl import URL

from agentbox.config.places import Place
from agentbox.core.outbound import http_url
from agentbox.errors import Invalid

MAX_URL_CHARACTERS = 4000

# Brackets count only in pairs, so the end of an aside ends the URL. So does CJK punctuation.
_CHARACTER = r"[^\s<>\"`\\()\[\]\u2018-\u201f\u3001-\u3011\uff01-\uff0f\uff1a-\uff1f]"
_REST = rf"(?:{_CHARACTER}|\({_CHARACTER}*+\)|\[{_CHARACTER}*+\])"
_WITH_SCHEME = re.compile(rf"https?://{_REST}++", re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(
    rf"(?<![\w@/.:-])(?:[\w-]{{1,63}}+\.){{1,8}}[^\W\d_]{{2,24}}+(?::\d+)?(?:[/?]{_REST}*+)?(?![\w@])"
)
_ENDS_A_SENTENCE = ".,;:!?'*"


def exact(text: str, base: URL | None = None) -> URL:
    """What goes on the wire. No choice of case, escape or fragment survives to carry data."""
    text = text.strip()
    if len(text) > MAX_URL_CHARACTERS:
        raise Invalid(f"A URL may have {MAX_URL_CHARACTERS} characters. Give a shorter one.")
    url = http_url(text if base or not _WITHOUT_SCHEME.match(text) else f"https://{text}", base)
    if url.user is not None or url.password is not None:
        raise Invalid("Leave the name and password out of the URL. Pages are read without a login.")
    with suppress(ValueError):
        if not place_of(url).host.startswith("*"):
            return URL(f"{url.origin()}{url.raw_path_qs}")
    raise Invalid(f"{text!r:.200} has no usable host name.")


def place_of(url: URL) -> Place:
    """Raises `ValueError`."""
    return Place.parse(str(Place(url.raw_host or "", url.port)))


def spans(text: str, *, bare: bool = False) -> Iterator[tuple[int, int]]:
    """Where the URLs are. With `bare`, those like example.org/page instead."""
    for found in (_WITHOUT_SCHEME if bare else _WITH_SCHEME).finditer(text):
        is_target = text.endswith("](", 0, found.start()) and text.startswith(")", found.end())
        url = found[0] if is_target else found[0].rstrip(_ENDS_A_SENTENCE)
        yield found.start(), found.start() + len(url)


def find(text: str, *, bare: bool = False) -> Iterator[str]:
    """The valid ones, each in its exact spelling."""
    for start, end in spans(text, bare=bare):
        with suppress(Invalid):
            yield str(exact(text[start:end]))
