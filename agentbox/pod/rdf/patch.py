"""Applying a patch to a document. N3 Patch and SPARQL Update both come down to `Change`s."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyoxigraph import BlankNode, Quad, Variable

from agentbox.core.offload.cost import costly
from agentbox.errors import Conflict, Unprocessable
from agentbox.pod.rdf.syntax import DEFAULT_GRAPH

Pattern = tuple[Any, ...]
"""Subject, predicate and object: RDF terms or variables."""
Binding = dict[Any, Any]


@dataclass(frozen=True)
class Change:
    where: Sequence[Pattern] = ()
    deletes: Sequence[Pattern] = ()
    inserts: Sequence[Pattern] = ()
    exact: bool = True
    """`where` must match exactly once, and every triple to delete must be there."""


def apply(changes: Iterable[Change], quads: Iterable[Quad]) -> list[Quad]:
    """The quads after the changes, in their old order. Named graphs stay as they are."""
    graph = dict.fromkeys(quads)
    for change in changes:
        bindings = _bindings(change, graph)
        deleted = [quad for b in bindings for quad in _fill(change.deletes, b, change.exact)]
        if change.exact and (absent := next((q for q in deleted if q not in graph), None)):
            raise Conflict(
                f"The patch deletes a triple that the document lacks: {str(absent)[:300]}. "
                "Read the document again."
            )
        for quad in deleted:
            graph.pop(quad, None)
        for binding in bindings:
            graph.update(dict.fromkeys(_fill(change.inserts, binding, change.exact)))
    return list(graph)


def _bindings(change: Change, graph: Iterable[Quad]) -> list[Binding]:
    if not change.where:
        return [{}]
    costly()
    matches = _Index(graph).match(list(change.where), {})
    if not change.exact:
        return list(matches)
    # Solid Protocol, Modifying Resources Using N3 Patches: only variables tell matches apart.
    distinct = set()
    for match in matches:
        distinct.add(frozenset(item for item in match.items() if isinstance(item[0], Variable)))
        if len(distinct) > 1:
            break
    if len(distinct) != 1:
        found = "more than once" if distinct else "nowhere"
        raise Conflict(f"solid:where matches {found}; it must match exactly once.")
    return [dict(distinct.pop())]


def _fill(patterns: Iterable[Pattern], binding: Binding, exact: bool) -> Iterator[Quad]:
    fresh: dict[BlankNode, BlankNode] = defaultdict(BlankNode)
    for pattern in patterns:
        terms: Pattern = tuple(
            fresh[t] if isinstance(t, BlankNode) else binding.get(t, t) for t in pattern
        )
        try:
            yield Quad(*terms)
        except TypeError:
            # SPARQL 1.1 Update, DELETE/INSERT: what would not be a triple is left out.
            if exact:
                raise Unprocessable(
                    "The patch makes something that is not an RDF triple, such as a literal in "
                    "the place of a subject. Check its variables."
                ) from None


class _Index:
    """Matches patterns by RDF term. pyoxigraph's store would rewrite literals: 1.50 as 1.5."""

    def __init__(self, quads: Iterable[Quad]) -> None:
        self._all = [tuple(quad.triple) for quad in quads if quad.graph_name == DEFAULT_GRAPH]
        self._by_term: dict[tuple[int, Any], list[Pattern]] = {}
        for triple in self._all:
            for key in enumerate(triple):
                self._by_term.setdefault(key, []).append(triple)

    def match(self, patterns: list[Pattern], binding: Binding) -> Iterator[Binding]:
        if not patterns:
            yield binding
            return
        options = [self._candidates(pattern, binding) for pattern in patterns]
        best = min(range(len(patterns)), key=lambda i: len(options[i]))
        rest = patterns[:best] + patterns[best + 1 :]
        for triple in options[best]:
            extended = dict(binding)
            if all(
                (extended.setdefault(term, value) if _is_open(term) else term) == value
                for term, value in zip(patterns[best], triple, strict=True)
            ):
                yield from self.match(rest, extended)

    def _candidates(self, pattern: Pattern, binding: Binding) -> list[Pattern]:
        narrowed = (
            self._by_term.get((place, binding.get(term, term)), [])
            for place, term in enumerate(pattern)
            if term in binding or not _is_open(term)
        )
        return min(narrowed, key=len, default=self._all)


def _is_open(term: object) -> bool:
    return isinstance(term, Variable | BlankNode)
