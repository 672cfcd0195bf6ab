"""What a WebID profile says. These jobs can cross to the worker."""

from pyoxigraph import NamedNode

from agentbox.pod.rdf import syntax


def with_predicate(body: bytes, media_type: str, url: str, predicate: str) -> frozenset[str]:
    """Whatever their subject, graph or kind of value, since other servers overlook those."""
    quads = syntax.read(body, media_type, url).quads
    return frozenset(str(quad) for quad in quads if quad.predicate.value == predicate)


def about(body: bytes, media_type: str, url: str, subject: str) -> dict[str, frozenset[str]]:
    """The values of each of a subject's properties."""
    found: dict[str, frozenset[str]] = {}
    for quad in syntax.read(body, media_type, url).quads:
        if quad.subject == NamedNode(subject) and isinstance(quad.object, NamedNode):
            before = found.get(quad.predicate.value, frozenset())
            found[quad.predicate.value] = before | {quad.object.value}
    return found
