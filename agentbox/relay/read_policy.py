"""The read rule: who a connection is, which filters it may ask, and which events it may see."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import inf

from msgspec.structs import replace

from agentbox.config.relay import RelaySettings
from agentbox.errors import AgentboxError, Forbidden, Unauthorized
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Right, Role
from agentbox.nostr.event import Event
from agentbox.nostr.filter import Filter
from agentbox.nostr.kinds import (
    ACSP,
    APP_DATA,
    CHAT_MESSAGE,
    GIFT_WRAP,
    INBOX_RELAYS,
    PROFILE,
    RELAY_LIST,
    SEAL,
    SESSION_SUMMARY,
)

WRAP_KINDS = frozenset({GIFT_WRAP, 21059})
# Direct messages and their unwrapped layers, session and project summaries, and ACSP.
PRIVATE_KINDS = frozenset({4, SEAL, CHAT_MESSAGE, 15, SESSION_SUMMARY, 30841, *ACSP})
AGENT_CARD_KINDS = frozenset({PROFILE, RELAY_LIST, INBOX_RELAYS})
WALLET_KINDS = frozenset({13194, 23194, 23195, 23196, 23197})


class Audience(IntEnum):
    """Stored with each event. A viewer sees all events up to its clearance, and its own."""

    READERS = 0
    PARTIES = 1
    RECIPIENTS = 2


def audience_of(event: Event) -> Audience:
    if event.kind in WRAP_KINDS:
        return Audience.RECIPIENTS
    if event.kind in PRIVATE_KINDS or (
        event.kind == APP_DATA and "agent-mandate" in event.values("t")
    ):
        return Audience.PARTIES
    return Audience.READERS


@dataclass(slots=True)
class Viewer:
    keys: frozenset[str] = frozenset()
    clearance: Audience = Audience.READERS

    def sees(self, event: Event) -> bool:
        """`filter_sql._READABLE` says the same in SQL."""
        audience = audience_of(event)
        return (
            audience <= self.clearance
            or not self.keys.isdisjoint(event.values("p"))
            or (audience is Audience.PARTIES and event.pubkey in self.keys)
        )


EVERYTHING = Viewer(clearance=Audience.RECIPIENTS)


@dataclass(frozen=True, slots=True)
class ConnectionRights:
    """What the keys that a connection has proved add up to, until `ends_at`."""

    keys: frozenset[str] = frozenset()
    members: frozenset[str] = frozenset()
    commanders: frozenset[str] = frozenset()
    """The keys with the right to command, such as the operator's and a paired device's."""
    replicated: frozenset[int] | None = None
    """Set if its members are only peers' keys: the kinds that they get, besides their mail."""
    banned: bool = False
    ends_at: float = inf
    why_not: str = ""

    def refusal(self) -> AgentboxError:
        """For something that takes a member."""
        if self.replicated is not None:
            return Forbidden(
                "a peer may exchange mail, and the kinds that this box's operator has named with "
                "`agentbox peer replicate`"
            )
        if self.keys:
            return Forbidden(self.why_not)
        return Unauthorized("this relay serves its members; answer its AUTH challenge (NIP-42)")


def rights_of(keys: frozenset[str], grants: Grants) -> ConnectionRights:
    decisions = {key: grants.decide(key, Right.RELAY) for key in keys}
    commands = {key: grants.decide(key, Right.COMMAND) for key in keys}
    held = [grant for grant in (*decisions.values(), *commands.values()) if type(grant) is Grant]
    banned = [key for key in keys if grants.holds(key, Role.BANNED)]
    refused = banned or [key for key in keys if type(decisions[key]) is not Grant]
    why_not = str(decisions[min(refused)]) if refused else ""
    if banned:
        return ConnectionRights(keys, banned=True, why_not=why_not)
    members = frozenset(key for key in keys if type(decisions[key]) is Grant)
    now = time.time()
    peers = [g for key in keys for g in grants.of(key) if g.role is Role.PEER and g.active(now)]
    replicated = frozenset(int(kind) for grant in peers for kind in grant.modes)
    return ConnectionRights(
        keys,
        members=members.union(grant.key for grant in peers),
        replicated=replicated if peers and not members else None,
        commanders=frozenset(key for key in keys if type(commands[key]) is Grant),
        ends_at=min((grant.ends_at for grant in held), default=inf),
        why_not=why_not,
    )


def may_read(rights: ConnectionRights, settings: RelaySettings) -> bool:
    is_member = bool(rights.members) and rights.replicated is None
    return is_member or (settings.read == "anyone" and not rights.banned)


def viewer_for(rights: ConnectionRights, settings: RelaySettings) -> Viewer:
    if not (rights.members or may_read(rights, settings)):
        return Viewer()
    return Viewer(rights.keys, Audience.PARTIES if rights.commanders else Audience.READERS)


def asks_for_private(filters: Sequence[Filter]) -> bool:
    return any(
        not (WRAP_KINDS.isdisjoint(filter.kinds) and PRIVATE_KINDS.isdisjoint(filter.kinds))
        for filter in filters
        if filter.kinds
    )


def public_parts(
    filter: Filter, agents: Collection[str], wallets: Collection[str]
) -> Iterator[Filter]:
    """What a stranger may have of a filter: agents' cards, and a wallet that it names."""
    kinds = AGENT_CARD_KINDS if filter.kinds is None else AGENT_CARD_KINDS & filter.kinds
    authors = frozenset(agents) if filter.authors is None else filter.authors.intersection(agents)
    if kinds and authors:
        yield replace(filter, kinds=kinds, authors=authors)
    named = (filter.authors, filter.tags.get("p"))
    is_wallet = any(keys and keys.issubset(wallets) for keys in named)
    if is_wallet and filter.kinds and filter.kinds <= WALLET_KINDS:
        yield filter


def peer_part(filter: Filter, replicated: frozenset[int]) -> Filter | None:
    """What a peer may have of a filter. Its viewer then keeps it to its own wraps."""
    allowed = replicated | WRAP_KINDS
    kinds = allowed if filter.kinds is None else allowed & filter.kinds
    return replace(filter, kinds=kinds) if kinds else None


def peer_may_send(event: Event, replicated: frozenset[int], grants: Grants) -> bool:
    """Mail for this box or for another of its peers, and the kinds that are replicated."""
    if event.kind not in WRAP_KINDS:
        return event.kind in replicated
    roles = (Role.OPERATOR, Role.AGENT, Role.PEER)
    return all(any(grants.holds(key, role) for role in roles) for key in event.values("p"))


def is_own_mailbox(filter: Filter, rights: ConnectionRights) -> bool:
    addressees = filter.tags.get("p")
    wraps_only = bool(filter.kinds and filter.kinds <= WRAP_KINDS)
    return wraps_only and bool(addressees and addressees <= rights.keys)
