"""A container's members, and the RDF that lists them."""

import asyncio
from collections.abc import AsyncIterator
from functools import lru_cache

import msgspec

from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.times import utc

PAGE = 1000

Row = tuple[str, str, int, int]

_NAMESPACES = {
    "ldp": "http://www.w3.org/ns/ldp#",
    "pim": "http://www.w3.org/ns/pim/space#",
    "dc": "http://purl.org/dc/terms/",
    "stat": "http://www.w3.org/ns/posix/stat#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
_PREFIXES = "".join(f"@prefix {name}: <{iri}> .\n" for name, iri in _NAMESPACES.items())
_CONTEXT = _NAMESPACES | {"dc:modified": {"@type": "xsd:dateTime"}}
_CONTAINER = ("ldp:BasicContainer", "ldp:Container", "ldp:Resource")

_date = lru_cache(maxsize=64)(utc)


async def pages(store: Store, container: Location) -> AsyncIterator[list[Row]]:
    """Other requests are served between the pages of a long list."""
    after = ""
    while page := store.members(container, after, PAGE):
        yield page
        after = page[-1][0]
        await asyncio.sleep(0)


async def turtle(store: Store, container: Location) -> bytes:
    """With the members' metadata (Solid Protocol, Contained Resource Metadata)."""
    parts = [f"{_PREFIXES}<> a {', '.join(_types(container))} .\n"]
    prefixes: dict[str, str] = {}
    async for page in pages(store, container):
        names = [f"<./{name}>" if ":" in name else f"<{name}>" for name, *_ in page]
        parts.append(f"<> ldp:contains {','.join(names)} .\n")
        for name, (_, content_type, size, modified) in zip(names, page, strict=True):
            if paths.is_container(name[:-1]):  # Its time would change without this ETag.
                parts.append(f"{name} a {', '.join(_CONTAINER)} .\n")
                continue
            if (prefix := prefixes.get(content_type)) is None:
                prefix = prefixes[content_type] = f"t{len(prefixes)}:"
                parts.append(f"@prefix {prefix} <{_vocabulary(content_type)}> .\n")
            parts.append(
                f"{name} a {prefix}Resource;stat:size {size};stat:mtime {modified};"
                f'dc:modified "{_date(modified)}"^^xsd:dateTime.\n'
            )
    return "".join(parts).encode()


async def json_ld(store: Store, container: Location, own: bytes, url: str) -> bytes:
    """The same triples as `turtle`. `own` is a JSON array of the container's other statements."""

    def member(name: str, content_type: str, size: int, modified: int) -> dict[str, object]:
        if paths.is_container(name):
            return {"@id": url + name, "@type": _CONTAINER}
        return {
            "@id": url + name,
            "@type": f"{_vocabulary(content_type)}Resource",
            "stat:size": size,
            "stat:mtime": modified,
            "dc:modified": _date(modified),
        }

    encode = msgspec.json.encode
    listed = [
        encode([member(*row) for row in page])[1:-1] async for page in pages(store, container)
    ]
    members = msgspec.Raw(b"[%s]" % b",".join(listed))
    node = {"@context": _CONTEXT, "@id": url, "@type": _types(container), "ldp:contains": members}
    return encode([node, *others] if (others := msgspec.json.decode(own)) else node)


def _types(container: Location) -> tuple[str, ...]:
    return (*_CONTAINER, "pim:Storage") if container.path == "/" else _CONTAINER


@lru_cache(maxsize=64)
def _vocabulary(content_type: str) -> str:
    name = "/".join(map(paths.escape, media.essence(content_type).split("/")))
    return f"http://www.w3.org/ns/iana/media-types/{name}#"
