"""Reading N3 Patch and SPARQL Update.

pyoxigraph parses the triples of both, as N3 formulae. It refuses variables there, so each one
passes through it disguised as an IRI.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pyoxigraph import BlankNode, NamedNode, Variable

from agentbox.core.offload.cost import costly
from agentbox.errors import Invalid, Unprocessable
from agentbox.pod import media
from agentbox.pod.rdf import syntax
from agentbox.pod.rdf.patch import Change, Pattern

MAX_CONDITIONS = 200

_SOLID = "http://www.w3.org/ns/solid/terms#"
_TYPE = NamedNode("http://www.w3.org/1999/02/22-rdf-syntax-ns#type")
_PATCH = NamedNode(f"{_SOLID}InsertDeletePatch")
_PARTS = {NamedNode(_SOLID + name): name for name in ("where", "deletes", "inserts")}
_VARIABLE = f"urn:x{secrets.token_hex(8)}:"

# IRIs, strings, comments and escapes: text in which no keyword, brace or variable counts.
# A string that is never closed runs to the end, which keeps the scan linear.
_OPAQUE = r"""
    <[^<>"{}|^`\x00-\x20]*+>
  | \"\"\"(?:[^"\\]|\\.|"(?!""))*+(?:\"\"\")? | '''(?:[^'\\]|\\.|'(?!''))*+(?:''')?
  | "(?:[^"\\]|\\.)*+"? | '(?:[^'\\]|\\.)*+'?
  | \#[^\r\n]*+ | \\.
"""
_VARIABLES = re.compile(rf"{_OPAQUE} | [?$](\w+)", re.VERBOSE | re.DOTALL)
_TOKENS = re.compile(rf"{_OPAQUE} | [\w.-]*+:[\w.:%-]*+ | [\w.-]++ | \S", re.VERBOSE | re.DOTALL)

_SHAPES = {
    ("INSERT DATA",): ("inserts",),
    ("DELETE DATA",): ("deletes",),
    ("DELETE WHERE",): ("deletes",),
    ("INSERT", "WHERE"): ("inserts", "where"),
    ("DELETE", "WHERE"): ("deletes", "where"),
    ("DELETE", "INSERT", "WHERE"): ("deletes", "inserts", "where"),
}
_GRAPH_PATTERNS = {"BIND", "FILTER", "GRAPH", "MINUS", "OPTIONAL", "SELECT", "SERVICE", "VALUES"}

Formulae = dict[Any, list[Pattern]]


@lru_cache(maxsize=1)  # A patch is read to learn what access it needs, and again to apply it.
def read(body: bytes, media_type: str, url: str) -> Sequence[Change]:
    if len(body) > syntax.CHEAP_BYTES:
        costly()
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid("The patch is not UTF-8. Save it in that encoding.") from None
    changes = [_n3_patch(text, url)] if media_type == media.N3_PATCH else _update(text, url)
    if any(len(change.where) > MAX_CONDITIONS for change in changes):
        raise Unprocessable(f"A patch may have {MAX_CONDITIONS} conditions. Use fewer.")
    return changes


def _n3_patch(text: str, url: str) -> Change:
    """Solid Protocol, Modifying Resources Using N3 Patches."""
    formulae = _formulae(text, url)
    top = formulae.pop(syntax.DEFAULT_GRAPH, [])
    typed = {s for s, p, o in top if p == _TYPE and o == _PATCH}
    parts = [(s, _PARTS[p], o) for s, p, o in top if p in _PARTS]
    if len(typed) != 1 or any(subject not in typed for subject, _, _ in parts):
        raise Unprocessable("An N3 Patch must hold exactly one solid:InsertDeletePatch.")
    named = {name: formula for _, name, formula in parts}
    if len(named) < len(parts) or not all(isinstance(f, BlankNode) for f in named.values()):
        raise Unprocessable(
            "solid:where, solid:deletes and solid:inserts each take at most one { formula }."
        )
    change = Change(**{name: formulae.get(f, []) for name, f in named.items()}, exact=True)
    written = _terms(change.deletes) | _terms(change.inserts)
    if not formulae.keys().isdisjoint(_terms(change.where)):
        raise Unprocessable("The formulae of an N3 Patch cannot be nested.")
    if any(isinstance(term, BlankNode) for term in written):
        raise Unprocessable(
            "solid:deletes and solid:inserts cannot hold blank nodes or nested formulae. "
            "Use IRIs, or variables that solid:where binds."
        )
    if unbound := [t for t in written - _terms(change.where) if isinstance(t, Variable)]:
        raise Unprocessable(f"The variable {unbound[0]} must also occur in solid:where.")
    return change


def _update(text: str, url: str) -> list[Change]:
    """SPARQL 1.1 Update, for basic graph patterns on the document's own graph."""
    n3: list[str] = []
    operations: list[list[str]] = [[]]
    words: list[str] = []
    tokens = (token for token in _TOKENS.finditer(text) if not token[0].startswith("#"))
    for token in tokens:
        word = token[0].upper()
        if word in ("PREFIX", "BASE") and not words:
            parts = [next(tokens, token)[0] for _ in range(2 if word == "PREFIX" else 1)]
            n3.append(" ".join((word, *parts)))
        elif word == "{":
            n3.append(f"<urn:block> <urn:block> {text[token.start() : _block_end(tokens)]} .")
            operations[-1].append(" ".join(words))
            words = []
        elif word == ";" and not words:
            operations.append([])
        else:
            words.append(word)
    if words or not all(tuple(keywords) in _SHAPES for keywords in operations if keywords):
        raise Invalid(
            "A pod's SPARQL Update is a list of INSERT DATA, DELETE DATA, DELETE WHERE and "
            "DELETE/INSERT/WHERE operations, with ';' between them. LOAD, CLEAR, WITH, USING "
            "and the like are not run."
        )
    formulae = _formulae("\n".join(n3), url)
    blocks = (formulae.get(block, []) for _, _, block in formulae.get(syntax.DEFAULT_GRAPH, []))
    return [_operation(keywords, blocks) for keywords in operations if keywords]


def _block_end(tokens: Iterator[re.Match[str]]) -> int:
    for token in tokens:
        if token[0] == "}":
            return token.end()
        if token[0] == "{" or token[0].upper() in _GRAPH_PATTERNS:
            raise Unprocessable(
                f"A pod's SPARQL Update matches plain triple patterns only; remove {token[0]!r}."
            )
    raise Invalid("The SPARQL Update has a '{' without its '}'.")


def _operation(keywords: list[str], blocks: Iterator[list[Pattern]]) -> Change:
    parts = {name: next(blocks) for name in _SHAPES[tuple(keywords)]}
    if keywords == ["DELETE WHERE"]:
        parts["where"] = parts["deletes"]
    change = Change(**parts, exact="where" not in parts)
    if any(isinstance(term, BlankNode) for term in _terms(change.deletes)):
        raise Invalid("SPARQL cannot delete blank nodes by name. Match them with a variable.")
    if change.exact and any(isinstance(t, Variable) for t in _terms(*parts.values())):
        raise Invalid(f"{keywords[0]} cannot hold variables. Use DELETE/INSERT/WHERE.")
    return change


def _formulae(text: str, url: str) -> Formulae:
    """The patterns of each formula, by the blank node that stands for it."""
    if "?" in text or "$" in text:
        text = _VARIABLES.sub(lambda m: f"<{_VARIABLE}{m[1]}>" if m[1] else m[0], text)
    formulae: Formulae = defaultdict(list)
    for quad in syntax.read(text.encode(), media.N3_PATCH, url).quads:
        formulae[quad.graph_name].append(tuple(map(_unmasked, quad.triple)))
    return formulae


def _unmasked(term: Any) -> Any:
    if isinstance(term, NamedNode) and term.value.startswith(_VARIABLE):
        try:
            return Variable(term.value.removeprefix(_VARIABLE))
        except ValueError as error:
            raise Invalid(f"The patch has a bad variable name: {error}.") from None
    return term


def _terms(patterns: Sequence[Pattern]) -> set[Any]:
    return {term for pattern in patterns for term in pattern}
