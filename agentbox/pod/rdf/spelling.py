"""One resource has many IRIs, since `a:1`, `a%3A1` and `a%3a1` are one name in a pod."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pyoxigraph import NamedNode, Quad

from agentbox.errors import Invalid
from agentbox.pod import paths
from agentbox.pod.paths import Location
from agentbox.pod.rdf import patch
from agentbox.pod.rdf.patch import Change, Pattern

_PLAIN = re.compile(r"[\w./-]*", re.ASCII)


def _has_other_spellings(term: Any, where: Location) -> bool:
    """Nobody escapes letters and digits, so a name of those alone is taken to have one."""
    if not isinstance(term, NamedNode) or not (iri := term.value).startswith(where.root):
        return False
    return not _PLAIN.fullmatch(iri.removeprefix(where.root).partition("#")[0])


def _canonical_iri(iri: str, where: Location) -> str:
    if iri.startswith(f"{where.root}/") and "?" not in iri:
        path, mark, fragment = iri.removeprefix(where.root).partition("#")
        with suppress(Invalid):
            return where.root + paths.canonical(path) + mark + fragment
    return iri


def canonical(quad: Quad, where: Location) -> Quad:
    terms: Pattern = tuple(_canonical(term, where) for term in quad)
    return Quad(*terms)


def apply(changes: Sequence[Change], quads: Iterable[Quad], where: Location) -> list[Quad]:
    """As `patch.apply`, where spelling makes no difference to a match.

    What is not changed keeps its spelling, and so does a new link to another resource.
    """
    sent = (pattern for c in changes for pattern in (*c.where, *c.deletes, *c.inserts))
    if not any(_has_other_spellings(term, where) for pattern in sent for term in pattern):
        return patch.apply(changes, quads)

    def same(patterns: Sequence[Pattern]) -> list[Pattern]:
        return [tuple(_canonical(term, where) for term in pattern) for pattern in patterns]

    stored = {canonical(quad, where): quad for quad in quads}
    as_sent = {
        meant: term
        for change in changes
        for pattern in change.inserts
        for term in pattern
        if isinstance(meant := _canonical(term, where), NamedNode)
        and meant.value.partition("#")[0] != where.url
    }

    def spelled(quad: Quad) -> Quad:
        terms: Pattern = tuple(as_sent.get(term, term) for term in quad)
        return stored.get(quad) or Quad(*terms)

    alike = [
        replace(
            each, where=same(each.where), deletes=same(each.deletes), inserts=same(each.inserts)
        )
        for each in changes
    ]
    return list(map(spelled, patch.apply(alike, stored)))


def _canonical(term: Any, where: Location) -> Any:
    if isinstance(term, NamedNode) and (iri := _canonical_iri(term.value, where)) != term.value:
        return NamedNode(iri)
    return term
