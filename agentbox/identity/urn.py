"""Names of the form `urn:agentbox:<kind>:[<scope>:]<local>`, and their IRIs."""

import re
from hashlib import sha256
from typing import Any, Self

from msgspec import Struct

from agentbox.errors import Invalid
from agentbox.nostr.jcs import canonical
from agentbox.nostr.keys import HEX_32

PREFIX = "urn:agentbox:"
IRI_PREFIX = "https://urn.agentbox.dev/"  # A name only: never fetch it.
TERMS = f"{IRI_PREFIX}meta/terms#"

ADDRESSED = frozenset(
    {"pod", "envelope", "credential", "mandate", "receipt", "activity", "event", "bead", "decision"}
)
SCOPED = ADDRESSED | {"dataset"}
UNSCOPED = frozenset({"mcp", "skill", "adr", "prd", "ddd", "meta"})
KINDS = SCOPED | UNSCOPED | {"memory", "thing", "agent"}

ADDRESS_PREFIX = "sha256-12-"
_ADDRESS = re.compile(ADDRESS_PREFIX + "[0-9a-f]{12}")
_NAME = re.compile(r"[A-Za-z0-9._-]{1,96}")


def event_iri(event_id: str) -> str:
    """The name of a Nostr event, in records and in the activity log."""
    return f"urn:nostr:event:{event_id}"


def content_address(data: bytes) -> str:
    """48 bits: enough for a name, and no proof of integrity."""
    return ADDRESS_PREFIX + sha256(data).hexdigest()[:12]


class Urn(Struct, frozen=True):
    kind: str
    scope: str | None
    local: str

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise Invalid(f"{self.kind!r:.40} is no URN kind; use {', '.join(sorted(KINDS))}")
        if self.scope is None and self.kind in SCOPED:
            raise Invalid(f"a URN of kind {self.kind} needs its owner's hex key as its scope")
        if self.scope is not None and self.kind in UNSCOPED:
            raise Invalid(f"a URN of kind {self.kind} has no scope")
        if self.scope is not None and not HEX_32.fullmatch(self.scope):
            raise Invalid("a URN's scope is a key in 64 lowercase hex digits")
        if not _NAME.fullmatch(self.local):
            raise Invalid("a URN ends in 1 to 96 letters, digits, dots, hyphens or underscores")
        # Peers also give their activities plain names.
        if self.kind in ADDRESSED and self.kind != "activity" and not self.is_addressed:
            raise Invalid(f"a URN of kind {self.kind} ends in {ADDRESS_PREFIX} and 12 hex digits")

    @classmethod
    def of(cls, kind: str, scope: str, payload: Any) -> Self:
        """Mint a name from a payload's content."""
        return cls(kind, scope, content_address(canonical(payload)))

    @classmethod
    def named(cls, kind: str, name: str, scope: str | None = None) -> Self:
        return cls(kind, scope, re.sub(r"[^A-Za-z0-9._-]", "_", name)[:96])

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a URN, or its IRI."""
        prefix, separator = (IRI_PREFIX, "/") if text.startswith(IRI_PREFIX) else (PREFIX, ":")
        match text.removeprefix(prefix).split(separator) if text.startswith(prefix) else []:
            case [kind, local]:
                return cls(kind, None, local)
            case [kind, scope, local]:
                return cls(kind, scope, local)
        raise Invalid(f"{text!r:.200} is not of the form {PREFIX}<kind>:[<scope>:]<local>")

    def __str__(self) -> str:
        return PREFIX + ":".join(self._segments)

    @property
    def iri(self) -> str:
        return IRI_PREFIX + "/".join(self._segments)

    @property
    def is_addressed(self) -> bool:
        return bool(_ADDRESS.fullmatch(self.local))

    @property
    def _segments(self) -> list[str]:
        return [self.kind, self.scope, self.local] if self.scope else [self.kind, self.local]
