"""Who may read a space's tasks, and which tasks may give this box's keys something to do."""

import time
from dataclasses import dataclass

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work_spaces import DEFAULT_SPACE
from agentbox.core.core import Core
from agentbox.errors import NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.work.model.records import Record, members_of, owner_of, space_address
from agentbox.work.model.state import TaskState
from agentbox.work.signers import OwnKeys
from agentbox.work.store import queries


@dataclass
class Access:
    core: Core
    keys: OwnKeys

    @property
    def default_space(self) -> str:
        return space_address(self.core.operator, DEFAULT_SPACE)

    def can_read_all(self, caller: str) -> bool:
        return self.core.agent_name(caller) is None

    def can_read(self, db: Connection, caller: str, address: str) -> bool:
        """An agent reads the default space, and those in which it has a place."""
        if self.can_read_all(caller) or address == self.default_space:
            return True
        return self.is_member(db, address, caller)

    def readable_task(self, db: Connection, caller: str, typed: str) -> TaskState:
        """An agent also reads a task that it was given in another space."""
        state = queries.find_state(db, typed)
        given = caller in (*state.policy.workers, *(attempt.worker for attempt in state.attempts))
        if self.can_read(db, caller, state.task.body.space):
            return state
        if given and self.may_act(db, state, caller):
            return state
        raise NotFound(f"The task {typed!r:.80} is in a space of which you are no member.")

    def membership(self, address: str) -> Grant | None:
        """What lets a peer's space give work to the keys in its modes."""
        grant = self.core.grants.find(owner_of(address), Role.SPACE, address)
        return grant if grant and grant.active(time.time()) else None

    def is_member(self, db: Connection, address: str, key: str) -> bool:
        """Whether this box's operator has given one of its keys a place in a space."""
        if owner_of(address) != self.core.operator:
            grant = self.membership(address)
            return bool(grant and key in (*grant.modes, self.core.operator))
        space = queries.head(db, wire.Space, address)
        delegations = queries.about(db, address, wire.Delegation)
        delegates = (d.body.delegate for d in delegations if d.signer == self.core.operator)
        return bool(space and key in (*members_of(space.body), space.signer, *delegates))

    def recognises(self, db: Connection, task: Record[wire.Task]) -> bool:
        """Whether a task is work for this box, and not mere evidence."""
        address = task.body.space
        owner = owner_of(address)
        if self.keys.holds(task.signer):
            return True
        if owner != self.core.operator and not self.membership(address):
            return False
        if queries.operator_of(db, task.signer) == owner:
            return True
        space = queries.head(db, wire.Space, address)
        return bool(space and task.signer in space.body.requesters)

    def may_act(self, db: Connection, state: TaskState, key: str) -> bool:
        """Whether a task may give one of this box's keys something to do."""
        task = state.task
        if not self.keys.holds(key):
            return False
        return self.keys.holds(task.signer) or (
            self.recognises(db, task) and self.is_member(db, task.body.space, key)
        )
