"""A mandate: an owner lets another key work in one part of their pod, under its own name."""

from collections.abc import Iterable
from typing import Self

import msgspec
from msgspec import Struct

from agentbox.errors import Invalid
from agentbox.identity.did import did, pubkey_of
from agentbox.identity.rights import Grant, Role
from agentbox.identity.urn import Urn
from agentbox.nostr import event
from agentbox.nostr.keys import Signer
from agentbox.nostr.kinds import APP_DATA
from agentbox.times import utc

MODES = ("Read", "Write", "Append")


class Mandate(Struct, frozen=True):
    issuer: str
    agent: str
    container: str
    """A path in the issuer's pod: a container with all below it, or else one document."""
    modes: tuple[str, ...]
    issued_at: int
    expires_at: int | None
    revoked: bool
    urn: str

    @classmethod
    def issue(
        cls,
        issuer: str,
        agent: str,
        container: str,
        modes: Iterable[str],
        issued_at: int,
        expires_at: int | None = None,
    ) -> Self:
        """`issuer` and `agent` are hex keys."""
        if expires_at is not None and expires_at <= issued_at:
            raise Invalid(f"A mandate must expire after now, {utc(issued_at)}. Give a later time.")
        fields = {
            "issuer": did(issuer),
            "agent": did(agent),
            "container": container,
            "modes": parse_modes(modes),
            "issued_at": issued_at,
            "expires_at": expires_at,
            "revoked": False,
        }
        return msgspec.convert(fields | {"urn": str(Urn.of("mandate", issuer, fields))}, cls)

    @classmethod
    def behind(cls, grant: Grant) -> Self:
        return msgspec.json.decode(event.decode(grant.proof).content, type=cls)

    def signed(self, issuer: Signer, created_at: int) -> event.Event:
        tags = [["d", self.urn], ["p", pubkey_of(self.agent)], ["t", "agent-mandate"]]
        if self.expires_at is not None:
            tags.append(["expiration", str(self.expires_at)])
        return event.sign(issuer, APP_DATA, msgspec.json.encode(self).decode(), tags, created_at)

    def as_grant(self, signed: event.Event, now: int) -> Grant:
        """The form in which the box keeps and enforces it."""
        return Grant(
            key=pubkey_of(self.agent),
            role=Role.MANDATE,
            scope=scope(pubkey_of(self.issuer), self.container),
            modes=self.modes,
            issued_at=self.issued_at,
            expires_at=self.expires_at,
            revoked_at=now if self.revoked else None,
            proof=event.encode(signed).decode(),
        )

    def as_acl(self) -> str:
        """The same rights in WAC, for other servers. It has no expiry, and names no owner."""
        return (
            "@prefix acl: <http://www.w3.org/ns/auth/acl#> .\n\n"
            "<#agent-mandate> a acl:Authorization ;\n"
            f"    acl:agent <{self.agent}> ;\n"
            f"    acl:accessTo <{self.container}> ;\n"
            f"    acl:default <{self.container}> ;\n"
            f"    acl:mode {', '.join(f'acl:{mode}' for mode in self.modes)} .\n"
        )


def scope(owner: str, path: str) -> str:
    """The scope of the grant for a path in a key's pod."""
    return f"/pods/{owner}{path}"


def parse_modes(names: Iterable[str]) -> list[str]:
    """Modes as people type them, in their order and without repeats."""
    modes = [name.strip().lower().removeprefix("acl:").capitalize() for name in names]
    if "Control" in modes:
        raise Invalid("A mandate never gives Control. Choose from read, write and append.")
    if not modes or not set(modes) <= set(MODES):
        raise Invalid(f"A mandate's modes are read, write and append, not {modes!r:.80}.")
    return list(dict.fromkeys(modes))
