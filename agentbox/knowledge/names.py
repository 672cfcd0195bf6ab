"""Where a concept lives, and the vocabulary that describes it."""

import re
import unicodedata
from urllib.parse import unquote

from agentbox.api.knowledge import CONTAINER
from agentbox.errors import Invalid
from agentbox.identity.urn import IRI_PREFIX, TERMS
from agentbox.pod import paths

FRAGMENT = "#it"
PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "prov": "http://www.w3.org/ns/prov#",
    "dcterms": "http://purl.org/dc/terms/",
    "kg": TERMS,
    "rel": f"{IRI_PREFIX}meta/relations#",
}


def slug(text: str) -> str:
    """Case and spacing make no difference; anything else does, so C, C++ and C# stay apart."""
    words = re.split(r"[\s_-]+", unicodedata.normalize("NFKC", text).casefold())
    if not (joined := "-".join(filter(None, words))):
        raise Invalid(f"{text!r:.80} is no name. Give a term, domain or relation some letters.")
    return re.sub(r"[^\w~-]", lambda found: f"~{ord(found[0]):02x}", joined)


def domain_label(domain: str) -> str:
    return " ".join(domain.lower().split())


def term_in(iri: str) -> str:
    """What to call a link's target that nobody has described."""
    if not (found := re.search(rf"{CONTAINER}[^/]+/([^/]+)\.ttl{FRAGMENT}$", iri)):
        return iri
    spaced = unquote(found[1]).replace("-", " ")
    return re.sub("~([2-7][0-9a-f])", lambda sign: chr(int(sign[1], 16)), spaced)


def path_of(domain: str, term: str) -> str:
    return paths.canonical(f"{CONTAINER}{slug(domain)}/{slug(term)}.ttl")


def is_iri(text: str) -> bool:
    return bool(re.match(r"(?i)https?://|(urn|did|mailto|nostr):\S", text))


def predicate(relation: str) -> str:
    relation = relation.strip()
    prefix, colon, local = relation.partition(":")
    if is_iri(relation):
        return relation
    if colon and prefix in PREFIXES:
        return PREFIXES[prefix] + local
    name = slug(relation)
    return PREFIXES["skos" if name in ("broader", "narrower", "related") else "rel"] + name
