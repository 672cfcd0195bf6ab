"""Sharing a path, and ending a share, without the operator having to write an ACL."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from agentbox.api import pod_browser as api
from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, NotFound
from agentbox.identity import did
from agentbox.identity.mandate import parse_modes
from agentbox.identity.rights import Role
from agentbox.pod import base_url_rewrite, paths
from agentbox.pod.access import acl_documents, wac
from agentbox.pod.access.mandates import Mandates
from agentbox.pod.access.wac import Caller, Rule
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.pod.upload import Upload
from agentbox.pod.writer import Writer

_CLASSES = {api.ANYONE: wac.EVERYONE, "public": wac.EVERYONE, api.SIGNED_IN: wac.AUTHENTICATED}
_OTHER_IRI = re.compile(r"(?i)(?!https?:|did:nostr:|nostr:)[a-z][\w+.-]*:")
_URL = re.compile(r"(?i)https?://[^\s<>\"{}|\\^`/]+[^\s<>\"{}|\\^`]*")


@dataclass
class Shares(Part):
    core: Core
    store: Store
    writer: Writer
    mandates: Mandates
    locate: Callable[[str | None, str], Location]
    resolve: Callable[[str], str] = did.parse_key
    """Gives the key for a name. The mesh knows more names than the pod does."""
    _editing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @api.Share.handler
    async def _share(self, caller: str, asked: api.Share) -> None:
        where = self._place(asked.owner, asked.path)
        who = self._identify(asked.who)
        modes = parse_modes(asked.modes)
        key = Caller(who).key
        if key and key != caller and where.pod == self.core.operator:
            mandate = CreateMandate(key, where.path, tuple(modes), asked.expires_at)
            await self.mandates.create(caller, mandate)
            await self._edit(caller, where, lambda rules: without(rules, who))
            return
        if asked.expires_at is not None:
            raise Invalid("Only a key's share of your own pod can end by itself. Give no end.")
        new = _rule_for(who, frozenset(modes), where.path, is_owner=key in (where.pod, caller))
        await self._edit(caller, where, lambda rules: [*without(rules, who), new])

    @api.EndShare.handler
    async def _end(self, caller: str, asked: api.EndShare) -> None:
        where = self._place(asked.owner, asked.path)
        # An ACL that was written by hand may name anything, such as a mailto: address.
        is_foreign = _OTHER_IRI.match(asked.who)
        who = asked.who if is_foreign else self._identify(asked.who)
        key = Caller(who).key
        if key in (where.pod, caller):
            raise Invalid("A pod's owners keep their access. End someone else's share.")
        if key and self.core.grants.find(key, Role.MANDATE, where.name):
            with suppress(NotFound):  # It has ended already.
                await self.mandates.revoke(caller, RevokeMandate(agent=key, container=where.path))
        await self._edit(caller, where, lambda rules: without(rules, who))

    def _place(self, owner: str | None, typed: str) -> Location:
        where = self.locate(owner, typed.strip())
        if not typed.strip() or paths.is_auxiliary(where.path):
            raise Invalid("Name a document or a container. Give / for the whole pod.")
        container = where.at(paths.as_container(where.path))
        return container if self.store.get(container) else where

    def _identify(self, typed: str) -> str:
        """The IRI by which a rule names them."""
        typed = typed.strip()
        if known := _CLASSES.get(typed.lower()):
            return known
        if typed.startswith("/pods/"):  # A group on this box.
            return typed
        if _URL.fullmatch(typed):
            return base_url_rewrite.portable_agent(typed, self.core.addresses.bases)
        return did.did(self.resolve(typed))

    async def _edit(
        self, caller: str, where: Location, change: Callable[[Sequence[Rule]], list[Rule]]
    ) -> None:
        """The lock orders our own edits, and the condition catches everyone else's."""
        async with self._editing:
            acl = where.at(where.path + paths.ACL)
            old = self.store.get(acl)
            only = Conditions(f'"{old.version}"') if old else Conditions(if_none_match="*")
            inherited = without_an_acl(self.store.acls(where.pod), where.path)
            stored = self.store.rules(acl)
            before = inherited if stored is None else stored
            after = change(before)
            if _gist(after) == _gist(before):
                return
            asker = Caller(did.did(caller))
            if where.path != "/" and _gist(after) == _gist(inherited):
                await self.writer.delete(asker, acl, only)  # It follows its container again.
                return
            target = "./" + where.path.rpartition("/")[2]
            document = acl_documents.document(after, acl, target)
            await self.writer.put(asker, acl, Upload.of(document.body, document.content_type), only)


def without_an_acl(acls: Mapping[str, Sequence[Rule]], path: str) -> list[Rule]:
    """The rules for an ACL of its own that leave a path's access as it would be with none."""
    others = {name: rules for name, rules in acls.items() if name != path + paths.ACL}
    own = wac.effective_rules(others, path)
    inside = wac.inherited_rules(others, path) if paths.is_container(path) else []
    return acl_documents.inheriting(own, inside)


def without(rules: Sequence[Rule], who: str) -> list[Rule]:
    """Everyone else keeps what they have."""
    kept = []
    for rule in rules:
        rest = replace(
            rule,
            agents=rule.agents - {who},
            groups=rule.groups - {who},
            classes=rule.classes - {who},
        )
        if rest == rule or rest.names_anyone:
            kept.append(rest)
    return kept


def _rule_for(who: str, modes: wac.Modes, path: str, *, is_owner: bool) -> Rule:
    modes |= {wac.CONTROL} if is_owner else set()
    rule = Rule("shared", modes, access_to=True, default=paths.is_container(path))
    if who in _CLASSES.values():
        return replace(rule, classes=frozenset({who}))
    if who.startswith("/"):
        return replace(rule, groups=frozenset({who}))
    return replace(rule, agents=frozenset({who}))


def _gist(rules: Sequence[Rule]) -> set[Rule]:
    return {replace(rule, name="") for rule in rules}
