"""Who may do what at a path, for people to read. `permissions.py` enforces the same."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from agentbox.api.console import Holder, HolderKind, ListHolders
from agentbox.api.pod_browser import ANYONE, SIGNED_IN
from agentbox.core.core import Core, Part
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.nostr.nip19 import npub
from agentbox.pod import paths
from agentbox.pod.access import reach, wac
from agentbox.pod.access.lookups import Lookups
from agentbox.pod.access.permissions import Access
from agentbox.pod.access.wac import Caller, Rule
from agentbox.pod.paths import Location
from agentbox.pod.store import Store

Acls = Mapping[str, Sequence[Rule]]
Reach = Literal["all", "itself", "inside", "parts"]

_CLASSES: dict[str, tuple[str, HolderKind]] = {
    wac.EVERYONE: (ANYONE, "anyone"),
    wac.AUTHENTICATED: (SIGNED_IN, "signed-in"),
}


@dataclass
class WhoHasAccess(Part):
    core: Core
    store: Store
    lookups: Lookups
    access: Access
    locate: Callable[[str | None, str], Location]
    name_of: Callable[[str], str | None] = lambda key: None
    """The mesh knows the names of keys."""

    @ListHolders.handler
    async def _list(self, _: str, asked: ListHolders) -> list[Holder]:
        where = self.locate(asked.owner, asked.path)
        if self.store.get(container := where.at(paths.as_container(where.path))):
            where = container
        acls = self.store.acls(where.pod)
        granted = [*self._by_mandate(where), *self._apps(where)]
        here = [*_by_acl(acls, where.path), *(h for h in granted if h.reach != "parts")]
        here += self._owners_left_out(where, here)
        here.sort(key=lambda holder: holder.who != did(self.core.operator))
        below = [*_below(acls, where.path), *(h for h in granted if h.reach == "parts")]
        return [await self._described(holder) for holder in (*here, *_summed_up(below, here))]

    def _by_mandate(self, where: Location) -> Iterator[Holder]:
        for grant in self.core.grants.active(Role.MANDATE):
            is_here = paths.covers(grant.scope, where.name)
            is_banned = self.core.grants.holds(grant.key, Role.BANNED)
            if (is_here or paths.covers(where.name, grant.scope)) and not is_banned:
                yield Holder(
                    did(grant.key),
                    _ordered(frozenset(grant.modes)),
                    "mandate",
                    grant.expires_at,
                    source=grant.scope.removeprefix(where.at("").name),
                    reach="all" if is_here else "parts",
                )

    def _apps(self, where: Location) -> Iterator[Holder]:
        """An app acts as the operator, so it has no more than the operator has."""
        if where.pod != self.core.operator:
            return
        for app in self.core.grants.active(Role.APP):
            held = reach.from_modes(app.modes)
            given: list[tuple[str, wac.Modes, Reach]] = [
                (place.path, reach.chosen(held, place.path), "parts")
                for place in held.places
                if place.path != where.path and paths.covers(where.path, place.path)
            ]
            given.append((where.path, reach.chosen(held, where.path), "all"))
            if held.new_folders and where.path in reach.COMMONS:
                given.append((where.path, frozenset({wac.READ, wac.APPEND}), "itself"))
            for path, modes, extent in given:
                modes &= self.access.modes(Caller(did(where.pod)), where.at(path))
                if modes and not self.core.grants.holds(app.key, Role.BANNED):
                    who = f"{app.note} ({app.scope})"
                    holder = Holder(who, _ordered(modes), "app", app.expires_at, kind="app")
                    yield replace(holder, source=path, reach=extent)

    def _owners_left_out(self, where: Location, holders: Sequence[Holder]) -> list[Holder]:
        """They keep Control, whatever an ACL says."""
        controlling = {h.who for h in holders if wac.CONTROL in h.modes and h.reach != "inside"}
        owners = dict.fromkeys(map(did, (self.core.operator, where.pod)))
        return [
            Holder(owner, [wac.CONTROL], "ownership", source="/")
            for owner in owners
            if owner not in controlling
        ]

    async def _described(self, holder: Holder) -> Holder:
        holder.name = self._name(holder.who)
        if holder.kind == "group":
            holder.members = sorted(map(self._name, await self.lookups.members(holder.who)))
        elif key := Caller(holder.who).key:
            holder.kind = self._kind_of(key)
            if self.core.grants.holds(key, Role.PAUSED):
                holder.suspended = f"Paused. Once resumed, it has {', '.join(holder.modes)}."
                holder.modes = []
        return holder

    def _name(self, who: str) -> str:
        key = Caller(who).key
        if key is None or not _is_key(key):
            return who
        return self.name_of(key) or npub(key)

    def _kind_of(self, key: str) -> HolderKind:
        if key == self.core.operator:
            return "operator"
        if self.core.agent_name(key):
            return "agent"
        return "peer" if self.core.grants.holds(key, Role.PEER) else "key"


def _by_acl(acls: Acls, path: str) -> Iterator[Holder]:
    own = wac.effective_rules(acls, path)
    inside = wac.inherited_rules(acls, path) if paths.is_container(path) else own
    own_source = path if path + paths.ACL in acls else _nearest(acls, paths.parent(path))
    for rule in dict.fromkeys([*own, *inside]):
        if rule not in own:
            yield from _named_by(rule, inside, _nearest(acls, path), "inside")
        else:
            yield from _named_by(rule, own, own_source, "all" if rule in inside else "itself")


def _nearest(acls: Acls, container: str) -> str:
    """The container whose ACL decides for what is in this one."""
    for above in (container, *paths.ancestors(container)):
        if above + paths.ACL in acls or above[:-1] + paths.ACL in acls:
            return above
    return "/"


def _below(acls: Acls, path: str) -> Iterator[Holder]:
    for name, rules in acls.items():
        if (subject := paths.subject(name)) != path and paths.covers(path, subject):
            for rule in rules:
                yield from _named_by(rule, rules, subject, "parts")


def _named_by(rule: Rule, beside: Sequence[Rule], source: str, extent: Reach) -> Iterator[Holder]:
    # A rule with origins and no subject lets everyone else in the ACL use those apps.
    for_all = {origin for other in beside if not other.names_anyone for origin in other.origins}
    origins = sorted(rule.origins | for_all)
    terms = [f"{rule.price} sats"] * bool(rule.price) + [f"via {o}" for o in sorted(rule.origins)]
    subjects = [named for iri, named in _CLASSES.items() if iri in rule.classes]
    subjects += [(agent, "webid") for agent in sorted(rule.agents)]
    subjects += [(group, "group") for group in sorted(rule.groups)]
    for who, kind in subjects:
        yield Holder(
            who,
            _ordered(rule.modes),
            ", ".join(["ACL", *terms]),
            kind=kind,
            source=source,
            reach=extent,
            price=rule.price,
            origins=[] if kind == "anyone" else origins,
        )


def _summed_up(below: Sequence[Holder], here: Sequence[Holder]) -> list[Holder]:
    """One row for all the places where someone has the same, and more than they have here."""
    has: dict[str, set[str]] = {}
    for holder in here:
        if holder.reach != "itself" and not holder.price:
            has.setdefault(holder.who, set()).update(holder.modes)
    alike: dict[tuple[object, ...], list[Holder]] = {}
    for holder in below:
        if not has.get(holder.who, set()).issuperset(holder.modes):
            alike.setdefault((holder.who, holder.by, holder.until, *holder.modes), []).append(
                holder
            )
    return [replace(same[0], places=len({h.source for h in same})) for same in alike.values()]


def _is_key(text: str) -> bool:
    """An ACL may hold anything after did:nostr:."""
    return len(text) == 64 and not text.strip("0123456789abcdef")


def _ordered(modes: wac.Modes) -> list[str]:
    return [mode for mode in wac.MODES if mode in wac.implied(modes)]
