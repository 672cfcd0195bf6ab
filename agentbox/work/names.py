"""Keys and spaces by the names that people type, and what each may do on this box."""

import re
import time
from collections.abc import Iterable

from apsw import Connection

from agentbox.api import work_records as said
from agentbox.api.mesh import Peer
from agentbox.api.work_spaces import DEFAULT_SPACE
from agentbox.core.core import Core
from agentbox.errors import Invalid, NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.mesh.peers import Peers
from agentbox.work.model.describe import stranger
from agentbox.work.model.records import Record, members_of, owner_of, short, space_address
from agentbox.work.model.state import Story
from agentbox.work.signers import SERVICES, Ring
from agentbox.work.store import queries

_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,63}")


def tidy(typed: str, what: str) -> str:
    """The name of a space, domain, capability or Reference."""
    if not _NAME.fullmatch(name := typed.strip().lower()):
        raise Invalid(
            f"{typed!r:.80} is no name for a {what}. Use up to 64 letters, digits and . _ + -"
        )
    return name


class Directory:
    def __init__(self, core: Core, ring: Ring, peers: Peers) -> None:
        self._core, self._ring, self.peers = core, ring, peers
        self.default_space = space_address(core.operator, DEFAULT_SPACE)

    def key(self, db: Connection, typed: str, service: str | None = None) -> str:
        """With a `service`, a peer's alias alone names that service on the peer's box."""
        alias, slash, name = typed.strip().lower().partition("/")
        if not slash and alias in SERVICES and alias not in self._core.agents():
            return self._ring.service(alias)
        peer = next((peer for peer in self.peers.all() if peer.alias == alias), None)
        if peer and (wanted := name or service) in SERVICES and name not in peer.agents:
            if (found := self.services_of(db, peer).get(wanted or "")) is None:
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
        known = queries.about(db, peer.operator, said.Participant, limit=500)
        return {p.body.name: p.signer for p in known if SERVICES.get(p.body.name) in p.body.roles}

    def box_of(self, db: Connection, key: str) -> Peer | None:
        if self._ring.holds(key):
            return None
        return self.peers.of(key) or self.peers.of(queries.operator_of(db, key))

    def name(self, db: Connection, key: str) -> str:
        if known := self._ring.name(key) or self.peers.name_of(key):
            return known
        if (participant := queries.head(db, said.Participant, key)) is None:
            return short(key)
        peer = self.peers.of(participant.body.operator)
        return f"{peer.alias}/{participant.body.name}" if peer else stranger(participant)

    def names(self, db: Connection, keys: Iterable[str]) -> dict[str, str]:
        return {key: self.name(db, key) for key in dict.fromkeys(keys)}

    def space_name(self, address: str) -> str:
        _, owner, name = address.split(":")
        if owner == self._core.operator:
            return name
        return f"{peer.alias}/{name}" if (peer := self.peers.of(owner)) else address

    def space(self, db: Connection, caller: str, typed: str | None) -> str:
        """An address. With none typed: the agent's own project, or else the default space."""
        if typed is None:
            own = space_address(self._core.operator, self._core.agent_name(caller) or DEFAULT_SPACE)
            is_project = queries.head(db, said.Space, own) and self.sees(db, caller, own)
            return own if is_project else self.default_space
        address = typed.strip().lower()
        if ":" not in address:
            alias, _, name = address.rpartition("/")
            owner = self.peers.named(alias).operator if alias else self._core.operator
            address = space_address(owner, name)
        if address == self.default_space:
            return address
        if not (queries.head(db, said.Space, address) and self.sees(db, caller, address)):
            raise NotFound(f"No space is named {typed!r:.140}. `agentbox space list` shows them.")
        return address

    def sees_all(self, caller: str) -> bool:
        return self._core.agent_name(caller) is None

    def sees(self, db: Connection, caller: str, address: str) -> bool:
        """An agent sees the default space, and those in which it has a place."""
        if self.sees_all(caller) or address == self.default_space:
            return True
        return self.admits(db, address, caller)

    def story(self, db: Connection, caller: str, typed: str) -> Story:
        """An agent also sees a task that it was given in another space."""
        story = queries.find_story(db, typed)
        given = caller in (*story.policy.workers, *(attempt.worker for attempt in story.attempts))
        if self.sees(db, caller, story.task.body.space) or (given and self.acts(db, story, caller)):
            return story
        raise NotFound(f"The task {typed!r:.80} is in a space of which you are no member.")

    def membership(self, address: str) -> Grant | None:
        """What lets a peer's space give work to the keys in its modes."""
        grant = self._core.grants.find(owner_of(address), Role.SPACE, address)
        return grant if grant and grant.active(time.time()) else None

    def admits(self, db: Connection, address: str, key: str) -> bool:
        """Whether this box's operator has given one of its keys a place in a space."""
        if owner_of(address) != self._core.operator:
            grant = self.membership(address)
            return bool(grant and key in (*grant.modes, self._core.operator))
        space = queries.head(db, said.Space, address)
        delegates = (
            d.body.delegate
            for d in queries.about(db, address, said.Delegation)
            if d.signer == self._core.operator
        )
        return bool(space and key in (*members_of(space.body), space.signer, *delegates))

    def recognises(self, db: Connection, task: Record[said.Task]) -> bool:
        """Whether a task is work for this box, and not mere evidence."""
        address, owner = task.body.space, owner_of(task.body.space)
        if self._ring.holds(task.signer):
            return True
        if owner != self._core.operator and not self.membership(address):
            return False
        if queries.operator_of(db, task.signer) == owner:
            return True
        space = queries.head(db, said.Space, address)
        return bool(space and task.signer in space.body.requesters)

    def acts(self, db: Connection, story: Story, key: str) -> bool:
        """Whether a task may give one of this box's keys something to do."""
        task = story.task
        if not self._ring.holds(key):
            return False
        return self._ring.holds(task.signer) or (
            self.recognises(db, task) and self.admits(db, task.body.space, key)
        )
