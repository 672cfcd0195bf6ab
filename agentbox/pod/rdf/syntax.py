"""Reading and writing Turtle, JSON-LD and N-Triples."""

import codecs
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from pyoxigraph import DefaultGraph, NamedNode, Quad, RdfFormat, parse, serialize

from agentbox.errors import Invalid, Unprocessable
from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.pod.rdf import contexts, rdfa
from agentbox.pod.rdf.cost import costly

MAX_JSON_DEPTH = 100

# What may be parsed on the event loop: a few milliseconds at worst.
CHEAP_BYTES = 16 * 1024
_CHEAP_JSON_DEPTH = 10
_CHEAP_CONTEXTS = 4
_NESTED = (dict, list)

DEFAULT_GRAPH = DefaultGraph()
_FORMATS = {
    media.TURTLE: RdfFormat.TURTLE,
    media.JSON_LD: RdfFormat.JSON_LD,
    media.N_TRIPLES: RdfFormat.N_TRIPLES,
    media.N3_PATCH: RdfFormat.N3,
}
# Where the writer, which takes only absolute IRIs, puts those that may be relative. It escapes
# each quote inside a string. JSON-LD never resolves a property against the document's address.
_WRITTEN_IRIS = {
    media.TURTLE: re.compile(rb'"(?:[^"\\]++|\\.)*+"|(<)([^<>"]*+)(?=>)'),
    media.JSON_LD: re.compile(rb'("@id":")([^"]*+)'),
}
# In valid Turtle, a # starts a comment unless it is in a string or an IRI, or is escaped.
_UP_TO_A_COMMENT = re.compile(
    rb"""(?: [^"'<\#\\]++ | << | <[^>]*+> | \\.
        | "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{3} | " (?: [^"\\]++ | \\. )*+ "
        | '{3} (?: [^'\\]++ | \\. | '(?!'') )*+ '{3} | ' (?: [^'\\]++ | \\. )*+ '
    )*+ (\#[^\r\n]*+)?""",
    re.VERBOSE,
)


@dataclass
class Document:
    quads: list[Quad] = field(default_factory=list)
    prefixes: Mapping[str, str] = field(default_factory=dict)


def read(body: bytes, media_type: str, url: str) -> Document:
    if len(body) > CHEAP_BYTES:
        costly()
    if not (body := body.removeprefix(codecs.BOM_UTF8)).strip():
        return Document()
    try:
        if media_type == media.JSON_LD:
            body = _with_contexts_inlined(body)
        parser = parse(body, _FORMATS[media_type], base_iri=url)
        return Document(list(parser), parser.prefixes)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise Invalid(f"This is not valid {media_type}: {error}. Correct its syntax.") from None


def comments(body: bytes, media_type: str) -> bytes:
    """The comments of a valid document, a line each, which parsing and writing it would lose."""
    found = _UP_TO_A_COMMENT.findall(body) if media_type != media.JSON_LD else []
    return b"".join(comment + b"\n" for comment in found if comment)


def write(quads: Iterable[Quad], media_type: str, prefixes: Mapping[str, str]) -> bytes:
    # Only Turtle gains from prefixes, and the JSON-LD writer would not apply them.
    used = dict(prefixes) if media_type == media.TURTLE else None
    try:
        return serialize(quads, format=_FORMATS[media_type], prefixes=used) or b""
    except (OSError, ValueError) as error:
        raise Unprocessable(f"These triples cannot be written as {media_type}: {error}.") from None


def write_portably(document: Document, media_type: str, where: Location) -> bytes:
    """Write the IRIs inside the pod as relative ones, so that no host name is stored."""
    if media_type == media.N_TRIPLES:  # It has no relative IRIs.
        return write(document.quads, media_type, {})
    inside = f"{where.root}/"

    def portable(found: re.Match[bytes]) -> bytes:
        if not (iri := (found[2] or b"").decode()).startswith(inside):
            return found[0]
        return found[1] + paths.relative(iri.removeprefix(where.root), where.path).encode()

    prefixes = {
        name: iri
        for name, iri in document.prefixes.items()
        if iri.endswith("#") or not (iri.startswith(inside) or inside.startswith(iri))
    }
    return _WRITTEN_IRIS[media_type].sub(portable, write(document.quads, media_type, prefixes))


def convert(body: bytes, source: str, target: str, url: str) -> bytes:
    if source in media.RDFA:
        body = rdfa.as_n_triples(body, source, url)
        source = media.N_TRIPLES
    document = read(body, source, url)
    if target != media.JSON_LD and any(q.graph_name != DEFAULT_GRAPH for q in document.quads):
        raise Unprocessable(f"The document has named graphs, which {target} cannot hold.")
    return write(document.quads, target, document.prefixes if source == media.TURTLE else {})


def objects(body: bytes, media_type: str, url: str, predicate: str) -> dict[str, frozenset[str]]:
    """For each subject that has the property, the IRIs that are its values."""
    found: dict[str, set[str]] = {}
    for quad in read(body, media_type, url).quads:
        subject, value = quad.subject, quad.object
        if (
            quad.predicate.value == predicate
            and quad.graph_name == DEFAULT_GRAPH
            and isinstance(subject, NamedNode)
            and isinstance(value, NamedNode)
        ):
            found.setdefault(subject.value, set()).add(value.value)
    return {subject: frozenset(values) for subject, values in found.items()}


def _with_contexts_inlined(body: bytes) -> bytes:
    """The parser loads no contexts, so each reference is replaced by its bundled terms."""
    document = msgspec.json.decode(body)
    if isinstance(document, _NESTED):
        _inline_contexts(document, 0)
    return msgspec.json.encode(document)


def _inline_contexts(node: Any, depth: int) -> None:
    if depth > MAX_JSON_DEPTH:
        raise Unprocessable(f"JSON-LD may nest {MAX_JSON_DEPTH} levels deep. Flatten it.")
    if depth > _CHEAP_JSON_DEPTH:
        costly()
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if key != "@value" and isinstance(value, _NESTED):
            _inline_contexts(value, depth + 1)
        if key == "@context":
            listed = value if isinstance(value, list) else [value]
            # An inner context is processed again for each node that it covers.
            if depth or len(listed) > _CHEAP_CONTEXTS:
                costly()
            node[key] = [_resolved(context) for context in listed]


def _resolved(context: Any) -> Any:
    if isinstance(context, dict) and "@import" in context:
        return _resolved(str(context.pop("@import"))) | context
    if not isinstance(context, str):
        return context
    if (terms := contexts.bundled(context)) is None:
        raise Unprocessable(
            f"The JSON-LD context {context!r:.200} is not bundled, and contexts are never "
            "fetched. Write its terms into the document's @context."
        )
    return terms
