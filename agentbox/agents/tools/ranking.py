"""Finding tools and skills by the words of their names and descriptions."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

_WORD = re.compile(r"[A-Z]+(?![a-z]{2})[a-z]?|[A-Z]?[a-z]+|\d+|[^\W\d_\x00-\u2e7f]|[^\W\d_]+")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|(?<!s)s|e)$")
_STEM_LETTERS = 7
_NAME_WEIGHT = 3
_QUERY_CHARACTERS = 2000
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be but by can could do does for from had has
        have how i if in into is it its just like me my no not of on one or our please s should so
        some such t than that the their them then there these they this to us use used user users
        using want wants was we were what when whenever where which who will with would you your
        skill skills tool tools""",
    )
)


class Described(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...


Item = TypeVar("Item", bound=Described)


class Match(NamedTuple, Generic[Item]):
    item: Item
    words: int
    """How many of the query's words it has. One in its name counts as several."""


def stems(text: str) -> set[str]:
    words = {word.lower() for word in _WORD.findall(text)} - _COMMON
    return {_ENDING.sub("", word)[:_STEM_LETTERS] for word in words}


class Index(Generic[Item]):
    def __init__(self, items: Iterable[Item]) -> None:
        self.items = list(items)
        self._weights: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By stem, and then by an item's position."""
        for position, item in enumerate(self.items):
            for stem in stems(item.description[:_QUERY_CHARACTERS]):
                self._weights[stem][position] = 1
            for stem in stems(item.name):
                self._weights[stem][position] = _NAME_WEIGHT

    def matches(self, query: str) -> list[Match[Item]]:
        """The best first. A word counts for more, the fewer items have it."""
        scores: defaultdict[int, float] = defaultdict(float)
        words: Counter[int] = Counter()
        for stem in sorted(stems(query[:_QUERY_CHARACTERS])):
            having = self._weights.get(stem, {})
            for position, weight in having.items():
                scores[position] += weight * math.log(1 + len(self.items) / len(having))
                words[position] += weight
        best = sorted(scores, key=lambda position: (-scores[position], position))
        return [Match(self.items[position], words[position]) for position in best]
