"""Writing ACL documents: a pod's first ones, and the expansion of `@delegation`."""

from collections.abc import Iterable, Sequence
from itertools import count

import msgspec
from msgspec.structs import replace

from agentbox.errors import Invalid, Unprocessable
from agentbox.identity.did import pubkey_of
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Rule
from agentbox.pod.paths import Location
from agentbox.pod.store import Content

MAX_BYTES = 64 * 1024

_DELEGATION = "@delegation"


class Delegation(msgspec.Struct, frozen=True):
    agent: str
    modes: tuple[str, ...] = ()


def owner_rule(agents: Iterable[str], *, default: bool) -> Rule:
    modes = frozenset({wac.READ, wac.WRITE, wac.CONTROL})
    return Rule("owner", modes, access_to=True, default=default, agents=frozenset(agents))


def delegation_in(body: bytes, media_type: str) -> Delegation | None:
    """The delegation that a body asks for, or None if it is an ordinary ACL."""
    if not media_type.endswith("json"):
        return None
    try:
        fields = msgspec.json.decode(body.decode("utf-8-sig"), type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return None
    if _DELEGATION not in fields:
        return None
    try:
        delegation = msgspec.json.decode(fields[_DELEGATION], type=Delegation)
        pubkey_of(delegation.agent)
    except (msgspec.ValidationError, Invalid) as error:
        raise Unprocessable(f"{_DELEGATION} needs a did:nostr as its agent: {error}.") from None
    if unknown := set(delegation.modes) - {f"acl:{mode}" for mode in wac.MODES}:
        raise Unprocessable(
            f"{min(unknown)!r:.40} is not a mode. Choose from acl:Read, acl:Write and acl:Append."
        )
    return delegation


def delegate(rules: Sequence[Rule], delegation: Delegation, owner: str) -> list[Rule]:
    """Set one agent's access to a container, and leave everyone else's as it is."""
    agent = frozenset({delegation.agent})
    kept = []
    for rule in rules:
        if rule.agents.isdisjoint(agent) or delegation.agent == owner:
            kept.append(rule)
        elif (rest := replace(rule, agents=rule.agents - agent)).names_anyone:
            kept.append(rest)
    if not any(owner in rule.agents and wac.CONTROL in rule.modes for rule in kept):
        kept.insert(0, owner_rule([owner], default=True))
    if modes := frozenset(mode.removeprefix("acl:") for mode in delegation.modes) - {wac.CONTROL}:
        kept.append(Rule("delegate", modes, access_to=True, default=True, agents=agent))
    return kept


def inheriting(own: Sequence[Rule], inherited: Sequence[Rule]) -> list[Rule]:
    """The rules for a container's first ACL that keep what it and its members had before."""
    rules = [replace(rule, access_to=True, default=rule in inherited) for rule in own]
    return rules + [replace(rule, access_to=False) for rule in inherited if rule not in own]


def document(rules: Sequence[Rule], where: Location, target: str) -> Content:
    """Rules as JSON-LD, in which `target` refers to the resource that they govern."""
    names: set[str] = set()

    def group(name: str) -> str:
        return "../" * (where.name.count("/") - 1) + name[1:] if name.startswith("/") else name

    def unique(name: str) -> str:
        options = (name if n == 1 else f"{name}-{n}" for n in count(1))
        chosen = next(option for option in options if option not in names)
        names.add(chosen)
        return chosen

    def node(rule: Rule) -> dict[str, object]:
        links = {
            "acl:agent": sorted(rule.agents),
            "acl:agentGroup": sorted(map(group, rule.groups)),
            "acl:agentClass": sorted(rule.classes),
            "acl:origin": sorted(rule.origins),
            "acl:accessTo": [target] * rule.access_to,
            "acl:default": [target] * rule.default,
        }
        payment = {"@type": "acl:PaymentCondition", "acl:costSats": rule.price}
        return {
            "@id": f"#{unique(rule.name)}",
            "@type": "acl:Authorization",
            **{name: _references(iris) for name, iris in links.items() if iris},
            "acl:mode": [{"@id": f"acl:{mode}"} for mode in wac.MODES if mode in rule.modes],
            **({"acl:condition": payment} if rule.price else {}),
        }

    graph = {"@context": {"acl": wac.NAMESPACE}, "@graph": [node(rule) for rule in rules]}
    body = msgspec.json.format(msgspec.json.encode(graph)) + b"\n"
    return Content(media.JSON_LD, len(body), body, rules=tuple(rules))


def check(rules: Sequence[Rule], where: Location) -> None:
    controlled = any(wac.CONTROL in rule.modes and rule.access_to for rule in rules)
    if where.path == f"/{paths.ACL}" and not controlled:  # WAC, ACL Resource Representation.
        raise Unprocessable(
            "The root ACL must give someone acl:Control, with acl:accessTo <./>. Add that rule."
        )


def _references(iris: list[str]) -> object:
    references = [{"@id": iri} for iri in iris]
    return references if len(references) > 1 else references[0]
