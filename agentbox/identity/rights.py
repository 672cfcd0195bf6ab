"""Who a key is and what it may do. A valid signature gives no right; a grant does."""

import time
from collections.abc import Collection
from enum import Enum, StrEnum
from math import inf
from typing import Self

from msgspec import Struct

from agentbox.errors import Forbidden
from agentbox.nostr.nip19 import npub
from agentbox.times import utc

Terms = tuple[str, ...]
"""Names grants, each by its `term`."""
BROWSER = "browser"
"""The mode of a device that is a paired browser, and so reads no mail."""
SESSION_NOTE = "a browser's console"


class Role(StrEnum):
    OPERATOR = "operator"
    AGENT = "agent"  # Its scope is the agent's name.
    DEVICE = "device"  # Its proof is the operator's NIP-26 delegation.
    MEMBER = "member"
    PEER = "peer"  # Its scope is its box's alias, and its modes are the kinds replicated with it.
    TENANT = "tenant"  # Another box's operator. Its modes are the slots that it keeps here.
    MANDATE = "mandate"  # Its scope is a place in a pod, and its proof the signed mandate.
    TOKEN = "token"  # Its scope is a bearer token's SHA-256, and its mode a side workspace.
    APP = "app"  # A Solid app. Its scope is its origin, and its modes are its reach in the pod.
    CALLER = "caller"  # May wake the agent that its scope names, and no more.
    INVOKER = "invoker"  # May run a tool by mail. Its scope is an agent's name and the tool's URN.
    MODERATOR = "moderator"  # May ban and mute by mail.
    MUTED = "muted"  # The key's mail is refused.
    SPACE = "space"  # The key's space, its scope, may give work to the local keys in its modes.
    RULE = "rule"  # The agent needs no approval for the tool that its scope names.
    PAUSED = "paused"  # The agent takes no turns, and its tokens are refused.
    BANNED = "banned"  # Suspends the key's other roles.


class Right(Enum):
    """What an action needs: a phrase for refusals, and the roles that have it."""

    PUBLIC = "do what anyone may", ()
    RELAY = "use the relay", (Role.OPERATOR, Role.AGENT, Role.DEVICE, Role.MEMBER)
    OBSERVE = "see the box's state", (Role.OPERATOR, Role.AGENT, Role.DEVICE)
    ACT = "use the agents' tools", (Role.OPERATOR, Role.AGENT)
    COMMAND = "command the agents", (Role.OPERATOR, Role.DEVICE)
    USE_AS_BACKEND = "use this box as a back end", (Role.TENANT,)
    USE_A_MANDATE = "use the operator's pod", (Role.MANDATE,)
    OPERATE = "manage the box", (Role.OPERATOR,)

    def __init__(self, phrase: str, roles: tuple[Role, ...]) -> None:
        self.phrase = phrase
        self.roles = roles


class Grant(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A key has at most one grant for each role and scope. Times are Unix seconds."""

    key: str
    role: Role
    scope: str = ""
    modes: tuple[str, ...] = ()
    issued_at: int
    expires_at: int | None = None
    revoked_at: int | None = None
    note: str = ""
    proof: str = ""
    """Of a token: the thumbprint of the browser's key that it is bound to, if any."""
    term: str = ""
    """Names this unbroken run of the grant. A renewal keeps it; after an end there is a new one."""
    sources: Terms = ()
    """The grants that it came from, and with any of which it ends."""

    @classmethod
    def starting_now(
        cls,
        key: str,
        role: Role,
        scope: str = "",
        *,
        seconds: int | None = None,
        modes: tuple[str, ...] = (),
        note: str = "",
        sources: Terms = (),
    ) -> Self:
        now = int(time.time())
        until = None if seconds is None else now + seconds
        return cls(
            key=key,
            role=role,
            scope=scope,
            modes=modes,
            issued_at=now,
            expires_at=until,
            note=note,
            sources=sources,
        )

    @property
    def ends_at(self) -> float:
        return inf if self.expires_at is None else self.expires_at

    @property
    def is_browser_session(self) -> bool:
        return self.role is Role.TOKEN and bool(self.proof) and self.note == SESSION_NOTE

    def active(self, now: float) -> bool:
        return self.revoked_at is None and now < self.ends_at

    def how_it_ended(self) -> str:
        if self.revoked_at is not None:
            return f"was revoked at {utc(self.revoked_at)}"
        return f"expired at {utc(self.ends_at)}"


_CURES = {
    Role.TENANT: "`agentbox tenant add`",
    Role.MEMBER: "`agentbox member add`",
    Role.DEVICE: "`agentbox pair`",
}
_NAMES = {Role.MEMBER: "membership", Role.DEVICE: "delegation"}


def decide(key: str, grants: Collection[Grant], right: Right, now: float) -> Grant | Forbidden:
    """The longest-lasting of a key's grants that gives it the right, or why none does."""
    longest = None
    for grant in grants:
        if not grant.active(now):
            continue
        if grant.role is Role.BANNED:
            return Forbidden(
                f"{npub(key)} is banned from this box; only its operator can lift that"
            )
        if grant.role in right.roles and (longest is None or grant.ends_at > longest.ends_at):
            longest = grant
    if longest:
        return longest
    if fitting := [grant for grant in grants if grant.role in right.roles]:
        last = max(fitting, key=lambda grant: grant.revoked_at or grant.ends_at)
        cause = f"its {_NAMES.get(last.role, 'grant')} {last.how_it_ended()}"
        cure = _CURES.get(last.role)
    elif right is Right.COMMAND and any(grant.role is Role.CALLER for grant in grants):
        cause = "it may only talk to its agent, by mail or at POST /v1/chat/completions"
        cure = None
    else:
        cause = "it is not a member" if right is Right.RELAY else "it has no grant for that"
        cure = next((cure for role, cure in _CURES.items() if role in right.roles), None)
    advice = f"; ask the operator to run {cure}" if cure else ""
    return Forbidden(f"{npub(key)} may not {right.phrase}: {cause}{advice}")
