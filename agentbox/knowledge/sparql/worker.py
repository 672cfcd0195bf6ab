"""The index's jobs. They run in a sandboxed process, which a time limit ends.

A store holds each document as a named graph, and the merge of them all as its default graph.
"""

import re
import signal
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import pyoxigraph as rdf

from agentbox.api import knowledge as api
from agentbox.core.offload.cost import costly
from agentbox.errors import AgentboxError, Invalid
from agentbox.knowledge import documents
from agentbox.knowledge.names import PREFIXES, domain_label
from agentbox.pod.rdf import syntax

LOAD_SECONDS = 300
BULK_BYTES = 1 << 20
MAX_RESULT_CHARACTERS = 16 << 20

_N_TRIPLES, _N_QUADS = rdf.RdfFormat.N_TRIPLES, rdf.RdfFormat.N_QUADS
_NUMBERS = {PREFIXES["xsd"] + name for name in ("integer", "decimal", "double", "float")}
_FORGET = """
DELETE {{ ?s ?p ?o }} WHERE {{
  GRAPH {0} {{ ?s ?p ?o }}
  FILTER NOT EXISTS {{ GRAPH ?other {{ ?s ?p ?o }} FILTER (?other != {0}) }}
}};
DROP SILENT GRAPH {0}
"""


def as_quads(batch: list[tuple[str, str, bytes]]) -> tuple[bytes, dict[str, str]]:
    """N-Quads for documents given by URL, type and body, and the fault of each that has one."""
    costly()
    parts = []
    faults = {}
    for url, media_type, body in batch:
        try:
            quads = syntax.read(body, media_type, url).quads
        except AgentboxError as error:
            faults[url] = str(error)[:300]
            continue
        lines = rdf.serialize((quad.triple for quad in quads), format=_N_TRIPLES) or b""
        if b"_:" in lines:  # Two documents may use one label for different nodes.
            apart = rdf.parse(lines, _N_TRIPLES, rename_blank_nodes=True, lenient=True)
            lines = rdf.serialize(apart, format=_N_TRIPLES) or b""
        parts += [lines, lines.replace(b" .\n", f" <{url}> .\n".encode())]
    return b"".join(parts), faults


def replace(folder: Path, old_urls: list[str], quads: bytes) -> None:
    store = _store(folder, LOAD_SECONDS)
    for url in old_urls:
        store.update(_FORGET.format(rdf.NamedNode(url)))
    load = store.bulk_load if len(quads) > BULK_BYTES else store.load
    load(quads, _N_QUADS, lenient=True)


def compact(folder: Path) -> None:
    _store(folder, LOAD_SECONDS).optimize()


def answer(folder: Path, base: str, asked: api.QueryGraph) -> api.Solutions:
    store = _store(folder, asked.seconds)
    text = asked.query.removeprefix("\ufeff")
    try:
        _refuse_service(text, base)
        variables, solutions = _table(store.query(text, base_iri=base, prefixes=PREFIXES))
        rows: list[dict[str, Any]] = []
        room = MAX_RESULT_CHARACTERS
        for solution in solutions:
            bound = zip(variables, solution, strict=True)
            row = {k: str(v) if asked.exact else _plain(v) for k, v in bound if v is not None}
            room -= len(str(row))
            if len(rows) == asked.limit or room < 0:
                return api.Solutions(variables, rows, truncated=True)
            rows.append(row)
    except SyntaxError as error:
        raise Invalid(_advice(text, error)) from None
    except RuntimeError as error:
        raise Invalid(f"The query cannot be run: {error!s:.300}.") from None
    return api.Solutions(variables, rows, truncated=False)


def graph(folder: Path, wanted: api.GetGraph, seconds: float) -> api.Graph:
    store = _store(folder, seconds)
    patterns = ["?it a skos:Concept FILTER isIRI(?it)"]
    if wanted.domain:
        patterns.insert(0, f"?it kg:domain {rdf.Literal(domain_label(wanted.domain))}.")
    if wanted.search:
        text = rdf.Literal(wanted.search.strip())
        patterns.append("?it skos:prefLabel|skos:altLabel|skos:definition ?text")
        patterns.append(f"FILTER CONTAINS(LCASE(STR(?text)), LCASE({text}))")
    query = f"SELECT DISTINCT ?it {{ {' '.join(patterns)} }}"
    solutions = _table(store.query(query, prefixes=PREFIXES))[1]
    found = [it for (it,) in islice(solutions, wanted.limit + 1)]
    result = _described(store, sorted(found[: wanted.limit], key=str))
    result.truncated = len(found) > wanted.limit
    return result


def concept_ids(folder: Path) -> list[str]:
    store = _store(folder, LOAD_SECONDS)
    typed = store.quads_for_pattern(None, documents.TYPE, documents.CONCEPT, rdf.DefaultGraph())
    return [quad.subject.value for quad in typed if isinstance(quad.subject, rdf.NamedNode)]


def subjects_in(folder: Path, urls: list[str]) -> list[str]:
    """What these documents say something about."""
    store = _store(folder, LOAD_SECONDS)
    quads = (
        q for url in urls for q in store.quads_for_pattern(None, None, None, rdf.NamedNode(url))
    )
    return list({quad.subject.value for quad in quads if isinstance(quad.subject, rdf.NamedNode)})


def concepts_among(folder: Path, subjects: list[str]) -> api.Graph:
    store = _store(folder, LOAD_SECONDS)
    nodes = map(rdf.NamedNode, subjects)
    concepts = [it for it in nodes if rdf.Quad(it, documents.TYPE, documents.CONCEPT) in store]
    return _described(store, concepts)


def _described(store: rdf.Store, concepts: list[rdf.NamedNode]) -> api.Graph:
    result = api.Graph([], [], truncated=False)
    for it in concepts:
        quads = list(store.quads_for_pattern(it, None, None, rdf.DefaultGraph()))
        result.concepts.append(documents.concept(it, quads))
        result.links += documents.links(it, quads)
    return result


def _refuse_service(query: str, base: str) -> None:
    """SERVICE is the engine's one way to fetch, and it offers no switch and no syntax tree.

    So its own parser judges: with that word misspelt, a query still parses if the word is only in
    names, strings and comments, and never if it is the keyword.
    """
    if re.search("service", query, re.IGNORECASE):
        misspelt = re.sub("(?i)(?<=servi)c", lambda c: "q" if c[0] == "c" else "Q", query)
        rdf.Store().query(misspelt, base_iri=base, prefixes=PREFIXES)


def _advice(query: str, error: SyntaxError) -> str:
    if re.search(r"(?i)(?<![\w?$:#/])service\s*(silent\s*)?[<?$\w:]\S{0,2000}\s*{", query):
        return "SERVICE is refused, because queries never fetch. Put that data in /kg/."
    if re.search(r"(?im)^\s*(insert|delete|load|clear|drop|create|copy|move|add|with)\b", query):
        return "Queries are read-only. Change the graph with `agentbox kg add`, or in the pod."
    return f"This is not a valid SPARQL query: {error!s:.300}."


def _table(result: Any) -> tuple[list[str], Iterator[Any]]:
    if isinstance(result, rdf.QueryBoolean):
        return ["answer"], iter([[rdf.Literal(bool(result))]])
    if isinstance(result, rdf.QueryTriples):
        return ["subject", "predicate", "object"], result
    return [variable.value for variable in result.variables], result


def _plain(term: Any) -> str | float | bool:
    if not isinstance(term, rdf.Literal):
        return term.value if isinstance(term, rdf.NamedNode) else str(term)
    text, datatype = term.value, term.datatype.value
    if datatype == PREFIXES["xsd"] + "boolean" and text in ("true", "false"):
        return text == "true"
    if datatype in _NUMBERS and re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    if datatype in _NUMBERS and re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and isfinite(float(text)):
        return float(text)
    return text


def _store(folder: Path, seconds: float) -> rdf.Store:
    """The job then has so many seconds, after which the signal ends the process."""
    costly()
    signal.alarm(LOAD_SECONDS)
    store = _opened(folder)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    return store


@lru_cache(maxsize=4)
def _opened(folder: Path) -> rdf.Store:
    return rdf.Store(folder)
