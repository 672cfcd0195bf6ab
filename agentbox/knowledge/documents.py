"""A concept's document, as pure functions. What someone else has added to it is kept."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256

from pyoxigraph import Literal, NamedNode, Quad

from agentbox.api import knowledge as api
from agentbox.errors import Invalid, NotFound
from agentbox.knowledge import names
from agentbox.pod import media
from agentbox.pod.paths import Location
from agentbox.pod.rdf import syntax


def _term(name: str) -> NamedNode:
    prefix, local = name.split(":")
    return NamedNode(names.PREFIXES[prefix] + local)


TYPE, CONCEPT = _term("rdf:type"), _term("skos:Concept")
LABEL, ALT_LABEL = _term("skos:prefLabel"), _term("skos:altLabel")
DEFINITION, DOMAIN = _term("skos:definition"), _term("kg:domain")
PHYSICALITY, ROLE = _term("kg:physicality"), _term("kg:role")
AUTHOR, SOURCE = _term("prov:wasAttributedTo"), _term("prov:wasDerivedFrom")
CREATED, MODIFIED = _term("prov:generatedAtTime"), _term("dcterms:modified")
_NO_LINKS = {TYPE, AUTHOR, SOURCE}
_WRITTEN_PREFIXES = {k: v for k, v in names.PREFIXES.items() if k not in ("rdfs", "owl")}


def added(
    body: bytes, media_type: str, where: Location, order: api.AddConcept, author: str, now: str
) -> tuple[bytes, api.Concept]:
    """The document in Turtle with the order applied, and the concept that it then describes."""
    it = _subject(where)
    by = NamedNode(author)
    at = Literal(now, datatype=_term("xsd:dateTime"))
    document = syntax.read(body, media_type, where.url)
    had = {quad.predicate for quad in document.quads if quad.subject == it}
    given = {DEFINITION: order.definition, PHYSICALITY: order.physicality, ROLE: order.role}
    replaced = {name: Literal(text.strip()) for name, text in given.items() if text is not None}
    replaced[MODIFIED] = at
    if order.definition is not None or LABEL not in had:
        replaced[LABEL] = Literal(" ".join(order.term.split()))
    if CREATED not in had:
        replaced |= {CREATED: at, DOMAIN: Literal(names.domain_label(order.domain))}

    quads = [q for q in document.quads if q.subject != it or q.predicate not in replaced]
    quads += [Quad(it, TYPE, CONCEPT), Quad(it, AUTHOR, by)]
    quads += [Quad(it, name, value) for name, value in replaced.items() if value.value]
    quads += [Quad(it, ALT_LABEL, Literal(term.strip())) for term in order.alt_terms]
    quads += [Quad(it, SOURCE, _iri(source.strip())) for source in order.sources]
    known = set(quads)
    for link in order.links:
        if (stated := _link(where, order.domain, link)) not in known:
            quads += [stated, *_provenance(where, stated, by, at)]
    document.quads = sorted(dict.fromkeys(quads), key=lambda quad: str(quad.subject))
    written = _written(document, where, syntax.comments(body, media_type))
    return written, concept(it, document.quads)


def unlinked(
    body: bytes, media_type: str, where: Location, order: api.RemoveLink
) -> tuple[bytes, api.Removed]:
    document = syntax.read(body, media_type, where.url)
    stated = _link(where, order.domain, order.link)
    if stated not in document.quads:
        raise NotFound(f"{order.term!r} has no such link. `agentbox kg ls` shows its links.")
    about = _statement(where, stated)
    document.quads = [quad for quad in document.quads if quad != stated and quad.subject != about]
    return _written(document, where, syntax.comments(body, media_type)), api.Removed(where.path)


def described(body: bytes, media_type: str, where: Location) -> api.Concept:
    return concept(_subject(where), syntax.read(body, media_type, where.url).quads)


def concept(it: NamedNode, quads: Iterable[Quad]) -> api.Concept:
    values: defaultdict[NamedNode, list[str]] = defaultdict(list)
    for quad in quads:
        if quad.subject == it and isinstance(quad.object, Literal | NamedNode):
            values[quad.predicate].append(quad.object.value)
    return api.Concept(
        id=it.value,
        term=min(values[LABEL], default=_ending(it)),
        definition=min(values[DEFINITION], default=""),
        domain=min(values[DOMAIN], default=api.DEFAULT_DOMAIN),
        physicality=min(values[PHYSICALITY], default=None),
        role=min(values[ROLE], default=None),
        alt_terms=sorted(values[ALT_LABEL]),
        authors=sorted(values[AUTHOR]),
        modified=max(values[MODIFIED], default=None),
    )


def links(it: NamedNode, quads: Iterable[Quad]) -> Iterator[api.Link]:
    for quad in quads:
        if isinstance(target := quad.object, NamedNode) and quad.predicate not in _NO_LINKS:
            yield api.Link(it.value, _ending(quad.predicate), target.value, quad.predicate.value)


def _subject(where: Location) -> NamedNode:
    return NamedNode(where.url + names.FRAGMENT)


def _link(where: Location, domain: str, link: api.NewLink) -> Quad:
    if names.is_iri(target := link.target.strip()):
        node = _iri(target)
    else:
        node = _subject(where.at(names.path_of(link.domain or domain, target)))
    return Quad(_subject(where), _iri(names.predicate(link.relation)), node)


def _statement(where: Location, stated: Quad) -> NamedNode:
    # Without the pod's URL, which changes when the box moves.
    said = f"{stated.predicate} {stated.object}".replace(where.root, "")
    return NamedNode(f"{where.url}#link-{sha256(said.encode()).hexdigest()[:12]}")


def _provenance(where: Location, stated: Quad, by: NamedNode, at: Literal) -> list[Quad]:
    about = _statement(where, stated)
    return [
        Quad(about, TYPE, _term("rdf:Statement")),
        Quad(about, _term("rdf:subject"), stated.subject),
        Quad(about, _term("rdf:predicate"), stated.predicate),
        Quad(about, _term("rdf:object"), stated.object),
        Quad(about, AUTHOR, by),
        Quad(about, CREATED, at),
    ]


def _written(document: syntax.Document, where: Location, comments: bytes) -> bytes:
    document.prefixes = {**document.prefixes, **_WRITTEN_PREFIXES}
    return comments + syntax.write_portably(document, media.TURTLE, where)


def _iri(text: str) -> NamedNode:
    try:
        return NamedNode(text)
    except ValueError as error:
        raise Invalid(
            f"{text!r:.200} is not an absolute IRI: {error}. Give a URL or a URN."
        ) from None


def _ending(node: NamedNode) -> str:
    return re.split("[#/:]", node.value.rstrip("#/"))[-1]
