"""What a caller may do in a pod: its ACLs, its owners' Control, and mandates."""

import time
from collections.abc import Iterable, Iterator

import msgspec

from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Forbidden, Unauthorized
from agentbox.identity.did import did
from agentbox.identity.rights import Grant, Role
from agentbox.pod import paths
from agentbox.pod.access import wac
from agentbox.pod.access.apps import AppAccess
from agentbox.pod.access.lookups import Lookups
from agentbox.pod.access.wac import Caller, Modes
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.storage.database import Transaction

PERSONAL = ("/notes/", "/sessions/")
"""What agents recall of their operator. Work for a guest can neither read nor add to it."""


class Access:
    def __init__(self, core: Core, store: Store, lookups: Lookups) -> None:
        self._grants, self._operator = core.grants, core.operator
        self._core, self._store, self._lookups = core, store, lookups
        self.apps = AppAccess(core, store)

    async def admit(self, caller: Caller, where: Location, needed: str) -> Caller:
        """Refuse a caller who lacks a mode. The caller given back knows their groups."""
        caller = await self.with_groups(caller, where)
        self.require(caller, where, needed)
        return caller

    async def with_groups(self, caller: Caller, where: Location) -> Caller:
        """Look up, ahead of a transaction, the groups that may give the caller more here."""
        if caller.agent is None:
            return caller
        acls = self._store.acls(where.pod)
        named = {
            group
            for path in (self._governed(where).path, *paths.ancestors(where.path))
            for rule in wac.effective_rules(acls, path)
            if rule.groups and not rule.modes <= self._on(caller, where.at(path))
            for group in rule.groups
        }
        if not named:
            return caller
        agent = did(self._operator) if caller.app_login else caller.agent
        joined = [group for group in named if await self._lookups.in_group(agent, group)]
        return msgspec.structs.replace(caller, groups=frozenset(joined))

    def modes(self, caller: Caller, where: Location) -> Modes:
        if not paths.is_auxiliary(where.path):
            return self._on(caller, where)
        modes = self._on(caller, self._governed(where))
        if paths.is_acl(where.path):
            if wac.CONTROL in modes:
                return wac.EVERYTHING
            return self.apps.on_acl(caller, where) if caller.app_login else wac.NOTHING
        return modes

    def require(self, caller: Caller, where: Location, needed: str) -> Modes:
        if needed not in (modes := self.modes(caller, where)):
            raise self._refusal(caller, where, needed)
        return modes

    def price(self, caller: Caller, where: Location, needed: str) -> int | None:
        """What a caller who lacks a mode would have to pay for it. Sidecars are not sold."""
        if paths.is_auxiliary(where.path) or needed in self.modes(caller, where):
            return None
        rules = wac.effective_rules(self._store.acls(where.pod), where.path)
        return wac.asking_price(rules, caller, needed)

    def require_creation(self, caller: Caller, where: Location, made: Iterable[Location]) -> None:
        """Beyond access to `where` itself, each new resource needs Append on its container."""
        # A mandate or Control must be usable on a path whose containers do not exist yet.
        if paths.is_acl(where.path) or wac.APPEND in self._mandated(caller, where):
            return
        for new in made:
            if new != where:
                self.require(caller, new, wac.APPEND)
            self.require(caller, new.at(paths.parent(new.path)), wac.APPEND)

    def claim(self, tx: Transaction, caller: Caller, where: Location) -> None:
        """Before each change. What an app adds outside its places becomes its own, if it may."""
        if not caller.app_login or paths.is_acl(where.path):
            return
        if not all(wac.WRITE in self.modes(caller, acl) for acl in self._acls_relying_on(where)):
            raise Forbidden(
                f"An ACL names a group or a WebID in {where.path}, so a change to it changes who "
                "has access. The operator can give this app `control` where that ACL applies."
            )
        places = (where, where.at(paths.parent(where.path) or "/"))
        if not any(wac.APPEND in self.modes(wac.PUBLIC, place) for place in places):
            self.apps.claim(tx, caller, where)

    async def readable(self, caller: Caller, container: Location) -> dict[str, bool]:
        """Whether the caller may read documents, at each place below where that can change."""
        pod = container.at("").name
        subjects = map(paths.subject, self._store.acls(container.pod))
        mandated = (g.scope for g in self._grants.of(caller.key or "") if g.role is Role.MANDATE)
        places = {container.path, *(s.removeprefix(pod) for s in mandated)}
        places |= {path for s in subjects for path in (s, paths.as_container(s))}
        found = {}
        for place in sorted(p for p in places if p.startswith(container.path)):
            # No document can be named with a space, so this one has no rules of its own.
            where = container.at(f"{place} " if paths.is_container(place) else place)
            found[place] = wac.READ in self.modes(await self.with_groups(caller, where), where)
        return found

    def readers(self, where: Location) -> set[str]:
        """The agents, groups and classes that can see a resource, its name, or anything in it."""
        acls = self._store.acls(where.pod)
        places = [paths.subject(where.path)]
        for container in paths.ancestors(where.path):
            places.append(container)
            if self._store.get(where.at(container)):
                break
        rules = [rule for place in places for rule in wac.effective_rules(acls, place)]
        if paths.is_container(where.path):
            rules += wac.inherited_rules(acls, where.path)
            rules += [rule for path in acls if path.startswith(where.path) for rule in acls[path]]
        reading = [rule for rule in rules if rule.modes & {wac.READ, wac.CONTROL}]
        named = {who for rule in reading for who in (*rule.agents, *rule.groups, *rule.classes)}
        named |= {f"the app {app.note!r} ({app.scope})" for app, _ in self.apps.holders(where)}
        return named | {
            did(grant.key)
            for grant in self._grants.active(Role.MANDATE)
            if wac.READ in grant.modes
            and (paths.covers(grant.scope, where.name) or paths.covers(where.name, grant.scope))
        }

    def owns(self, caller: Caller, pod: str) -> bool:
        return caller.key in (pod, self._operator) and self._store.has_pod(pod)

    def _acls_relying_on(self, document: Location) -> Iterator[Location]:
        """It may list a group's members, or the issuers that can log in as a WebID."""
        addresses = self._core.addresses
        for pod in (self._operator, *self._core.agents().values()):
            for path, rules in self._store.acls(pod).items():
                named = {iri for rule in rules for iri in (*rule.groups, *rule.agents)}
                for iri in (iri for iri in named if document.pod in iri):
                    url = addresses.public + iri if iri.startswith("/") else iri
                    found = paths.locate(url.partition("#")[0], addresses.bases)
                    if found and found.name == document.name:
                        yield Location(document.base, pod, path)

    def _governed(self, where: Location) -> Location:
        """The resource whose rules apply. For /x.acl that is /x/, if /x/ is a container."""
        if not paths.is_auxiliary(where.path):
            return where
        subject = where.at(paths.subject(where.path))
        container = subject.at(paths.as_container(subject.path))
        return container if self._store.get(container) else subject

    def _on(self, caller: Caller, where: Location) -> Modes:
        if caller.unrestricted:
            return wac.EVERYTHING
        if self._is_kept_from(caller, where):
            return wac.NOTHING
        if caller.app_login:
            operator = Caller(did(self._operator), caller.origin, caller.groups)
            given = self._on(operator, where) & self.apps.modes(caller, where)
            return given | self._on(wac.PUBLIC, where)
        modes = wac.allowed(wac.effective_rules(self._store.acls(where.pod), where.path), caller)
        if caller.agent is None or modes == wac.EVERYTHING:
            return modes
        if self.owns(caller, where.pod):  # WAC, Loss of Control Mitigation.
            modes |= {wac.CONTROL}
        return modes | self._mandated(caller, where)

    def _is_kept_from(self, caller: Caller, where: Location) -> bool:
        return caller.for_guest and where.pod == self._operator and where.path.startswith(PERSONAL)

    def _mandated(self, caller: Caller, where: Location) -> Modes:
        mandates = self._mandates(caller, where)
        now = time.time()
        if not mandates or self._grants.holds(mandates[0].key, Role.BANNED):
            return wac.NOTHING
        in_force = [m for m in mandates if m.active(now) and self._grants.stand(m.sources)]
        return wac.implied(frozenset(mode for m in in_force for mode in m.modes))

    def _mandates(self, caller: Caller, where: Location) -> list[Grant]:
        if not (grants := self._grants.of(caller.key or "")):
            return []
        name = where.name
        return [g for g in grants if g.role is Role.MANDATE and paths.covers(g.scope, name)]

    def _refusal(self, caller: Caller, where: Location, needed: str) -> AgentboxError:
        needed = wac.CONTROL if paths.is_acl(where.path) else needed
        if caller.agent is None:
            return Unauthorized(
                f"The public has no {needed} access to {where.path}. "
                "Sign the request with NIP-98, or log in with Solid-OIDC."
            )
        if self._is_kept_from(caller, where):
            return Forbidden(
                f"{where.path} is the operator's own, and this is someone else's turn."
            )
        if caller.app_login:
            return Forbidden(
                f"This app has no {needed} access to {where.path}. "
                "The operator can change that under Apps in the console, or by `agentbox app set`."
            )
        cause = ""
        cure = "Ask the pod's owner for it."
        if ended := [m for m in self._mandates(caller, where) if not m.active(time.time())]:
            cause = f": its mandate {ended[-1].how_it_ended()}"
        if needed in self.modes(msgspec.structs.replace(caller, origin=None), where):
            cause = f" through the app at {caller.origin}, which no acl:origin lists"
        elif self.owns(caller, where.pod):
            cure = "As an owner you keep Control, so you can add yourself to the nearest .acl."
        return Forbidden(f"{caller.agent} has no {needed} access to {where.path}{cause}. {cure}")
