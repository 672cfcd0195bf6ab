"""The integers that the index is made of. Stored data depends on every rule here."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from hashlib import blake2b

from agentbox.nostr.event import Event
from agentbox.nostr.filter import INDEXED_TAGS

EVERY_EVENT = 0
ID_BITS = 29
_ID_MASK = (1 << ID_BITS) - 1
_LAST_SECOND = (1 << 63 - ID_BITS) - 1


def sort_key(event: Event) -> int:
    """Higher for a newer event and, within one second, for a lower start of the id.

    The tables call it `place`.
    """
    return event.created_at << ID_BITS | _ID_MASK - (int(event.id[:8], 16) >> 32 - ID_BITS)


def first_sort_key(second: int) -> int:
    return min(max(second, 0), _LAST_SECOND) << ID_BITS


def last_sort_key(second: int) -> int:
    return min(max(second, -1), _LAST_SECOND) << ID_BITS | _ID_MASK


def of_pairs(within: Sequence[int], kinds: Collection[int]) -> list[int]:
    """Each term narrowed to each kind. These lie close to the term itself, and share its pages."""
    return [term ^ kind + 1 for kind in kinds for term in within]


class Terms:
    """64-bit hashes under a secret salt: nobody can search for two values that collide."""

    def __init__(self, salt: bytes) -> None:
        self._salted = blake2b(salt, digest_size=8).copy
        self.author = lru_cache(maxsize=8192)(self._author)

    def _author(self, pubkey: str) -> int:
        return self.tag("@", pubkey)

    def address(self, address: str) -> int:
        return self.tag(":", address)

    def tag(self, letter: str, value: str) -> int:
        digest = self._salted()
        digest.update((letter + value).encode())
        return int.from_bytes(digest.digest(), signed=True)

    def of_event(self, event: Event) -> list[int]:
        author = self.author(event.pubkey)
        terms = [EVERY_EVENT, author]
        terms += of_pairs(terms, (event.kind,))
        for tag in event.tags:
            if len(tag) > 1 and tag[0] in INDEXED_TAGS:
                terms.append(self.tag(tag[0], tag[1]))
        return terms
