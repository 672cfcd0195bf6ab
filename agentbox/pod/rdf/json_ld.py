"""JSON-LD as triples.

pyoxigraph reads a document that holds all its terms. It has no way to load a context, so one that
names a context is first expanded by PyLD, whose loader has only the bundled ones.
"""

import copy
import warnings
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec
from pyoxigraph import Literal, Quad, RdfFormat, parse

from agentbox.core.offload.cost import costly, needs
from agentbox.errors import Unprocessable
from agentbox.pod.rdf import contexts

MAX_JSON_DEPTH = 100

_CHEAP_DEPTH = 10
_CHEAP_CONTEXTS = 4
_NESTED = (dict, list)

warnings.filterwarnings("ignore", module="pyld")  # They are about a document, and not for the log.


@dataclass
class Survey:
    """The contexts that a document has anywhere in it."""

    inline: list[contexts.Context] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    imported: list[str] = field(default_factory=list)


def quads(body: bytes, url: str) -> list[Quad]:
    """Raises `SyntaxError` or `ValueError` for what is not JSON-LD."""
    document = msgspec.json.decode(body)
    return surveyed_quads(msgspec.json.encode(document), url, survey(document))


def surveyed_quads(body: bytes, url: str, found: Survey) -> list[Quad]:
    """As `quads`, for a document that has no contexts but those `found`."""
    base: str | None = url
    if found.named or found.imported:
        body, base = msgspec.json.encode(_expanded(msgspec.json.decode(body), url, found)), None
    parsed = parse(body, RdfFormat.JSON_LD, base_iri=base)
    if b"@direction" not in body:
        return list(parsed)
    return [_without_direction(quad) for quad in parsed]


def survey(document: Any) -> Survey:
    found = Survey()
    if isinstance(document, _NESTED):
        _survey(document, 0, found)
    return found


def _survey(node: Any, depth: int, found: Survey) -> None:
    if depth > MAX_JSON_DEPTH:
        raise Unprocessable(f"JSON-LD may nest {MAX_JSON_DEPTH} levels deep. Flatten it.")
    if depth > _CHEAP_DEPTH:
        costly()
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if key == "@context":
            listed = value if isinstance(value, list) else [value]
            # An inner context is processed again for each node that it covers.
            if depth or len(listed) > _CHEAP_CONTEXTS:
                costly()
            found.inline += [context for context in listed if isinstance(context, dict)]
            found.named += [context for context in listed if isinstance(context, str)]
        elif key == "@import" and isinstance(value, str):
            found.imported.append(value)
        if isinstance(value, _NESTED) and key != "@value":
            _survey(value, depth + 1, found)


def _without_direction(quad: Quad) -> Quad:
    """RDF 1.1 has none, and JSON-LD's algorithm leaves it out unless it is asked for."""
    value = quad.object
    if not isinstance(value, Literal) or value.direction is None:
        return quad
    text = Literal(value.value, language=value.language)
    return Quad(quad.subject, quad.predicate, text, quad.graph_name)


def _expanded(document: Any, url: str, found: Survey) -> Any:
    needs("pyld")
    from pyld import ContextResolver, jsonld

    # Documents share nothing but the bundled contexts, and not even those with one that imports:
    # PyLD merges the importer's terms into what it has cached, which would change other documents.
    shared = [] if found.imported else filter(contexts.bundled, found.named)
    try:
        resolver = ContextResolver({name: _cache_entry(name) for name in shared}, _load)
        options = {"base": url, "documentLoader": _load, "contextResolver": resolver}
        return jsonld.expand(document, options)
    except Exception as error:  # On odd input it also raises TypeError, KeyError and the like.
        for name in (*found.named, *found.imported):
            _terms_at(name)  # The likeliest cause, which PyLD's message hides.
        raise SyntaxError(error.args[0] if error.args else "it cannot be expanded") from None


@lru_cache(maxsize=32)
def _cache_entry(url: str) -> Any:
    """It remembers how the context was processed, which takes far longer than a document."""
    from pyld import ContextResolver

    cache: dict[str, Any] = {}
    ContextResolver(cache, _load).resolve({}, url, url)
    return cache[url]


def _load(url: str, options: object = None) -> dict[str, Any]:
    document = {"@context": copy.deepcopy(_terms_at(url))}
    return {"contextUrl": None, "documentUrl": url, "document": document, "tag": "static"}


def _terms_at(url: str) -> contexts.Context:
    if (terms := contexts.bundled(url)) is None:
        raise Unprocessable(
            f"The JSON-LD context {url!r:.200} is not bundled, and contexts are never "
            "fetched. Write its terms into the document's @context."
        )
    return terms
