"""A container's members, and the Turtle that lists them."""

import asyncio
from collections.abc import AsyncIterator
from functools import lru_cache

from agentbox.identity.rights import utc
from agentbox.pod import media, paths
from agentbox.pod.paths import Location
from agentbox.pod.store import Store

PAGE = 1000

Row = tuple[str, str, int, int]

_PREFIXES = """\
@prefix ldp: <http://www.w3.org/ns/ldp#> .
@prefix dc: <http://purl.org/dc/terms/> .
@prefix stat: <http://www.w3.org/ns/posix/stat#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""
_CONTAINER = "ldp:BasicContainer, ldp:Container, ldp:Resource"
_STORAGE = "<http://www.w3.org/ns/pim/space#Storage>"


async def pages(store: Store, container: Location) -> AsyncIterator[list[Row]]:
    """Other requests are served between the pages of a long list."""
    after = ""
    while page := store.members(container, after, PAGE):
        yield page
        after = page[-1][0]
        await asyncio.sleep(0)


async def turtle(store: Store, container: Location) -> bytes:
    """With the members' metadata (Solid Protocol, Contained Resource Metadata)."""
    types = f"{_CONTAINER}, {_STORAGE}" if container.path == "/" else _CONTAINER
    parts = [f"{_PREFIXES}<> a {types} .\n"]
    prefixes: dict[str, str] = {}
    async for page in pages(store, container):
        names = [f"<./{name}>" if ":" in name else f"<{name}>" for name, *_ in page]
        parts.append(f"<> ldp:contains {','.join(names)} .\n")
        for name, (_, content_type, size, modified) in zip(names, page, strict=True):
            if paths.is_container(name[:-1]):  # Its time would change without this container's.
                parts.append(f"{name} a {_CONTAINER} .\n")
                continue
            if (prefix := prefixes.get(content_type)) is None:
                prefix = prefixes[content_type] = f"t{len(prefixes)}:"
                parts.append(f"@prefix {prefix} <{_vocabulary(content_type)}> .\n")
            parts.append(f"{name} a {prefix}Resource;stat:size {size};{_time(modified)}.\n")
    return "".join(parts).encode()


def _vocabulary(content_type: str) -> str:
    name = "/".join(map(paths.escape, media.essence(content_type).split("/")))
    return f"http://www.w3.org/ns/iana/media-types/{name}#"


@lru_cache(maxsize=64)
def _time(at: int) -> str:
    return f'stat:mtime {at};dc:modified "{utc(at)}"^^xsd:dateTime'
