"""Keys and spaces by the names that people type."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.mesh import Peer
from agentbox.api.work_spaces import DEFAULT_SPACE
from agentbox.core.core import Core
from agentbox.errors import Invalid, NotFound
from agentbox.mesh.peers import Peers
from agentbox.work.access import Access
from agentbox.work.model.describe import stranger
from agentbox.work.model.records import short, space_address
from agentbox.work.signers import SERVICES, OwnKeys
from agentbox.work.store import queries

_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,63}")


def checked_name(typed: str, what: str) -> str:
    """The name of a space, domain, capability or Reference."""
    if not _NAME.fullmatch(name := typed.strip().lower()):
        raise Invalid(
            f"{typed!r:.80} is no name for a {what}. Use up to 64 letters, digits and . _ + -"
        )
    return name


@dataclass
class Names:
    core: Core
    peers: Peers
    keys: OwnKeys
    access: Access

    def key(self, db: Connection, typed: str, service: str | None = None) -> str:
        """With a `service`, a peer's alias alone names that service on the peer's box."""
        alias, slash, name = typed.strip().lower().partition("/")
        if not slash and alias in SERVICES and alias not in self.core.agents():
            return self.keys.service(alias)
        peer = next((peer for peer in self.peers.all() if peer.alias == alias), None)
        wanted = name or service or ""
        if peer and wanted in SERVICES and name not in peer.agents:
            if (found := self.services_of(db, peer).get(wanted)) is None:
                raise NotFound(f"{alias} has not yet introduced its {wanted}. Try again later.")
            return found
        try:
            return self.peers.resolve(typed)
        except NotFound:
            if slash:
                raise
            raise NotFound(
                f"No agent or peer is named {typed!r:.80}. `agentbox space members` lists them."
            ) from None

    def services_of(self, db: Connection, peer: Peer) -> dict[str, str]:
        known = queries.about(db, peer.operator, wire.Participant, limit=500)
        return {p.body.name: p.signer for p in known if SERVICES.get(p.body.name) in p.body.roles}

    def box_of(self, db: Connection, key: str) -> Peer | None:
        if self.keys.holds(key):
            return None
        return self.peers.of(key) or self.peers.of(queries.operator_of(db, key))

    def is_on(self, db: Connection, key: str, peer: Peer) -> bool:
        """By its operator, since the rest of a peer's card may have changed meanwhile."""
        box = self.box_of(db, key)
        return box is not None and box.operator == peer.operator

    def of(self, db: Connection, key: str) -> str:
        if known := self.keys.name(key) or self.peers.name_of(key):
            return known
        if (participant := queries.head(db, wire.Participant, key)) is None:
            return short(key)
        peer = self.peers.of(participant.body.operator)
        return f"{peer.alias}/{participant.body.name}" if peer else stranger(participant)

    def of_all(self, db: Connection, keys: Iterable[str]) -> dict[str, str]:
        return {key: self.of(db, key) for key in dict.fromkeys(keys)}

    def space_name(self, address: str) -> str:
        _, owner, name = address.split(":")
        if owner == self.core.operator:
            return name
        return f"{peer.alias}/{name}" if (peer := self.peers.of(owner)) else address

    def space(self, db: Connection, caller: str, typed: str | None) -> str:
        """An address. With none typed: the agent's own project, or else the default space."""
        if typed is None:
            own = space_address(self.core.operator, self.core.agent_name(caller) or DEFAULT_SPACE)
            is_project = queries.head(db, wire.Space, own) and self.access.can_read(db, caller, own)
            return own if is_project else self.access.default_space
        address = typed.strip().lower()
        if ":" not in address:
            alias, _, name = address.rpartition("/")
            owner = self.peers.named(alias).operator if alias else self.core.operator
            address = space_address(owner, name)
        if address == self.access.default_space:
            return address
        if not (
            queries.head(db, wire.Space, address) and self.access.can_read(db, caller, address)
        ):
            raise NotFound(f"No space is named {typed!r:.140}. `agentbox space list` shows them.")
        return address
