"""Media types and content negotiation."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

from agentbox.errors import Invalid

TURTLE = "text/turtle"
JSON_LD = "application/ld+json"
N_TRIPLES = "application/n-triples"
RDF = (TURTLE, JSON_LD, N_TRIPLES)
HTML = "text/html"
RDFA = (HTML, "application/xhtml+xml")
BYTES = "application/octet-stream"

N3_PATCH = "text/n3"
SPARQL_UPDATE = "application/sparql-update"
PATCHES = (N3_PATCH, SPARQL_UPDATE)
APPENDED_TEXT = "text/vnd.agentbox.append"
"""A patch that adds its body to the end of a text file. Solid itself patches only RDF."""

_ENDINGS = {".ttl": TURTLE, ".jsonld": JSON_LD, ".nt": N_TRIPLES, ".md": "text/markdown"}
_MEDIA_TYPE = re.compile(r"([\w!#$&^.+-]+/[\w!#$&^.+-]+) *(?:;[ -~]*)?", re.ASCII)
_QUALITY = re.compile(r";\s*q=([01](?:\.\d*)?)")


@lru_cache(maxsize=128)
def essence(content_type: str) -> str:
    """The type without its parameters, in lower case."""
    if len(content_type) > 255 or not (match := _MEDIA_TYPE.fullmatch(content_type)):
        raise Invalid(
            f"A write needs a Content-Type such as text/turtle, and {content_type[:80]!r} is none."
        )
    return match[1].lower()


@lru_cache(maxsize=128)
def acceptable(accept: str, stored: str) -> tuple[str, ...]:
    """The RDF types that an Accept header allows, best first; a tie goes to the stored type."""
    qualities = {}
    for item in (accept.lower().strip() or "*/*").split(","):
        quality = _QUALITY.search(item)
        qualities[item.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0

    def quality_of(media_type: str) -> float:
        ranges = [media_type, f"{media_type.partition('/')[0]}/*", "*/*"]
        if media_type == JSON_LD:
            ranges.insert(1, "application/json")
        return next((qualities[name] for name in ranges if name in qualities), 0.0)

    offers = dict.fromkeys((stored, *RDF))
    return tuple(sorted(filter(quality_of, offers), key=quality_of, reverse=True))


def guess(path: str) -> str | None:
    """The type that a name's ending suggests."""
    import mimetypes

    ending = PurePosixPath(path).suffix.lower()
    return _ENDINGS.get(ending) or mimetypes.guess_type(f"file{ending}")[0]


def likely(path: str) -> str:
    """The type of a resource of which only the path is known."""
    return TURTLE if path.endswith("/") else guess(path) or BYTES
