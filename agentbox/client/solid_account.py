"""An account as node-solid-server and Community Solid Server keep it on disk.

A file's name is its resource's, except that `$.ttl` at its end only gives the type. Turtle's links
into the old account become links into the new pod, so the old WebID becomes its owner's.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, urljoin

from agentbox.client.blocking import Client
from agentbox.errors import Invalid
from agentbox.identity.mandate import scope
from agentbox.pod import media, paths

if TYPE_CHECKING:
    from pyoxigraph import Quad

_CARD = "profile/card$.ttl"
_SERVERS_OWN = ".internal"
_TYPE_ENDING = re.compile(r"\$\.[^$./]+$")
# Both servers keep a slash escaped on disk, and one does so for what Windows forbids in a name.
_KEPT_ESCAPES = re.compile(r"%(?=2F|5C|3A|3C|3E|3F|22|2A|7C)", re.IGNORECASE)
# Strings and comments come first, since text in them may look like an IRI.
_IRIS = re.compile(
    rb""" "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{3} | " (?: [^"\\]++ | \\. )*+ "
        | '{3} (?: [^'\\]++ | \\. | '(?!'') )*+ '{3} | ' (?: [^'\\]++ | \\. )*+ '
        | \\. | \#[^\r\n]*+ | < ([^<>"\s]*+) >
    """,
    re.VERBOSE,
)
_BASE = re.compile(rb"^[ \t]*@?base\s*<", re.IGNORECASE | re.MULTILINE)
_FORMAT = "http://www.w3.org/ns/ma-ont#format"
_PRIMARY_TOPIC = "http://xmlns.com/foaf/0.1/primaryTopic"
_STORAGE = "http://www.w3.org/ns/pim/space#storage"
# Each would let the old server, or a key that it knew, log in as the pod's owner.
_LOG_IN = (
    "http://www.w3.org/ns/solid/terms#oidcIssuer",
    "http://www.w3.org/ns/auth/cert#",
)
_KEPT = {
    f"/{paths.ACL}": "the pod keeps its own rules for its root. Share it again with `pod share`",
    paths.PROFILE + paths.ACL: "the pod keeps its own rules for its profile",
}


class Resource(NamedTuple):
    path: str
    content_type: str
    file: str | None


def is_in(folder: Path) -> bool:
    """Whether a folder is one account. A whole server's folder is refused, as it holds its keys."""
    if (folder / _CARD).is_file():
        return True
    if accounts := ", ".join(sorted(str(card.parents[1]) for card in folder.glob(f"*/{_CARD}"))):
        raise Invalid(f"{folder} is a Solid server's folder. Import one account: {accounts}.")
    return (folder / _SERVERS_OWN / "setup").is_dir()


@dataclass
class Account:
    box: Client
    pod: str
    folder: Path
    staging: Path
    """Takes the files that are changed on the way."""
    skipped: list[str] = field(default_factory=list)

    def resources(self) -> list[Resource]:
        found: dict[str, Resource] = {}
        for name in self._names(""):
            try:
                resource = self._resource(name)
                if resource.path in found or paths.twin(resource.path) in found:
                    raise Invalid(f"another file is {resource.path} too")
                found[resource.path] = resource
            except Invalid as cause:
                self.skipped.append(f"{name}: {str(cause).removesuffix('.')}.")
        return list(found.values())

    def _names(self, prefix: str) -> Iterator[str]:
        """Of the files, and with a final slash of the empty folders."""
        entries = sorted(os.scandir(self.folder / prefix), key=lambda entry: entry.name)
        if prefix and not entries:
            yield prefix
        for entry in entries:
            name = prefix + entry.name
            if name == _SERVERS_OWN:
                self.skipped.append(f"{name}/: it holds the server's own keys and passwords.")
            elif entry.is_dir(follow_symlinks=False):
                yield from self._names(f"{name}/")
            elif entry.is_file(follow_symlinks=False):
                yield name
            else:  # It may be an ACL, without which its resource would be under wider rules.
                raise Invalid(
                    f"{entry.path} is a link or a device. Put a copy there, or remove it."
                )

    def _resource(self, name: str) -> Resource:
        """Raises `Invalid` with the reason for leaving a file out."""
        bare = _TYPE_ENDING.sub("", name)
        if bare.endswith(".acr"):
            raise Invalid("a pod has no ACP policies. Share it again with `pod share`")
        if paths.is_auxiliary(bare) and paths.is_auxiliary(paths.subject(bare)):
            raise Invalid("here an ACL or a description has the rules of its resource")
        parts = _KEPT_ESCAPES.split(bare)
        path = paths.canonical("/" + "%".join(quote(os.fsencode(part)) for part in parts))
        if path in _KEPT:
            raise Invalid(_KEPT[path])
        if paths.is_container(path):
            return Resource(path, media.TURTLE, None)
        content_type = self._type_of(name, bare)
        if path == paths.PROFILE and content_type != media.TURTLE:
            raise Invalid("the pod keeps its own profile, and takes in only one in Turtle")
        if content_type != media.TURTLE:
            return Resource(path, content_type, name)
        body = self._relinked((self.folder / name).read_bytes(), path)
        if path == paths.PROFILE:
            body = self._in_own_profile(body)
        staged = self.staging / os.urandom(16).hex()
        staged.write_bytes(body)
        return Resource(path, content_type, str(staged))

    def _type_of(self, name: str, bare: str) -> str:
        if name.endswith("$.unknown"):  # Community Solid Server then has it in the description.
            with suppress(Invalid, OSError):
                description = (self.folder / (bare + paths.DESCRIPTION)).read_bytes()
                return _value(_quads(description, self._new_root), _FORMAT) or media.BYTES
        fallback = media.TURTLE if paths.is_auxiliary(name) else media.BYTES
        return media.guess(name) or fallback

    @cached_property
    def _new_root(self) -> str:
        return self.box.url + scope(self.pod, "/")

    @cached_property
    def _old(self) -> tuple[str, str]:
        """The account's URL and its WebID. node-solid-server names the folder after the host."""
        guess = f"https://{quote(self.folder.resolve().name)}/"
        card: list[Quad] = []
        with suppress(Invalid, OSError):
            card = _quads((self.folder / _CARD).read_bytes(), guess + paths.PROFILE[1:])
        webid = _value(card, _PRIMARY_TOPIC) or guess + paths.WEBID[1:]
        above = webid.removesuffix(paths.WEBID[1:]) if webid.endswith(paths.WEBID) else guess
        storages = [quad for quad in card if not str(quad.object).startswith(f"<{guess}")]
        root = above if above != guess else _value(storages, _STORAGE) or guess
        return paths.as_container(root), webid

    def _relinked(self, turtle: bytes, path: str) -> bytes:
        """The links are relative, so that they hold under any of the box's names."""
        root, webid = self._old
        has_own_base = _BASE.search(turtle)

        def relinked(found: re.Match[bytes]) -> bytes:
            iri = (found[1] or b"").decode(errors="surrogateescape")
            if iri.startswith("/") and not iri.startswith("//"):
                iri = urljoin(root, "/") + iri[1:]
            if iri == webid:
                iri = self._new_root + paths.WEBID[1:]
            elif iri.startswith(root):
                iri = self._new_root + iri.removeprefix(root)
            if iri.startswith(self._new_root) and not has_own_base:
                iri = paths.relative("/" + iri.removeprefix(self._new_root), path)
            return f"<{iri}>".encode(errors="surrogateescape") if found[1] else found[0]

        return _IRIS.sub(relinked, turtle)

    def _in_own_profile(self, turtle: bytes) -> bytes:
        """The pod's profile, with what the old one says beyond it."""
        from pyoxigraph import CanonicalizationAlgorithm, Dataset

        url = self._new_root + paths.PROFILE[1:]
        wanted = {"Accept": media.TURTLE}
        with self.box.request("GET", scope(self.pod, paths.PROFILE), headers=wanted) as answer:
            own = answer.read()
        old = Dataset(_quads(turtle, url))
        old.canonicalize(CanonicalizationAlgorithm.UNSTABLE)  # A second import adds nothing.
        known = set(_quads(own, url))
        new = (quad for quad in old if quad not in known)
        lines = [f"{quad} .\n" for quad in new if not quad.predicate.value.startswith(_LOG_IN)]
        if any(quad.predicate.value.startswith(_LOG_IN) for quad in old):
            self.skipped.append(f"the issuers and keys in {_CARD}: they could log in as you.")
        added = self._relinked("".join(sorted(lines)).encode(), paths.PROFILE)
        return own + b"\n" + added if added else own


def _quads(turtle: bytes, url: str) -> "list[Quad]":
    from pyoxigraph import RdfFormat, parse

    try:
        return list(parse(turtle.removeprefix(b"\xef\xbb\xbf"), RdfFormat.TURTLE, base_iri=url))
    except SyntaxError as error:
        raise Invalid(f"it is not valid Turtle: {error}") from None


def _value(quads: "list[Quad]", predicate: str) -> str:
    values = (getattr(q.object, "value", "") for q in quads if q.predicate.value == predicate)
    return next(values, "")
