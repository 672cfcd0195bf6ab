"""The Web Access Control decision: rules and a caller in, access modes out."""

from collections.abc import Mapping, Sequence

import msgspec

from agentbox.identity import did
from agentbox.pod import paths

Modes = frozenset[str]

READ, WRITE, APPEND, CONTROL = MODES = ("Read", "Write", "Append", "Control")
NOTHING: Modes = frozenset()
EVERYTHING: Modes = frozenset(MODES)

NAMESPACE = "http://www.w3.org/ns/auth/acl#"
EVERYONE = "http://xmlns.com/foaf/0.1/Agent"
AUTHENTICATED = f"{NAMESPACE}AuthenticatedAgent"


class Caller(msgspec.Struct, frozen=True):
    agent: str | None = None
    """A did:nostr or a WebID; None for the public."""
    origin: str | None = None
    """The web app that sent the request, unless the box itself served it."""
    groups: frozenset[str] = frozenset()
    unrestricted: bool = False
    """The box itself, importing for its operator."""
    paid: int = 0
    """The sats that this request has paid."""
    for_guest: bool = False
    """An agent, working for someone other than the operator."""
    app_login: str = ""
    """For one of the operator's apps, the term of its login. `agent` then names the app."""

    @property
    def key(self) -> str | None:
        if self.agent and self.agent.startswith(did.PREFIX):
            return self.agent[len(did.PREFIX) :]
        return None


PUBLIC = Caller()


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """One acl:Authorization. It names no host, so it holds wherever the box moves.

    Rules are stored as JSON under these field names.
    """

    name: str
    modes: Modes
    access_to: bool = False
    default: bool = False
    agents: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    """The IRI of a group elsewhere, or `/pods/<hex>/<path>#<name>` for one on this box."""
    classes: frozenset[str] = frozenset()
    origins: frozenset[str] = frozenset()
    price: int = 0
    """Its acl:PaymentCondition: it gives nothing to a request that has paid fewer sats."""

    @property
    def names_anyone(self) -> bool:
        return bool(self.agents or self.groups or self.classes)

    def names(self, caller: Caller) -> bool:
        if self.price > caller.paid:
            return False
        if EVERYONE in self.classes:
            return True
        return caller.agent is not None and (
            caller.agent in self.agents
            or AUTHENTICATED in self.classes
            or not self.groups.isdisjoint(caller.groups)
        )


def effective_rules(acls: Mapping[str, Sequence[Rule]], path: str) -> list[Rule]:
    """The rules that bear on a path, given a pod's ACLs by their own paths.

    The nearest ACL decides alone (WAC, Effective ACL Resource).
    """
    if (own := acls.get(path + paths.ACL)) is not None:
        return [rule for rule in own if rule.access_to]
    return inherited_rules(acls, paths.parent(path))


def inherited_rules(acls: Mapping[str, Sequence[Rule]], container: str) -> list[Rule]:
    """The rules for a member of `container` that has no ACL of its own."""
    while container:
        # The flat form, /dir.acl, governs what is inside /dir/ but not /dir/ itself.
        for sidecar in (container + paths.ACL, container[:-1] + paths.ACL):
            if (rules := acls.get(sidecar)) is not None:
                return [rule for rule in rules if rule.default]
        container = paths.parent(container)
    return []


def allowed(rules: Sequence[Rule], caller: Caller) -> Modes:
    modes = NOTHING
    for rule in rules:
        if rule.names(caller):
            modes |= rule.modes
    modes = implied(modes)
    # WAC, Web Origin Authorization. Rules that name no origin trust them all: a browser
    # attaches no credentials here by itself, and Solid apps write ACLs without origins.
    if caller.origin is None or not any(rule.origins for rule in rules):
        return modes
    for_origin = frozenset(
        mode
        for rule in rules
        if rule.price <= caller.paid
        and (
            EVERYONE in rule.classes
            or (caller.origin in rule.origins and (rule.names(caller) or not rule.names_anyone))
        )
        for mode in rule.modes
    )
    return modes & implied(for_origin)


def asking_price(rules: Sequence[Rule], caller: Caller, needed: str) -> int | None:
    """The least that buys a caller a mode. One who has not signed is quoted as anyone would be."""
    prices = sorted(r.price for r in rules if r.price and needed in implied(r.modes))
    signed = msgspec.structs.replace(caller, agent=caller.agent or AUTHENTICATED)
    for price in prices:
        if needed in allowed(rules, msgspec.structs.replace(signed, paid=price)):
            return price
    return prices[0] if prices and caller.agent is None else None


def implied(modes: Modes) -> Modes:
    """Append is a kind of Write (WAC, Access Mode Classes)."""
    return modes | {APPEND} if WRITE in modes else modes
