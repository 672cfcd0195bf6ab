"""The enrolled boxes. Enrolment is pairwise: a peer's own peers are strangers here."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from agentbox.api import mesh as api
from agentbox.api.mesh import Peer
from agentbox.api.pod import ListMandates, RevokeMandate
from agentbox.config.agents import AGENT_NAME, AGENT_NAME_RULE
from agentbox.config.federation import MAX_RELAYS
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role
from agentbox.mesh.protocol import card
from agentbox.nostr.event import Event
from agentbox.storage.database import Transaction

OPERATOR = "operator"
# What an operator gives a peer's keys on top of enrolment, and what ends with it.
_ENDS_WITH_ENROLMENT = (Role.PEER, Role.CALLER, Role.INVOKER, Role.MODERATOR, Role.SPACE)


class Peers(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._by_alias: dict[str, Peer] = {}
        self._by_key: dict[str, Peer] = {}
        self.listeners: list[Callable[[], object]] = []
        """Each hears that a peer has come, changed or gone."""
        self.on_removal: list[Callable[[Transaction, list[str]], object]] = []
        """Each gets the keys that are ceasing to be a peer's, in the transaction that does it."""
        self._load()

    def all(self) -> list[Peer]:
        return list(self._by_alias.values())

    def of(self, key: str) -> Peer | None:
        return self._by_key.get(key)

    def named(self, alias: str) -> Peer:
        if (peer := self._by_alias.get(alias.strip().lower())) is None:
            known = f"This box has: {', '.join(self._by_alias)}. " if self._by_alias else ""
            raise NotFound(
                f"No peer is named {alias!r:.60}. {known}Enrol one with `agentbox peer add ALIAS`."
            )
        return peer

    def is_own(self, key: str) -> bool:
        return key == self._core.operator or self._core.agent_name(key) is not None

    def own_keys(self) -> list[str]:
        return [self._core.operator, *self._core.agents().values()]

    def resolve(self, address: str) -> str:
        """The key for ALIAS, ALIAS/AGENT, one of this box's agents, `operator`, or a typed key."""
        alias, slash, agent = address.strip().lower().partition("/")
        if slash:
            agents = self.named(alias).agents
            if agent not in agents:
                raise NotFound(f"{alias} has no agent {agent!r:.60}. It has: {', '.join(agents)}.")
            return agents[agent]
        own = self._core.agents() | {OPERATOR: self._core.operator}
        if alias in own and alias not in self._by_alias:
            return own[alias]
        return self.named(alias).operator if len(alias) < 60 else parse_key(alias)

    def name_of(self, key: str) -> str | None:
        """What `resolve` takes for a key."""
        if peer := self.of(key):
            agents = (name for name, held in peer.agents.items() if held == key)
            return next((f"{peer.alias}/{name}" for name in agents), peer.alias)
        return OPERATOR if key == self._core.operator else self._core.agent_name(key)

    def card(self) -> Event:
        core, settings = self._core, self._core.settings
        return card.make(
            core.signers.operator,
            {name: core.signers.of(key) for name, key in core.agents().items()},
            core.addresses,
            settings.server.public_urls[: card.MAX_URLS - MAX_RELAYS] or [core.addresses.local],
            settings.federation.relays,
            revision=int(time.time() * 1000),
        )

    def replicated(self, peer: Peer) -> list[int]:
        grant = self._core.grants.find(peer.operator, Role.PEER, peer.alias)
        return list(map(int, grant.modes)) if grant else []

    def replicate(self, tx: Transaction, actor: str, alias: str, kinds: Iterable[int]) -> None:
        peer = self._stored(tx, self.named(alias).operator)[0]
        self._grant(tx, actor, peer, peer.keys, kinds)
        tx.after_commit(self._load)

    async def follow_roster(self, peer: Peer, fields: Any) -> None:
        """Take the agents of a peer's newer card. Only the operator can add addresses to dial."""

        def follow(tx: Transaction) -> None:
            before, revision = self._stored(tx, peer.operator)
            if newer > revision:
                self._store(tx, peer.operator, replace(before, agents=shown.agents), newer, before)

        shown, newer = card.read(peer.alias, fields)
        if shown.operator == peer.operator and shown.agents != peer.agents:
            await self._core.db.write(follow)

    @api.GetCard.handler
    async def _get_card(self, *_: object) -> dict[str, Any]:
        return msgspec.structs.asdict(self.card())

    @api.ResolveAddress.handler
    async def _resolve(self, _: str, asked: api.ResolveAddress) -> str:
        return self.resolve(asked.address)

    @api.AddPeer.handler
    async def _add(self, caller: str, order: api.AddPeer) -> Peer:
        def add(tx: Transaction) -> None:
            held = tx.execute("SELECT record FROM peers WHERE alias = ?", (alias,)).get
            before = held and msgspec.json.decode(held, type=Peer)
            if before and before.operator != peer.operator:
                raise Conflict(
                    f"{alias} is another box. Choose another alias, or first run "
                    f"`agentbox peer remove {alias}`."
                )
            self._store(tx, caller, peer, revision, before)
            self._core.activity.record(tx, caller, "enrol", did(peer.operator), alias=alias)

        if not AGENT_NAME.fullmatch(alias := order.alias.strip().lower()):
            raise Invalid(f"{order.alias!r:.60} is no alias. Use {AGENT_NAME_RULE}.")
        if alias == OPERATOR or alias in self._core.agents():
            raise Conflict(f"{alias} names one of this box's own keys. Choose another alias.")
        peer, revision = card.read(alias, order.card)
        await self._core.db.write(add)
        return peer

    @api.RemovePeer.handler
    async def _remove(self, caller: str, order: api.RemovePeer) -> Peer:
        def remove(tx: Transaction) -> Peer:
            peer = self._stored(tx, operator)[0]
            tx.execute("DELETE FROM peers WHERE alias = ?", (peer.alias,))
            self._dismiss(tx, caller, peer.keys)
            tx.after_commit(self._load)
            return peer

        leaving = self.named(order.alias)
        operator = leaving.operator
        await self._end_mandates(caller, leaving)
        return await self._core.db.write(remove)

    async def _end_mandates(self, caller: str, peer: Peer) -> None:
        """A tenant's stay, since it may go on using this box as its back end."""
        core = self._core
        holders = {did(key) for key in peer.keys if not core.grants.holds(key, Role.TENANT)}
        for mandate in await core.operations.call(caller, ListMandates()):
            if mandate.agent in holders:
                await core.operations.call(caller, RevokeMandate(urn=mandate.urn))

    def _stored(self, tx: Transaction, operator: str) -> tuple[Peer, int]:
        row = tx.execute("SELECT record, revision FROM peers WHERE operator = ?", (operator,)).get
        if row is None:
            raise NotFound("That peer has been removed.")
        return msgspec.json.decode(row[0], type=Peer), row[1]

    def _store(
        self, tx: Transaction, actor: str, peer: Peer, revision: int, before: Peer | None
    ) -> None:
        if any(map(self.is_own, peer.keys)):
            raise Conflict("That is this box's own card. Give it to the other box's operator.")
        for (record,) in tx.execute("SELECT record FROM peers WHERE alias != ?", (peer.alias,)):
            if not set((other := msgspec.json.decode(record, type=Peer)).keys).isdisjoint(
                peer.keys
            ):
                raise Conflict(f"That box is enrolled already, as {other.alias}.")
        row = (peer.alias, peer.operator, revision, msgspec.json.encode(peer))
        tx.execute("INSERT OR REPLACE INTO peers VALUES (?, ?, ?, ?)", row)
        known, kinds = (before.keys, self.replicated(before)) if before else ([], [])
        self._grant(tx, actor, peer, [key for key in peer.keys if key not in known], kinds)
        self._dismiss(tx, actor, [key for key in known if key not in peer.keys])
        tx.after_commit(self._load)

    def _grant(
        self, tx: Transaction, actor: str, peer: Peer, keys: list[str], kinds: Iterable[int]
    ) -> None:
        now, modes = int(time.time()), tuple(map(str, kinds))
        for key in keys:
            grant = Grant(key=key, role=Role.PEER, scope=peer.alias, modes=modes, issued_at=now)
            self._core.grant(tx, actor, grant)

    def _dismiss(self, tx: Transaction, actor: str, keys: list[str]) -> None:
        for key in keys:
            for grant in self._core.grants.of(key):
                if grant.role in _ENDS_WITH_ENROLMENT and grant.active(time.time()):
                    self._core.revoke(tx, actor, key, grant.role, grant.scope)
        for listener in self.on_removal:
            listener(tx, keys)

    def _load(self) -> None:
        rows = self._core.db.reader.execute("SELECT record FROM peers ORDER BY alias")
        peers = [msgspec.json.decode(record, type=Peer) for (record,) in rows]
        self._by_alias = {peer.alias: peer for peer in peers}
        self._by_key = {key: peer for peer in peers for key in peer.keys}
        for listener in self.listeners:
            listener()
