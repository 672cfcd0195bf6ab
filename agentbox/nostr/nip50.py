"""NIP-50 search. Stored and live events are split into words by the same function."""

import re
from functools import lru_cache

from agentbox.nostr.event import Event
from agentbox.words import telling_words, words

# Kinds whose content is ciphertext: direct messages, seals and gift wraps.
OPAQUE_KINDS = frozenset({4, 13, 1059, 21059})

_EXTENSION = re.compile(r"(?<!\S)(?:include|domain|language|sentiment|nsfw):\S+")
_text_words = lru_cache(maxsize=1)(words)  # Every live search is tried against the same new event.


def content_words(event: Event) -> list[str]:
    return [] if event.kind in OPAQUE_KINDS else _text_words(event.content)


def query_words(query: str) -> frozenset[str]:
    """The words that an event must all hold. Extensions are ignored, as the NIP asks."""
    return frozenset(telling_words(_EXTENSION.sub(" ", query)))
