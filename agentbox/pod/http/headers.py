"""The headers by which a pod describes itself and its resources."""

import re
from collections.abc import Mapping
from email.utils import formatdate
from functools import lru_cache

from agentbox.identity.did import did
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.paths import Location

STORAGE_DESCRIPTIONS = "/pods/.storage/"

_LDP = "http://www.w3.org/ns/ldp#"
_SOLID = "http://www.w3.org/ns/solid/terms#"
_STORAGE = "http://www.w3.org/ns/pim/space#Storage"
_CONTAINER_LINK = re.compile(rf'<{_LDP}(?:Basic)?Container>[^,]*;\s*rel="?type\b')
_RDF_TYPES = ", ".join(media.RDF)
_PATCH_TYPES = ", ".join(media.PATCHES)
_EXPOSED = (
    "Accept-Patch, Accept-Post, Accept-Put, Accept-Ranges, Allow, Content-Length, Content-Range, "
    "Content-Security-Policy, Date, ETag, Last-Modified, Link, Location, Server, Vary, WAC-Allow, "
    "WWW-Authenticate, X-Content-Type-Options, X-Balance, X-Cost, X-Pay-Currency, X-Pay-Receipt"
)
CHALLENGE = 'Nostr, DPoP scope="openid webid"'


def for_every_answer(request: Mapping[str, str]) -> dict[str, str]:
    headers = {
        "Vary": "Accept, Authorization, Origin",
        "Cache-Control": "no-cache",
        # A stored page gets an origin of its own, so that it cannot act as the console.
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    if (origin := request.get("Origin")) and origin.isascii():  # Solid Protocol, CORS Server.
        headers["Access-Control-Allow-Origin"] = origin
        headers["Access-Control-Allow-Credentials"] = "true"
        headers["Access-Control-Expose-Headers"] = _EXPOSED
        headers["Access-Control-Allow-Headers"] = "Accept, Authorization, Content-Type, DPoP"
    return headers


def preflight(request: Mapping[str, str]) -> dict[str, str]:
    """CORS never refuses: the request itself is, with a status that the app can read."""
    asked = {
        "Access-Control-Allow-Methods": request.get("Access-Control-Request-Method", ""),
        "Access-Control-Allow-Headers": request.get("Access-Control-Request-Headers", ""),
    }
    granted = {name: value for name, value in asked.items() if value and value.isascii()}
    return granted | {"Access-Control-Max-Age": "7200"} if granted else {}


def sidecar_links(where: Location) -> list[str]:
    """Links that follow from the URL alone, so a refusal can carry them too."""
    storage = f'<{where.base}{STORAGE_DESCRIPTIONS}{where.pod}>; rel="{_SOLID}storageDescription"'
    url = where.url
    if paths.is_acl(where.path):
        return [storage]
    if paths.is_auxiliary(where.path):
        return [f'<{paths.subject(url)}>; rel="describes"', storage]
    description = f'<{url}{paths.DESCRIPTION}>; rel="describedby"'
    return [f'<{url}{paths.ACL}>; rel="acl"', description, storage]


@lru_cache(maxsize=1024)
def describing(where: Location, is_rdf: bool) -> Mapping[str, str]:
    """A resource's links, and the methods and types that it takes."""
    types = [f"{_LDP}Resource"]
    links = sidecar_links(where)
    methods = ["OPTIONS", "GET", "HEAD", "PUT"]
    headers = {"Accept-Put": "*/*"}
    if paths.is_container(where.path):
        types += [f"{_LDP}Container", f"{_LDP}BasicContainer"]
        methods.append("POST")
        headers["Accept-Post"] = f"{_RDF_TYPES}, */*"
    if paths.is_container(where.path) or paths.is_auxiliary(where.path):
        headers["Accept-Put"] = _RDF_TYPES
    if is_rdf:
        methods.append("PATCH")
        headers["Accept-Patch"] = _PATCH_TYPES
    if not paths.is_permanent(where.path):
        methods.append("DELETE")
    if where.path == "/":
        types.append(_STORAGE)
        links.append(f'<{did(where.pod)}>; rel="{_SOLID}owner"')
    if where.path in ("/", paths.PROFILE):
        links.append(f'<{where.root}{paths.INBOX}>; rel="{_LDP}inbox"')
    links += [f'<{name}>; rel="type"' for name in types]
    return headers | {"Allow": ", ".join(methods), "Link": ", ".join(links)}


@lru_cache
def wac_allow(user: wac.Modes, public: wac.Modes) -> str:
    def names(modes: wac.Modes) -> str:
        return " ".join(mode.lower() for mode in wac.MODES if mode in modes)

    return f'user="{names(user)}",public="{names(public)}"'


@lru_cache
def date(at: int) -> str:
    return formatdate(at, usegmt=True)


def asks_for_container(links: list[str]) -> bool:
    return any(_CONTAINER_LINK.search(link[:4096]) for link in links)
