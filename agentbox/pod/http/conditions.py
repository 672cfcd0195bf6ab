"""Conditional and range requests (RFC 9110, sections 13 and 14)."""

import re

from msgspec import Struct

from agentbox.errors import PreconditionFailed
from agentbox.pod.store import Resource

_RANGE = re.compile(r"bytes=\s*([0-9]{0,18})-([0-9]{0,18})", re.IGNORECASE)


class Conditions(Struct, frozen=True):
    if_match: str | None = None
    if_none_match: str | None = None
    if_unmodified_since: float | None = None
    if_modified_since: float | None = None

    def check_unchanged(self, current: Resource | None) -> None:
        if self.if_match is not None:
            failed = not _names_version(_tags(self.if_match), current)
        else:
            since = self.if_unmodified_since
            failed = current is not None and since is not None and current.modified > since
        if failed:
            raise PreconditionFailed("The resource has changed or is gone. Read it again.")

    def check_write(self, current: Resource | None) -> None:
        self.check_unchanged(current)
        if self.if_none_match and _names_version(_weak_tags(self.if_none_match), current):
            raise PreconditionFailed("The resource exists already. Read it, or use another name.")

    def client_has(self, etag: str, modified: int) -> bool:
        if self.if_none_match is not None:
            return not {"*", etag}.isdisjoint(_weak_tags(self.if_none_match))
        return self.if_modified_since is not None and modified <= self.if_modified_since


def byte_range(header: str, size: int) -> range | None:
    """The one range that is asked for, empty if out of reach; None if it is to be ignored."""
    first, last = match.groups() if (match := _RANGE.fullmatch(header)) else ("", "")
    if not first:
        return range(max(size - int(last), 0), size) if last else None
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _tags(header: str) -> list[str]:
    return [tag.strip() for tag in header.split(",")]


def _weak_tags(header: str) -> list[str]:
    return [tag.removeprefix("W/") for tag in _tags(header)]


def _names_version(tags: list[str], current: Resource | None) -> bool:
    """The tag of any representation will do: an app may read Turtle and write JSON-LD."""
    return current is not None and any(
        tag == "*" or tag.strip('"').partition("-")[0] == current.version for tag in tags
    )
