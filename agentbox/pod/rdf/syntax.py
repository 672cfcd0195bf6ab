"""Reading and writing Turtle, JSON-LD and N-Triples."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pyoxigraph import DefaultGraph, NamedNode, Quad, RdfFormat, parse, serialize

from agentbox.core.offload.cost import costly
from agentbox.errors import Invalid, Unprocessable
from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.pod.rdf import json_ld, rdfa

# What may be parsed on the event loop: a few milliseconds at worst.
CHEAP_BYTES = 16 * 1024

DEFAULT_GRAPH = DefaultGraph()
_FORMATS = {
    media.TURTLE: RdfFormat.TURTLE,
    media.JSON_LD: RdfFormat.JSON_LD,
    media.N_TRIPLES: RdfFormat.N_TRIPLES,
    media.N3_PATCH: RdfFormat.N3,
}
# Where the writer, which takes only absolute IRIs, puts those that may be relative. It escapes
# each quote inside a string.
_WRITTEN_IRIS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|<([^<>"]*+)(?=>)')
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
            return Document(json_ld.quads(body, url))
        parser = parse(body, _FORMATS[media_type], base_iri=url)
        return Document(list(parser), parser.prefixes)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise invalid(media_type, error) from None


def turtle_quads(body: bytes, url: str) -> Iterator[Quad]:
    """For a long document, whose quads would take many times its size."""
    if len(body) > CHEAP_BYTES:
        costly()
    try:
        yield from parse(body.removeprefix(codecs.BOM_UTF8), RdfFormat.TURTLE, base_iri=url)
    except (SyntaxError, ValueError) as error:
        raise invalid(media.TURTLE, error) from None


def invalid(media_type: str, error: Exception) -> Invalid:
    return Invalid(f"This is not valid {media_type}: {error}. Correct its syntax.")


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
    """Turtle has the IRIs inside the pod as relative ones, so that no host name is stored."""
    if media_type != media.TURTLE:
        return write(document.quads, media_type, {})
    inside = f"{where.root}/"

    def portable(found: re.Match[bytes]) -> bytes:
        iri = (found[1] or b"").decode()
        if where.path == paths.PROFILE and iri == f"{where.base}/":  # The box, as its issuer.
            return b"<../../../"
        if not iri.startswith(inside):
            return found[0]
        return b"<" + paths.relative(iri.removeprefix(where.root), where.path).encode()

    prefixes = {
        name: iri
        for name, iri in document.prefixes.items()
        if iri.endswith("#") or not (iri.startswith(inside) or inside.startswith(iri))
    }
    return _WRITTEN_IRIS.sub(portable, write(document.quads, media_type, prefixes))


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
