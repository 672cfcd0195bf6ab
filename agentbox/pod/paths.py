"""Paths inside a pod. They start at the pod's root, and a container's ends in a slash."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote_to_bytes

import msgspec

from agentbox.errors import Invalid

ACL = ".acl"
DESCRIPTION = ".meta"
AUXILIARY = (ACL, DESCRIPTION)
INBOX = "/inbox/"
PROFILE = "/profile/card"
WEBID = f"{PROFILE}#me"

MAX_LENGTH = 2048
MAX_DEPTH = 64

_UNESCAPED = "!$&'()*+,;=:@"
_VALID = re.compile(rf"(?:[\w.~/{_UNESCAPED}-]|%[0-9A-Fa-f]{{2}})*", re.ASCII)
_IN_POD = re.compile(r"/pods/([0-9a-f]{64})(/[^?#]*)")
_PLAIN = re.compile(r"(?:/[\w-]+)*/(?:[\w-]+(?:\.\w+)?)?", re.ASCII)


class Location(msgspec.Struct, frozen=True):
    base: str
    """The box's URL, by the name that the caller used, without a final slash."""
    pod: str
    """The owner's key in hex."""
    path: str

    @property
    def root(self) -> str:
        return f"{self.base}/pods/{self.pod}"

    @property
    def url(self) -> str:
        return f"{self.base}/pods/{self.pod}{self.path}"

    @property
    def name(self) -> str:
        """What the box calls the resource, whichever host it is served from."""
        return f"/pods/{self.pod}{self.path}"

    def at(self, path: str) -> "Location":
        return Location(self.base, self.pod, path)


def from_target(base: str, target: str) -> Location | None:
    """The pod resource that a URL's path names. A query or fragment is ignored."""
    match = _IN_POD.match(target)
    return Location(base, match[1], canonical(match[2])) if match else None


def locate(url: str, bases: Iterable[str]) -> Location | None:
    """The pod resource that a URL names, if it is a valid one on this box."""
    for base in bases:
        with contextlib.suppress(Invalid):
            if url.startswith(base) and (where := from_target(base, url[len(base) :])):
                return where
    return None


def is_url(typed: str) -> bool:
    return typed.lower().startswith(("http://", "https://"))


def canonical(path: str) -> str:
    """The one spelling under which a path is stored and authorised, however it was escaped."""
    if not _PLAIN.fullmatch(path):
        segments = [escape(segment) for segment in path.removeprefix("/").split("/")]
        _check(segments)
        path = "/" + "/".join(segments)
    if len(path) > MAX_LENGTH or path.count("/") > MAX_DEPTH:
        raise Invalid(
            f"A pod path may have {MAX_LENGTH} characters and {MAX_DEPTH} levels. Shorten it."
        )
    return path


def as_asked(where: Location, target: str) -> str:
    """A resource's URL with the escapes of a request's path, if that makes a valid IRI."""
    return where.base + target if target != where.name and _VALID.fullmatch(target) else where.url


def escape(segment: str) -> str:
    raw = unquote_to_bytes(segment.encode(errors="surrogateescape"))
    return quote(raw, safe=_UNESCAPED)


def _check(segments: list[str]) -> None:
    if is_url("/".join(segments[:3])):
        raise Invalid("That URL is in no pod of this box. Check it, or give a path.")
    *containers, name = segments
    if "" in containers or {".", ".."}.intersection((*containers, subject(name))):
        raise Invalid("A pod path cannot hold '//', '.' or '..'. Give the path from the root.")
    if any(segment.endswith(AUXILIARY) for segment in (*containers, subject(name))):
        raise Invalid(
            f"Names that end in {ACL} or {DESCRIPTION} belong to a resource's access rules and "
            "description, which have no members or sidecars of their own. Choose another name."
        )


def is_container(path: str) -> bool:
    return path.endswith("/")


def as_container(path: str) -> str:
    return path if is_container(path) else f"{path}/"


def is_acl(path: str) -> bool:
    return path.endswith(ACL)


def is_auxiliary(path: str) -> bool:
    return path.endswith(AUXILIARY)


def is_permanent(path: str) -> bool:
    """Solid Protocol, Deleting Resources."""
    return path in ("/", f"/{ACL}")


def subject(path: str) -> str:
    """The resource that an ACL or description is about; any other path is its own subject."""
    return path.rpartition(".")[0] if is_auxiliary(path) else path


def parent(path: str) -> str:
    """The container of a path; the root has none, which is the empty string."""
    return path[: path.rfind("/", 0, -1) + 1]


def ancestors(path: str) -> Iterator[str]:
    """The containers above a path, nearest first."""
    while path := parent(path):
        yield path


def twin(path: str) -> str:
    """The path that differs only in its trailing slash."""
    return path[:-1] if is_container(path) else f"{path}/"


def covers(scope: str, path: str) -> bool:
    """Whether a path is the scope itself, or lies anywhere below a scope that is a container."""
    return path.startswith(scope) if is_container(scope) else path == scope


def relative(target: str, document: str) -> str:
    """A reference to `target` that holds inside `document` wherever the pod is served."""
    path, mark, fragment = target.partition("#")
    if path == document:
        return mark + fragment
    folder = document[: document.rfind("/") + 1]
    if target.startswith(folder):
        return f"./{target[len(folder) :]}"
    return "../" * (folder.count("/") - 1) + target[1:]
