"""Adding and removing triples in a JSON-LD document where they stand, so that the rest stays.

Nothing here decides what JSON-LD means. It guesses spellings from the contexts' terms, has the
processor read each guess, and has it read the whole result if more may have changed.
"""

import codecs
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from pyoxigraph import BlankNode, Literal, NamedNode, Quad

from agentbox.core.offload.cost import costly
from agentbox.errors import Invalid, Unprocessable
from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.pod.rdf import contexts, json_ld, syntax

_CHEAP_GUESSES = 40
_MARK = f"x{secrets.token_hex(8)}:node"
"""As a property it makes the processor tell each object's subject. It is also a guess's subject."""
_MARK_NODE = NamedNode(_MARK)
_TYPE = NamedNode("http://www.w3.org/1999/02/22-rdf-syntax-ns#type")
_NESTED = (dict, list)
_MAPS = {"@language", "@index", "@id", "@type"}
_NATIVE = {
    f"{contexts.XSD}integer": re.compile("0|-?[1-9][0-9]{0,14}"),
    f"{contexts.XSD}boolean": re.compile("true|false"),
}
_DECODER = msgspec.json.Decoder(dict | list, float_hook=msgspec.Raw)  # So 1.50 stays 1.50.

Members = dict[str, Any]


@dataclass
class _Object:
    """A JSON object, and the way to it."""

    members: Members
    parent: "_Object | None" = None
    keys: tuple[str, ...] = ()
    """From the parent: a member's name, and then a map's key if that member is a map."""
    subject: Any = None
    """Only a node of the default graph has one."""


class Editable:
    def __init__(self, body: bytes, where: Location) -> None:
        if len(body) > syntax.CHEAP_BYTES:
            costly()
        self._body = body = body.removeprefix(codecs.BOM_UTF8).strip()
        self._where = where
        try:
            self._root: Any = _DECODER.decode(body or b"[]")
        except (ValueError, RecursionError) as error:
            raise syntax.invalid(media.JSON_LD, error) from None
        self._survey = json_ld.survey(self._root)
        self._terms = _terms_of(self._survey)
        self._meanings = {term: _iri_in(each) or term for term, each in self._terms.items()}
        self._aliases = {term: meant for term, meant in self._meanings.items() if meant[:1] == "@"}
        self._objects: list[_Object] = []
        self._find(self._root, None, ())
        self._guesses = 0
        self._lists_made: list[tuple[Members, str]] = []
        self._unlinked: list[_Object] = []
        self.quads = self._read_with_subjects()

    def with_quads(self, wanted: Sequence[Quad]) -> bytes:
        old, new = set(self.quads), set(wanted)
        # First, so that a value that is replaced keeps its place.
        confirmed = [self._add(quad) for quad in wanted if quad not in old]
        for quad in (removed := old - new):
            self._remove(quad)
        self._tidy()
        body = msgspec.json.encode(self._root)
        if (removed or not all(confirmed)) and not _are_alike(set(self._read(body)), new):
            raise Unprocessable(
                "This patch cannot be made without changing more of the JSON-LD document than it "
                "names, as in a list or under @reverse. Change the document, and PUT it whole."
            )
        indented = re.search(rb"\n([ \t]+)", self._body)
        return msgspec.json.format(body, indent=len(indented[1])) + b"\n" if indented else body

    def _read(self, body: bytes) -> list[Quad]:
        try:
            return json_ld.surveyed_quads(body, self._where.url, self._survey)
        except (SyntaxError, ValueError) as error:
            raise syntax.invalid(media.JSON_LD, error) from None

    def _keyword(self, key: str) -> str:
        """What a member's name stands for, if that is a keyword."""
        return self._aliases.get(key, key)

    def _is_map(self, key: str) -> bool:
        definition = self._terms.get(key)
        container = definition.get("@container") if isinstance(definition, dict) else None
        is_map = any(kind in _MAPS for kind in _listed(container) if isinstance(kind, str))
        return is_map or self._keyword(key) in ("@reverse", "@nest")

    def _is_json(self, key: str) -> bool:
        definition = self._terms.get(key)
        return isinstance(definition, dict) and definition.get("@type") == "@json"

    def _find(self, value: Any, parent: _Object | None, keys: tuple[str, ...]) -> None:
        if isinstance(value, list):
            for item in value:
                self._find(item, parent, keys)
        elif isinstance(value, dict):
            self._find_in(_Object(value, parent, keys))

    def _find_in(self, found: _Object) -> None:
        keywords = set(map(self._keyword, found.members))
        if "@value" in keywords:
            return
        is_wrapper = "@graph" in keywords and "@id" not in keywords
        if not is_wrapper and keywords.isdisjoint(("@list", "@set")):
            self._objects.append(found)
        for key, member in found.members.items():
            if key == "@context" or not isinstance(member, _NESTED) or self._is_json(key):
                continue
            if isinstance(member, dict) and self._is_map(key):
                for name, entry in member.items():
                    self._find(entry, found, (key, name))
            else:
                self._find(member, found, (key,))

    def _read_with_subjects(self) -> list[Quad]:
        for number, each in enumerate(self._objects):
            each.members[_MARK] = number
        marked = self._read(msgspec.json.encode(self._root))
        for each in self._objects:
            del each.members[_MARK]
        quads = []
        for quad in marked:
            if quad.predicate != _MARK_NODE:
                quads.append(quad)
            elif quad.graph_name == syntax.DEFAULT_GRAPH and isinstance(quad.object, Literal):
                self._objects[int(quad.object.value)].subject = quad.subject
        return quads

    @cached_property
    def _by_subject(self) -> dict[Any, list[_Object]]:
        found: dict[Any, list[_Object]] = {}
        for each in self._objects:
            found.setdefault(each.subject, []).append(each)
        return found

    @cached_property
    def _subjects(self) -> dict[int, Any]:
        return {id(each.members): each.subject for each in self._objects}

    def _says(self, node: _Object, key: str, value: Any, predicate: NamedNode, term: Any) -> bool:
        """Whether a member would mean that, under all the contexts that apply to the node."""
        self._guesses += 1
        if self._guesses > _CHEAP_GUESSES:
            costly()
        kept = ("@context",) if predicate == _TYPE else ("@context", "@type")
        alone = self._only(node, kept) | {"@id": _MARK, key: value}
        while node.parent:
            for name in reversed(node.keys):
                alone = {name: alone}
            node = node.parent
            alone = self._only(node, ("@context", "@type")) | alone
        try:
            return Quad(_MARK_NODE, predicate, term) in self._read(msgspec.json.encode(alone))
        except Invalid:
            return False

    def _only(self, node: _Object, keywords: tuple[str, ...]) -> Members:
        return {key: value for key, value in node.members.items() if self._keyword(key) in keywords}

    def _add(self, quad: Quad) -> bool:
        """Whether the processor has confirmed the new value, and it can affect no other."""
        node = self._node(quad.subject)
        is_node = len(node.members) > 1  # A bare reference may be read under another context.
        key, value, confirmed = self._spelling(node, quad.predicate, quad.object)
        members = node.members
        if members.get(key) is None:
            members[key] = value
        elif isinstance(members[key], list):
            members[key].append(value)
        else:
            members[key] = [members[key], value]
            self._lists_made.append((members, key))
        is_plain = not isinstance(quad.object, BlankNode) and not self._is_json(key)
        return confirmed and is_node and is_plain and quad.predicate != _TYPE

    def _node(self, subject: Any) -> _Object:
        """The object that says the most about a subject, or a new one."""
        if subject not in self._by_subject:
            members = {self._alias("@id"): self._reference(subject)}
            self._by_subject[subject] = [self._put_at_the_top(members)]
        return max(self._by_subject[subject], key=lambda each: len(each.members))

    def _put_at_the_top(self, members: Members) -> _Object:
        root = self._root
        if isinstance(root, list):
            root.append(members)
            return _Object(members)
        keys = {self._keyword(key): key for key in root}
        is_wrapper = keys.keys() <= {"@context"} or ("@graph" in keys and "@id" not in keys)
        keyword = "@graph" if is_wrapper else "@included"
        key = keys.get(keyword, keyword)
        root[key] = _listed(root.get(key))
        root[key].append(members)
        return _Object(members, _Object(root), (key,))

    def _alias(self, keyword: str) -> str:
        """As the document's own top spells it, since an alias may hold only in a part."""
        top = self._root if isinstance(self._root, dict) else {}
        return next((key for key in top if self._keyword(key) == keyword), keyword)

    def _spelling(self, node: _Object, predicate: NamedNode, term: Any) -> tuple[str, Any, bool]:
        """The member that says it most as the document would, and whether that is confirmed."""
        if predicate == _TYPE and isinstance(term, NamedNode):
            key = next(iter(self._only(node, ("@type",))), self._alias("@type"))
            for name in [*self._names(term.value), self._reference(term)]:
                if self._says(node, key, name, predicate, term):
                    return key, name, True
            return key, term.value, False
        values = self._values(term)
        keys = sorted(self._names(predicate.value), key=lambda key: key not in node.members)
        for key in [*keys, predicate.value]:
            for value in [] if self._is_map(key) else values:
                if self._says(node, key, value, predicate, term):
                    return key, value, True
        return predicate.value, values[-1], False

    def _names(self, iri: str) -> list[str]:
        """Terms and compact IRIs that may stand for an IRI."""
        whole, prefixed = [], []
        for term, meant in self._meanings.items():
            if term == "@vocab":
                whole += [iri.removeprefix(meant)] if iri.startswith(meant) else []
            elif iri.endswith(meant.rpartition(":")[2] or " "):
                whole.append(term)
            elif iri.startswith(meant):
                prefixed.append(f"{term}:{iri.removeprefix(meant)}")
        return whole + prefixed

    def _values(self, term: Any) -> list[Any]:
        """Ways to write a value. The last means the same in every context."""
        if isinstance(term, NamedNode | BlankNode):
            reference = self._reference(term)
            return [reference, {self._alias("@id"): reference}]
        if not isinstance(term, Literal):
            raise Unprocessable("JSON-LD cannot hold a triple as a value. Use Turtle for that.")
        text, datatype = term.value, term.datatype.value
        if term.language:
            return [text, {"@value": text, "@language": term.language}]
        if datatype == f"{contexts.XSD}string":
            return [text, {"@value": text}]
        is_native = datatype in _NATIVE and _NATIVE[datatype].fullmatch(text)
        return [msgspec.Raw(text) if is_native else text, {"@value": text, "@type": datatype}]

    def _reference(self, term: Any) -> str:
        """An IRI in the pod is relative, so that no host name is stored."""
        if isinstance(term, BlankNode):
            for node in self._by_subject.get(term, []):
                if not self._only(node, ("@id",)):
                    node.members["@id"] = str(term)
            return str(term)
        iri: str = term.value
        where = self._where
        if "@base" in self._terms or not iri.startswith(f"{where.root}/"):
            return iri
        return paths.relative(iri.removeprefix(where.root), where.path)

    def _remove(self, quad: Quad) -> None:
        for node in self._by_subject.get(quad.subject, []):
            for holder, name, keys in list(self._places(node)):
                items = _listed(holder[name])
                kept = [item for item in items if not self._goes(node, keys, item, quad)]
                if isinstance(holder[name], list):
                    holder[name][:] = kept
                elif items and not kept:
                    del holder[name]

    def _places(self, node: _Object) -> Iterator[tuple[Members, str, tuple[str, ...]]]:
        """Where a node's values are: the object, the name in it, and the way there."""
        for key, member in node.members.items():
            if isinstance(member, dict) and self._is_map(key):
                yield from ((member, name, (key, name)) for name in member)
            elif self._keyword(key) not in ("@context", "@id", "@graph", "@included"):
                yield node.members, key, (key,)

    def _goes(self, node: _Object, keys: tuple[str, ...], item: Any, quad: Quad) -> bool:
        """Whether an item states the quad. A node that loses its link is set aside."""
        value, term = item, quad.object
        if (subject := self._subjects.get(id(item))) is not None:
            if subject != term:
                return False
            value, term = {"@id": _MARK}, _MARK_NODE
        elif isinstance(item, str) and not self._may_spell(item, term):
            return False
        value = {keys[1]: value} if keys[1:] else value
        if goes := self._says(node, keys[0], value, quad.predicate, term):
            self._unlinked += [_Object(item, node)] if subject is not None else []
        return goes

    def _may_spell(self, text: str, term: Any) -> bool:
        """A quick look, which spares the processor most of a document's strings."""
        end = re.split("[:/]", text)[-1].strip(".")
        return text in self._terms or end in term.value

    def _tidy(self) -> None:
        for members, key in self._lists_made:
            if len(members[key]) == 1:
                [members[key]] = members[key]
        for node in self._unlinked:
            members = node.members
            if any(self._keyword(key) != "@id" and members[key] != [] for key in members):
                inherited = self._contexts_above(node)
                if inherited:
                    members["@context"] = [*inherited, *_listed(members.get("@context"))]
                self._put_at_the_top(members)

    def _contexts_above(self, node: _Object) -> list[Any]:
        """Those that would no longer apply to a node once it is at the top."""
        if node.parent is None or node.parent.members is self._root:
            return []
        return [*self._contexts_above(node.parent), *_listed(node.parent.members.get("@context"))]


def _terms_of(found: json_ld.Survey) -> contexts.Context:
    """All in one table, whatever their scope, which will do for guessing."""
    bundled = filter(None, map(contexts.bundled, dict.fromkeys(found.named + found.imported)))
    return {term: meant for terms in (*bundled, *found.inline) for term, meant in terms.items()}


def _iri_in(definition: Any) -> str:
    meant = definition.get("@id") if isinstance(definition, dict) else definition
    return meant if isinstance(meant, str) else ""


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _are_alike(first: set[Quad], second: set[Quad]) -> bool:
    """A blank node without a label is given another at each reading, so labels do not count."""

    def unlabelled(quads: set[Quad]) -> Counter[tuple[Any, ...]]:
        return Counter(tuple(None if isinstance(t, BlankNode) else t for t in q) for q in quads)

    return first == second or unlabelled(first) == unlabelled(second)
