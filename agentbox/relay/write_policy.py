"""Which events the relay takes. Each rule has a name and a reason, and the first refusal wins."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from agentbox.errors import AgentboxError, Forbidden, Invalid, TooLarge, Unauthorized
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Right, Role
from agentbox.nostr import kinds
from agentbox.nostr.event import Event, decode, verify
from agentbox.nostr.kinds import ACSP
from agentbox.relay import limits
from agentbox.relay.connection.reasons import Blocked
from agentbox.relay.moderation import Moderation
from agentbox.relay.read_policy import WRAP_KINDS

ACTION_REQUEST, ACTION_RESPONSE = 31402, 31403
PROTECTED = ["-"]
_REPOSTS = (6, 16)


@dataclass(frozen=True, slots=True)
class Context:
    grants: Grants
    moderation: Moderation
    authenticated: frozenset[str] = frozenset()


Rule = Callable[[Event, Context], AgentboxError | None]


def first_refusal(rules: Iterable[Rule], event: Event, context: Context) -> AgentboxError | None:
    for rule in rules:
        if (refusal := rule(event, context)) is not None:
            return refusal
    return None


def signed(event: Event, _: Context) -> AgentboxError | None:
    try:
        verify(event)
    except Invalid as error:
        return error
    return None


def well_formed(event: Event, _: Context) -> AgentboxError | None:
    if len(event.tags) > limits.EVENT_TAGS:
        return TooLarge(f"an event may have {limits.EVENT_TAGS} tags")
    if event.kind == kinds.AUTHENTICATION:  # NIP-42: it must never be passed on.
        return Invalid("kind 22242 belongs in an AUTH message")
    if event.kind in WRAP_KINDS and not event.values("p"):
        return Invalid("a gift wrap needs a p tag that names its recipient")
    return None


def timely(event: Event, context: Context) -> AgentboxError | None:
    now = time.time()
    allowed = limits.WRAP_FUTURE_SECONDS if event.kind in WRAP_KINDS else limits.FUTURE_SECONDS
    if event.created_at > now + allowed:
        return Invalid("created_at is in the future; it counts seconds, so check the clock")
    return unexpired(event, context)


def unexpired(event: Event, _: Context) -> AgentboxError | None:
    if (expiry := kinds.expiry(event)) is not None and expiry <= time.time():
        return Invalid("the event has expired")
    return None


def not_banned(event: Event, context: Context) -> AgentboxError | None:
    ban = context.grants.find(event.pubkey, Role.BANNED)
    if ban is not None and ban.active(time.time()):
        return Blocked("the operator has banned this event's author")
    if event.id in context.moderation.banned_events:
        return Blocked("the operator has banned this event")
    if not context.moderation.allows_kind(event.kind):
        return Blocked(f"the operator does not allow kind {event.kind}")
    return None


def protected_only_from_author(event: Event, context: Context) -> AgentboxError | None:
    """NIP-70."""
    if PROTECTED in event.tags and event.pubkey not in context.authenticated:
        refuse = Forbidden if context.authenticated else Unauthorized
        return refuse("a protected event is taken only from its author, after AUTH")
    if event.kind in _REPOSTS and _embeds_protected(event):
        return Blocked("a repost may not embed a protected event")
    return None


def _embeds_protected(repost: Event) -> bool:
    try:
        return PROTECTED in decode(repost.content).tags
    except Invalid:
        return False


def acsp_roles(event: Event, context: Context) -> AgentboxError | None:
    """The two refusals are worded as the other relays of the ecosystem word them."""
    if event.kind not in ACSP:
        return None
    grants = context.grants
    commands = grants.allows(event.pubkey, Right.COMMAND)
    # People may not open cases, except to put a request to an agent that they may wake.
    asks_an_agent = (
        event.kind == ACTION_REQUEST
        and (commands or grants.holds(event.pubkey, Role.CALLER))
        and any(grants.holds(key, Role.AGENT) for key in event.values("p"))
    )
    if event.kind == ACTION_RESPONSE:
        if not commands:
            return Blocked("admin-only governance action response")
    elif not (asks_an_agent or grants.holds(event.pubkey, Role.AGENT)):
        return Blocked("pubkey not in agent registry")
    if not event.value("d"):
        return Invalid("an ACSP event needs a d tag that names its panel or case")
    return None


OWN_RULES = (well_formed, timely)
# A new version is dated after the last, which is in the future once the clock has been set back.
OWN_VERSION_RULES = (well_formed, unexpired)
IMPORT_RULES = (*OWN_RULES, not_banned, signed)
# A link has checked the signatures already.
SYNC_RULES = (*OWN_RULES, not_banned, protected_only_from_author, acsp_roles)
SOCKET_RULES = (*SYNC_RULES, signed)
