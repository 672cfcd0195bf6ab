"""The enrolled boxes. Enrolment is pairwise: a peer's own peers are strangers here."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import msgspec
from apsw import Connection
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
from agentbox.nostr.event import Event, encode
from agentbox.storage.database import Transaction

OPERATOR = "operator"
# What an operator gives a peer's keys on top of enrolment, and what ends with it.
_ENDS_WITH_ENROLMENT = (Role.PEER, Role.CALLER, Role.INVOKER, Role.MODERATOR, Role.SPACE)
# No peer may push the card's revision to where it has no room to rise.
_ABSURD_REVISION = 2**52


@dataclass
class Peers(Part):
    core: Core
    listeners: list[Callable[[], object]] = field(default_factory=list)
    """Each hears that a peer has come, changed or gone."""
    on_removal: list[Callable[[Transaction, list[str]], object]] = field(default_factory=list)
    """Each gets the keys that are ceasing to be a peer's, in the transaction that does it."""
    _by_alias: dict[str, Peer] = field(default_factory=dict)
    _by_key: dict[str, Peer] = field(default_factory=dict)

    def load(self) -> None:
        peers = _all_stored(self.core.db.reader)
        self._by_alias = {peer.alias: peer for peer in peers}
        self._by_key = {key: peer for peer in peers for key in peer.keys}
        for listener in self.listeners:
            listener()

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
        return key == self.core.operator or self.core.agent_name(key) is not None

    def knows(self, key: str) -> bool:
        """Whether it is a key of a peer or of this box."""
        return key in self._by_key or self.is_own(key)

    def own_keys(self) -> list[str]:
        return [self.core.operator, *self.core.agents().values()]

    def resolve(self, address: str) -> str:
        """The key for ALIAS, ALIAS/AGENT, one of this box's agents, `operator`, or a typed key."""
        alias, slash, agent = address.strip().lower().partition("/")
        if slash:
            agents = self.named(alias).agents
            if agent not in agents:
                raise NotFound(f"{alias} has no agent {agent!r:.60}. It has: {', '.join(agents)}.")
            return agents[agent]
        own = self.core.agents() | {OPERATOR: self.core.operator}
        if alias in own and alias not in self._by_alias:
            return own[alias]
        return self.named(alias).operator if len(alias) < 60 else parse_key(alias)

    def name_of(self, key: str) -> str | None:
        """What `resolve` takes for a key."""
        if peer := self.of(key):
            agents = (name for name, held in peer.agents.items() if held == key)
            return next((f"{peer.alias}/{name}" for name in agents), peer.alias)
        return OPERATOR if key == self.core.operator else self.core.agent_name(key)

    async def card(self) -> Event:
        core = self.core
        agents = {name: core.signers.of(key) for name, key in core.agents().items()}
        urls = core.settings.server.public_urls[: card.MAX_URLS - MAX_RELAYS]
        urls = urls or (core.addresses.local,)
        relays = core.settings.federation.relays
        digest = sha256(encode([core.agents(), urls, relays])).hexdigest()
        revision = await self._revision_of(digest)
        return card.make(core.signers.operator, agents, core.addresses, urls, relays, revision)

    async def _revision_of(self, digest: str) -> int:
        """Peers ignore a card that is not above the last one, and the clock can be set back."""
        db = self.core.db
        current = "SELECT revision FROM own_card WHERE digest = ?"
        if revision := db.reader.execute(current, (digest,)).get:
            return int(revision)
        raised = (
            "UPDATE own_card SET revision = max(revision + 1, ?), digest = ? RETURNING revision"
        )
        row = (int(time.time() * 1000), digest)
        return await db.write(lambda tx: int(tx.execute(raised, row).get))

    def restored(self, tx: Transaction) -> None:
        """Peers may hold a later card than the backup knows of."""
        tx.execute("UPDATE own_card SET digest = ''")

    def replicated(self, peer: Peer) -> list[int]:
        grant = self.core.grants.find(peer.operator, Role.PEER, peer.alias)
        return list(map(int, grant.modes)) if grant else []

    def replicate(self, tx: Transaction, actor: str, alias: str, kinds: list[int]) -> None:
        peer, _ = _stored(tx, self.named(alias).operator)
        self._grant(tx, actor, peer, peer.keys, kinds)
        tx.after_commit(self.load)

    async def raise_revision(self, held: int) -> bool:
        """Rise above a card that a peer holds and that a restore made this box forget."""
        raised = "UPDATE own_card SET revision = ?1 + 1 WHERE revision <= ?1 RETURNING 1"
        if not 0 < held < _ABSURD_REVISION:
            return False
        return await self.core.db.write(lambda tx: bool(tx.execute(raised, (held,)).get))

    async def update_agents(self, peer: Peer, fields: Any) -> int:
        """Take the agents of a peer's newer card. Only the operator can add addresses to dial.

        If the card is ignored as old, this gives the revision that is held, and otherwise 0.
        """
        shown, newer = card.read(peer.alias, fields)

        def update(tx: Transaction) -> int:
            before, revision = _stored(tx, peer.operator)
            if newer <= revision:
                return revision
            self._store(tx, peer.operator, replace(before, agents=shown.agents), newer)
            return 0

        if shown.operator != peer.operator or shown.agents == peer.agents:
            return 0
        return await self.core.db.write(update)

    @api.GetCard.handler
    async def _get_card(self, *_: object) -> dict[str, Any]:
        return msgspec.structs.asdict(await self.card())

    @api.ResolveAddress.handler
    async def _resolve(self, _: str, asked: api.ResolveAddress) -> str:
        return self.resolve(asked.address)

    @api.AddPeer.handler
    async def _add(self, caller: str, order: api.AddPeer) -> Peer:
        alias = order.alias.strip().lower()
        if not AGENT_NAME.fullmatch(alias):
            raise Invalid(f"{order.alias!r:.60} is no alias. Use {AGENT_NAME_RULE}.")
        if alias == OPERATOR or alias in self.core.agents():
            raise Conflict(f"{alias} names one of this box's own keys. Choose another alias.")
        peer, revision = card.read(alias, order.card)

        def add(tx: Transaction) -> Peer:
            self._store(tx, caller, peer, revision)
            self.core.activity.record(tx, caller, "enrol", did(peer.operator), alias=alias)
            return peer

        return await self.core.db.write(add)

    @api.RemovePeer.handler
    async def _remove(self, caller: str, order: api.RemovePeer) -> Peer:
        leaving = self.named(order.alias)

        def remove(tx: Transaction) -> Peer:
            peer, _ = _stored(tx, leaving.operator)
            tx.execute("DELETE FROM peers WHERE alias = ?", (peer.alias,))
            self._revoke(tx, caller, peer.keys)
            tx.after_commit(self.load)
            return peer

        await self._end_mandates(caller, leaving)
        return await self.core.db.write(remove)

    async def _end_mandates(self, caller: str, peer: Peer) -> None:
        """A tenant keeps its mandates, since it may go on using this box as its back end."""
        core = self.core
        holders = {did(key) for key in peer.keys if not core.grants.holds(key, Role.TENANT)}
        for mandate in await core.operations.call(caller, ListMandates()):
            if mandate.agent in holders:
                await core.operations.call(caller, RevokeMandate(urn=mandate.urn))

    def _store(self, tx: Transaction, actor: str, peer: Peer, revision: int) -> None:
        others = {other.alias: other for other in _all_stored(tx)}
        before = others.pop(peer.alias, None)
        if before and before.operator != peer.operator:
            raise Conflict(
                f"{peer.alias} is another box. Choose another alias, or first run "
                f"`agentbox peer remove {peer.alias}`."
            )
        if any(map(self.is_own, peer.keys)):
            raise Conflict("That is this box's own card. Give it to the other box's operator.")
        for other in others.values():
            if set(other.keys) & set(peer.keys):
                raise Conflict(f"That box is enrolled already, as {other.alias}.")
        tx.execute(
            "INSERT OR REPLACE INTO peers (alias, operator, revision, record) VALUES (?, ?, ?, ?)",
            (peer.alias, peer.operator, revision, msgspec.json.encode(peer)),
        )
        known = before.keys if before else []
        kinds = self.replicated(before) if before else []
        self._grant(tx, actor, peer, [key for key in peer.keys if key not in known], kinds)
        self._revoke(tx, actor, [key for key in known if key not in peer.keys])
        tx.after_commit(self.load)

    def _grant(
        self, tx: Transaction, actor: str, peer: Peer, keys: list[str], kinds: list[int]
    ) -> None:
        for key in keys:
            grant = Grant.starting_now(key, Role.PEER, peer.alias, modes=tuple(map(str, kinds)))
            self.core.grant(tx, actor, grant)

    def _revoke(self, tx: Transaction, actor: str, keys: list[str]) -> None:
        for key in keys:
            for grant in self.core.grants.of(key):
                if grant.role in _ENDS_WITH_ENROLMENT and grant.active(time.time()):
                    self.core.revoke(tx, actor, key, grant.role, grant.scope)
        for listener in self.on_removal:
            listener(tx, keys)


def _all_stored(db: Connection) -> list[Peer]:
    rows = db.execute("SELECT record FROM peers ORDER BY alias")
    return [msgspec.json.decode(record, type=Peer) for (record,) in rows]


def _stored(tx: Transaction, operator: str) -> tuple[Peer, int]:
    """A peer, and the revision of its card."""
    row = tx.execute("SELECT record, revision FROM peers WHERE operator = ?", (operator,)).get
    if row is None:
        raise NotFound("That peer has been removed.")
    return msgspec.json.decode(row[0], type=Peer), row[1]
