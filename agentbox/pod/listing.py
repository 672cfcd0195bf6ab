"""A container's members, and the RDF that lists them."""

import asyncio
from collections.abc import AsyncIterator
from functools import cache, lru_cache

import msgspec

from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.times import utc

PAGE = 200  # About half a millisecond of the event loop.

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

_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"

_date = lru_cache(maxsize=64)(utc)


async def pages(store: Store, container: Location) -> AsyncIterator[list[Row]]:
    """Other requests are served between the pages of a long list."""
    after = ""
    while page := store.members(container, after, PAGE):
        yield page
        after = page[-1][0]
        await asyncio.sleep(0)


def parts(
    store: Store, container: Location, media_type: str, own: bytes, url: str
) -> AsyncIterator[bytes]:
    """The listing, a page at a time. `own` has the container's other statements, in that type.

    It has the members' metadata (Solid Protocol, Contained Resource Metadata).
    """
    write = {media.TURTLE: _turtle, media.JSON_LD: _json_ld, media.N_TRIPLES: _n_triples}
    return write[media_type](pages(store, container), _types(container), own, url)


async def turtle(store: Store, container: Location) -> bytes:
    listed = parts(store, container, media.TURTLE, b"", container.url)
    return b"".join([part async for part in listed])


async def _turtle(
    members: AsyncIterator[list[Row]], types: tuple[str, ...], own: bytes, _url: str
) -> AsyncIterator[bytes]:
    yield f"{_PREFIXES}<> a {', '.join(types)} .\n".encode()
    prefixes: dict[str, str] = {}
    async for page in members:
        names = [f"<./{name}>" if ":" in name else f"<{name}>" for name, *_ in page]
        lines = [f"<> ldp:contains {','.join(names)} .\n"]
        for name, (_, content_type, size, modified) in zip(names, page, strict=True):
            if paths.is_container(name[:-1]):  # Its time would change without this ETag.
                lines.append(f"{name} a {', '.join(_CONTAINER)} .\n")
                continue
            if (prefix := prefixes.get(content_type)) is None:
                prefix = prefixes[content_type] = f"t{len(prefixes)}:"
                lines.append(f"@prefix {prefix} <{_vocabulary(content_type)}> .\n")
            lines.append(
                f"{name} a {prefix}Resource;stat:size {size};stat:mtime {modified};"
                f'dc:modified "{_date(modified)}"^^xsd:dateTime.\n'
            )
        yield "".join(lines).encode()
    yield own


async def _json_ld(
    members: AsyncIterator[list[Row]], types: tuple[str, ...], own: bytes, url: str
) -> AsyncIterator[bytes]:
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
    gap = msgspec.Raw(b"[\0]")  # No other JSON holds that byte.
    node = {"@context": _CONTEXT, "@id": url, "@type": types, "ldp:contains": gap}
    others = msgspec.json.decode(own or b"[]")
    start, end = encode([node, *others] if others else node).split(b"\0")
    yield start
    comma = b""
    async for page in members:
        yield comma + encode([member(*row) for row in page])[1:-1]
        comma = b","
    yield end


async def _n_triples(
    members: AsyncIterator[list[Row]], types: tuple[str, ...], own: bytes, url: str
) -> AsyncIterator[bytes]:
    def typed(subject: str, names: tuple[str, ...]) -> str:
        return "".join(f"{subject} {_TYPE} {_iri(name)} .\n" for name in names)

    def member(name: str, content_type: str, size: int, modified: int) -> str:
        subject = f"<{url}{name}>"
        contained = f"<{url}> {_iri('ldp:contains')} {subject} .\n"
        if paths.is_container(name):
            return contained + typed(subject, _CONTAINER)
        return (
            f"{contained}{subject} {_TYPE} <{_vocabulary(content_type)}Resource> .\n"
            f'{subject} {_iri("stat:size")} "{size}"^^{_iri("xsd:integer")} .\n'
            f'{subject} {_iri("stat:mtime")} "{modified}"^^{_iri("xsd:integer")} .\n'
            f'{subject} {_iri("dc:modified")} "{_date(modified)}"^^{_iri("xsd:dateTime")} .\n'
        )

    yield typed(f"<{url}>", types).encode()
    async for page in members:
        yield "".join(member(*row) for row in page).encode()
    yield own


@cache
def _iri(short: str) -> str:
    prefix, name = short.split(":")
    return f"<{_NAMESPACES[prefix]}{name}>"


def _types(container: Location) -> tuple[str, ...]:
    return (*_CONTAINER, "pim:Storage") if container.path == "/" else _CONTAINER


@lru_cache(maxsize=64)
def _vocabulary(content_type: str) -> str:
    name = "/".join(map(paths.escape, media.essence(content_type).split("/")))
    return f"http://www.w3.org/ns/iana/media-types/{name}#"
