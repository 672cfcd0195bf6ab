"""What the pod asks of RDF when it writes. Arguments and results can cross to the worker."""

import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import urljoin

from pyoxigraph import NamedNode, Quad

from agentbox.api.pod import Member
from agentbox.errors import Conflict, Invalid, Unprocessable
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.base_url_rewrite import portable_agent, portable_group
from agentbox.pod.paths import Location
from agentbox.pod.rdf import patch_syntax, spelling, syntax
from agentbox.pod.rdf.json_ld_edit import Editable

_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_CONTAINS = "http://www.w3.org/ns/ldp#contains"
_MEMBER_METADATA = {
    "http://purl.org/dc/terms/modified",
    "http://www.w3.org/ns/posix/stat#mtime",
    "http://www.w3.org/ns/posix/stat#size",
}
_STAT = "http://www.w3.org/ns/posix/stat#"
_OF_A_MEDIA_TYPE = re.compile(r"http://www\.w3\.org/ns/iana/media-types/([\w.+/-]{1,255})#Resource")
_MODES = {wac.NAMESPACE + mode: mode for mode in wac.MODES}


def patch_modes(body: bytes, media_type: str, url: str) -> list[str]:
    """The access that a patch needs beyond Append, which even an empty one may use to create."""
    changes = patch_syntax.read(body, media_type, url)
    if any(change.deletes for change in changes):
        return [wac.READ, wac.WRITE]
    return [wac.READ] if any(change.where for change in changes) else []


def patched(
    target: bytes, target_type: str, body: bytes, media_type: str, where: Location
) -> bytes:
    changes = patch_syntax.read(body, media_type, where.url)
    if target_type == media.JSON_LD:
        editable = Editable(target, where)
        return editable.with_quads(spelling.apply(changes, editable.quads, where))
    document = syntax.read(target, target_type, where.url)
    document.quads = spelling.apply(changes, document.quads, where)
    written = syntax.write_portably(document, target_type, where)
    return syntax.comments(target, target_type) + written


def container_statements(
    body: bytes, media_type: str, listing: bytes, where: Location, *, whole: bool
) -> bytes:
    """What a new description of a container says beyond the listing, which the server manages.

    A description that is not `whole` may leave the listing out, but not a part of its members.
    """
    document = syntax.read(body, media_type, where.url)
    managed = set(syntax.read(listing, media.TURTLE, where.url).quads)
    containment = {quad for quad in managed if quad.predicate.value == _CONTAINS}
    members = {quad.object for quad in containment}
    container = NamedNode(where.url)

    def is_managed(quad: Quad) -> bool:
        if quad.predicate.value == _CONTAINS:
            return quad.subject == container
        return quad.predicate.value in _MEMBER_METADATA and quad.subject in members

    given = {spelling.canonical(quad, where): quad for quad in document.quads}
    own = [quad for quad in given if quad not in managed]
    document.quads = [given[quad] for quad in own]
    required = containment if containment & given.keys() else set()
    if whole:
        required = managed
    if not required <= given.keys() or any(map(is_managed, own)):
        raise Conflict(
            "The server manages a container's ldp:contains triples and its members' metadata. "
            "Create or delete the members instead."
        )
    if any(quad.graph_name != syntax.DEFAULT_GRAPH for quad in document.quads):
        raise Unprocessable("A container's description cannot hold named graphs. Remove them.")
    return syntax.write_portably(document, media.TURTLE, where) if document.quads else b""


def members(listing: bytes, url: str, container: str) -> list[Member]:
    """What another box says is in its container at `url`, which has the path `container`."""
    contained: list[str] = []
    types: dict[str, str] = {}
    sizes: dict[str, int] = {}
    times: dict[str, int] = {}
    numbers = {f"{_STAT}size": sizes, f"{_STAT}mtime": times}
    for quad in syntax.turtle_quads(listing, url):
        subject, value = getattr(quad.subject, "value", ""), getattr(quad.object, "value", "")
        subject, predicate = sys.intern(subject), quad.predicate.value
        if predicate == _CONTAINS and subject == url:
            contained.append(sys.intern(value))
        elif predicate == _TYPE and (match := _OF_A_MEDIA_TYPE.fullmatch(value)):
            types.setdefault(subject, sys.intern(match[1]))
        elif predicate in numbers and re.fullmatch("[0-9]{1,11}", value):
            numbers[predicate].setdefault(subject, int(value))
    found = {}
    for iri in contained:
        with suppress(Invalid):
            path = paths.canonical(container + iri.removeprefix(paths.parent(iri)))
            content_type = types.get(iri) or media.likely(path)
            found[path] = Member(path, content_type, sizes.get(iri, 0), times.get(iri, 0))
    return [found[path] for path in sorted(found) if paths.parent(path) == container]


def acl_rules(
    body: bytes, media_type: str, where: Location, bases: Sequence[str]
) -> tuple[wac.Rule, ...]:
    """The authorizations in an ACL that bear on its own resource."""
    nodes: dict[object, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    conditions: dict[object, set[object]] = defaultdict(set)
    for quad in syntax.read(body, media_type, where.url).quads:
        if quad.graph_name == syntax.DEFAULT_GRAPH:
            values = nodes[quad.subject][quad.predicate.value.removeprefix(wac.NAMESPACE)]
            values.update([quad.object.value] if isinstance(quad.object, NamedNode) else [])
            if quad.predicate.value == f"{wac.NAMESPACE}condition":
                conditions[quad.subject].add(quad.object)
            elif quad.predicate.value == f"{wac.NAMESPACE}costSats":
                values.add(getattr(quad.object, "value", ""))
    subject = paths.subject(where.path)
    container = paths.as_container(subject)
    rules = (
        wac.Rule(
            name=(isinstance(node, NamedNode) and node.value.partition("#")[2]) or "rule",
            modes=frozenset(_MODES[mode] for mode in facts["mode"] if mode in _MODES),
            access_to=_names(facts["accessTo"], where.at(subject), bases),
            default=any(_names(facts["default"], where.at(p), bases) for p in {subject, container}),
            agents=frozenset(portable_agent(agent, bases) for agent in facts["agent"]),
            groups=frozenset(portable_group(group, bases) for group in facts["agentGroup"]),
            classes=frozenset(facts["agentClass"]),
            origins=frozenset(origin.lower().removesuffix("/") for origin in facts["origin"]),
            price=price,
        )
        for node, facts in nodes.items()
        if f"{wac.NAMESPACE}Authorization" in facts[_TYPE]
        and (price := _price([nodes.get(name, {}) for name in conditions[node]])) is not None
    )
    return tuple(rule for rule in rules if rule.modes and (rule.access_to or rule.default))


def _price(conditions: Sequence[Mapping[str, set[str]]]) -> int | None:
    """`None` for any other condition, since ignoring one would grant more than its author meant."""
    if not all(f"{wac.NAMESPACE}PaymentCondition" in facts.get(_TYPE, ()) for facts in conditions):
        return None
    costs = [cost for facts in conditions for cost in facts.get("costSats") or [""]]
    if len(costs) > 1 or not all(re.fullmatch("[0-9]{1,15}", cost) for cost in costs):
        raise Unprocessable("A priced rule needs one acl:costSats, a whole number of satoshis.")
    return int(costs[0]) if costs else 0


def _names(iris: set[str], target: Location, bases: Sequence[str]) -> bool:
    """Whether an IRI names the resource: as its URL, or as a path from the pod's root."""
    hosts = [urljoin(base, "/")[:-1] for base in bases]
    candidates = {iri for iri in iris if "#" not in iri and "?" not in iri}
    candidates |= {
        target.root + iri.removeprefix(host)
        for iri in candidates
        for host in hosts
        if iri.startswith(f"{host}/")
    }
    found = (paths.locate(iri, [*bases, *hosts]) for iri in candidates)
    return any(where and where.name == target.name for where in found)
