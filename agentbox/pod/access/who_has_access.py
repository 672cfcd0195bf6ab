"""Who may do what at a path, for people to read."""

from collections.abc import Iterator

from agentbox.api.console import Holder, ListHolders
from agentbox.core.core import Core, Part
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.pod import paths
from agentbox.pod.access import wac
from agentbox.pod.paths import Location
from agentbox.pod.store import Store

_CLASSES = {wac.EVERYONE: "anyone", wac.AUTHENTICATED: "any signed-in key"}


class WhoHasAccess(Part):
    def __init__(self, core: Core, store: Store) -> None:
        self._core, self._store = core, store

    @ListHolders.handler
    async def _list(self, _: str, asked: ListHolders) -> list[Holder]:
        core = self._core
        where = Location(core.addresses.public, core.operator, paths.canonical(asked.path))
        rules = wac.effective_rules(self._store.acls(where.pod), where.path)
        return [holder for rule in rules for holder in _named_by(rule)] + [
            Holder(did(grant.key), _ordered(frozenset(grant.modes)), "mandate", grant.expires_at)
            for grant in core.grants.active(Role.MANDATE)
            if paths.covers(grant.scope, where.name)
            and not core.grants.holds(grant.key, Role.BANNED)
        ]


def _named_by(rule: wac.Rule) -> Iterator[Holder]:
    terms = [f"{rule.price} sats"] * bool(rule.price) + [f"via {o}" for o in sorted(rule.origins)]
    classes = [name for iri, name in _CLASSES.items() if iri in rule.classes]
    for who in [*classes, *sorted(rule.agents), *sorted(rule.groups)]:
        yield Holder(who, _ordered(rule.modes), ", ".join(["ACL", *terms]))


def _ordered(modes: wac.Modes) -> list[str]:
    return [mode for mode in wac.MODES if mode in wac.implied(modes)]
