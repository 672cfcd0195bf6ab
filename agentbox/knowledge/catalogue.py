"""One store's concepts in memory, for a person who searches as they type and follows links."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from agentbox.api import knowledge as api
from agentbox.knowledge import names
from agentbox.words import telling_words, words

T = TypeVar("T")
_SORTED_CHARACTERS = 200
"""Of a term. A page's cursor holds them, and must fit in a URL."""


class _Entry(NamedTuple):
    concept: api.Concept
    links: list[api.Link]
    term: str
    text: str
    """Both are folded words, each after a space."""


@dataclass
class Catalogue:
    entries: dict[str, _Entry] = field(default_factory=dict)
    stale: set[str] = field(default_factory=set)
    """The subjects to read again before it is next used."""

    def take(self, subjects: Iterable[str], found: api.Graph) -> None:
        """Those of the subjects that were not found are concepts no more."""
        for subject in subjects:
            self.entries.pop(subject, None)
        for concept in found.concepts:
            text = " ".join([concept.term, *concept.alt_terms, concept.definition])
            self.entries[concept.id] = _Entry(concept, [], _folded(concept.term), _folded(text))
        for link in found.links:
            self.entries[link.source].links.append(link)

    def search(self, asked: api.SearchConcepts) -> api.ConceptPage:
        wanted = _wanted(asked.query)
        matching = list(self.entries.values())
        for word in wanted:
            matching = [entry for entry in matching if word in entry.text]
        domains = Counter(entry.concept.domain for entry in matching)
        if asked.domain:
            domain = names.domain_label(asked.domain)
            matching = [entry for entry in matching if entry.concept.domain == domain]
        whole = _folded(asked.query)
        placed = ((_place(entry, whole, wanted), entry.concept) for entry in matching)
        concepts, last = _page(placed, asked.after, asked.limit)
        latest = max(matching, key=lambda entry: entry.concept.modified or "", default=None)
        newest = latest.concept.id if latest else None
        return api.ConceptPage(concepts, len(matching), last, dict(domains), newest)

    def named(self, term: str, domain: str) -> api.Concept | None:
        wanted = names.slug(term), names.domain_label(domain)
        folded = _folded(term)
        alike = (entry.concept for entry in self.entries.values() if entry.term == folded)
        return next((c for c in alike if (names.slug(c.term), c.domain) == wanted), None)

    def neighbourhood(self, asked: api.GetNeighbourhood) -> api.Neighbourhood:
        found = list(self._neighbours(asked.id))
        for word in _wanted(asked.query):
            found = [one for one in found if word in _folded(f"{one.relation} {one.term}")]
        placed = ((_place_of_link(one), one) for one in found)
        links, last = _page(placed, asked.after, asked.limit)
        entry = self.entries.get(asked.id)
        concept = entry.concept if entry else None
        return api.Neighbourhood(self._term(asked.id), concept, links, len(found), last)

    def _neighbours(self, subject: str) -> Iterator[api.Neighbour]:
        for entry in self.entries.values():
            for link in entry.links:
                if subject in (link.source, link.target):
                    other = link.target if link.source == subject else link.source
                    yield api.Neighbour(
                        id=other,
                        term=self._term(other),
                        is_described=other in self.entries,
                        relation=unquote(link.relation),
                        predicate=link.predicate,
                        is_outgoing=link.source == subject,
                    )

    def _term(self, subject: str) -> str:
        entry = self.entries.get(subject)
        return entry.concept.term if entry else names.term_in(subject)


def _folded(text: str) -> str:
    return "".join(f" {word}" for word in words(text))


def _wanted(query: str) -> list[str]:
    """Each is the start of a word. A query of signs alone matches nothing."""
    return [f" {word}" for word in telling_words(query)] or ["\n"] * bool(query.strip())


def _place(entry: _Entry, whole: str, wanted: list[str]) -> str:
    """Terms that start with the query come first, then those that hold it, then definitions."""
    rank = 0
    if not entry.term.startswith(whole):
        rank = 1 if all(word in entry.term for word in wanted) else 2
    return f"{rank}{entry.term[:_SORTED_CHARACTERS]}  {entry.concept.id}"


def _place_of_link(link: api.Neighbour) -> str:
    term = link.term[:_SORTED_CHARACTERS].casefold()
    return f"{int(not link.is_outgoing)} {link.relation} {term}  {link.id} {link.predicate}"


def _page(placed: Iterable[tuple[str, T]], after: str, limit: int) -> tuple[list[T], str | None]:
    """A place is its own cursor, so a page follows on even if the item before it has gone."""
    rest = (each for each in placed if each[0] > after)
    found = nsmallest(limit + 1, rest, key=lambda each: each[0])
    return [item for _, item in found[:limit]], found[limit - 1][0] if found[limit:] else None
