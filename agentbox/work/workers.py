"""Who is there to take a task, as far as this box knows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from apsw import Connection
from msgspec.structs import replace

from agentbox.api import work_records as wire
from agentbox.config.agents import FIRST_AGENT, AgentSettings
from agentbox.identity.rights import Role
from agentbox.work.model.records import owner_of
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import queries
from agentbox.work.trust import ranking

Absence = Literal["removed", "paused"]


@dataclass
class Workers(WorkPart):
    settings_of: Callable[[str], AgentSettings]
    """By an agent's name."""

    def absence(self, db: Connection, key: str) -> Absence | None:
        """A peer does not say whom it has paused. It hands their tasks back itself."""
        grants = self.core.grants
        if self.core.agent_name(key):
            return "paused" if grants.holds(key, Role.PAUSED) else None
        if self.keys.holds(key):
            is_an_agent = any(grant.role is Role.AGENT for grant in grants.of(key))
            return "removed" if is_an_agent else None
        for one in (key, queries.operator_of(db, key)):
            was_enrolled = any(grant.role is Role.PEER for grant in grants.of(one))
            if was_enrolled and self.peers.of(one) is None:
                return "removed"
        return None

    def without_the_removed(self, db: Connection, keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(key for key in keys if self.absence(db, key) != "removed")

    def usable(self, db: Connection, space: wire.Space) -> wire.Space:
        """A space's terms, with this box's own services in place of a removed peer's."""

        def or_own(keys: Iterable[str], service: str) -> tuple[str, ...]:
            return self.without_the_removed(db, keys) or (self.keys.service(service),)

        policy = replace(
            space.policy,
            coordinator=or_own([space.policy.coordinator], "coordinator")[0],
            matchers=or_own(space.policy.matchers, "trust-first"),
        )
        return replace(space, verifier=or_own([space.verifier], "verifier")[0], policy=policy)

    def of_space(
        self, db: Connection, space: wire.Space, domain: str, is_code: bool, requester: str
    ) -> tuple[str, ...]:
        """Those to whom a task is offered if it names nobody."""
        if named := space.policy.workers:
            # An agent that is added again has its old key, and can then take the task.
            return self.without_the_removed(db, named) or tuple(filter(self.keys.holds, named))
        agents = {name: key for name, key in self.core.agents().items() if key != requester}
        able = [name for name in sorted(agents) if self.settings_of(name).has_runtime]
        if is_code:
            best = max(map(self._fitness_for_code, able), default=None)
            declared = [name for name in able if domain in _domains(db, agents[name])]
            able = [n for n in able if n in declared or self._fitness_for_code(n) == best]
        keys = [agents[name] for name in able]
        return tuple([key for key in keys if not self.absence(db, key)] or keys)[:64]

    def _fitness_for_code(self, name: str) -> tuple[bool, bool]:
        """A program before a bare model, and any agent before the one that is there to chat."""
        return not self.settings_of(name).is_model, name != FIRST_AGENT

    def of_its_space(self, db: Connection, state: TaskState) -> tuple[str, ...]:
        task = state.task.body
        space = queries.head(db, wire.Space, task.space)
        if space is None or not self.keys.holds(state.task.signer):
            return ()
        is_code = is_about_code(task.artifacts, task.policy.checks)
        return self.of_space(db, space.body, task.domain, is_code, state.task.signer)

    def able(self, db: Connection, state: TaskState, keys: Iterable[str]) -> list[str]:
        """Those of the keys to which the task could now be assigned."""
        return [
            key
            for key in dict.fromkeys(keys)
            if self.peers.knows(key)
            and not self.absence(db, key)
            and not ranking.unfit(state.task.body, ranking.candidate(db, state, key, None))
        ]

    def candidates(self, db: Connection, state: TaskState) -> list[str]:
        """Those whom the operator might choose, the most likely first. None has refused it."""
        tried = [attempt.worker for attempt in reversed(state.attempts)]
        named = sorted([*state.policy.workers, *tried], key=lambda key: key in state.out)
        able = self.able(db, state, [*named, *self.of_its_space(db, state)])
        refusals = queries.refusals(db, state.task.id)
        return [
            key
            for key in able
            if not ((peer := self.names.box_of(db, key)) and peer.operator in refusals)
        ]

    def newcomers(self, db: Connection, state: TaskState) -> list[str]:
        """For a task that was offered to its space's workers, those who have come since."""
        task = state.task
        operator = self.core.operator
        if not task.body.for_space or {task.signer, owner_of(task.body.space)} != {operator}:
            return []
        known = {*state.policy.workers, *(attempt.worker for attempt in state.attempts)}
        return self.able(db, state, (k for k in self.of_its_space(db, state) if k not in known))

    def should_give_way(self, db: Connection, state: TaskState) -> bool:
        """Whether the holder is absent. One that is paused keeps what nobody else could take."""
        holder = state.live.worker if state.live else ""
        if (absence := holder and self.absence(db, holder)) != "paused":
            return bool(absence)
        others = (key for key in state.policy.workers if key not in state.out)
        could_take_it = any(not self.absence(db, key) for key in others)
        has_attempts_left = len(state.attempts) < state.policy.attempts
        return has_attempts_left and (could_take_it or bool(self.newcomers(db, state)))

    def with_the_absent_last(
        self, db: Connection, ranked: Iterable[wire.Ranked]
    ) -> tuple[wire.Ranked, ...]:
        """A bid may outlast its bidder."""
        present = []
        absent = []
        for one in ranked:
            if absence := self.absence(db, one.worker):
                eligible = one.eligible and absence == "paused"
                absent.append(replace(one, eligible=eligible, reasons=(absence, *one.reasons)))
            else:
                present.append(one)
        return tuple(sorted(present + absent, key=lambda one: not one.eligible))


def is_about_code(artifacts: Iterable[wire.Artifact], checks: Iterable[object]) -> bool:
    return any(checks) or any(artifact.role == "snapshot" for artifact in artifacts)


def _domains(db: Connection, key: str) -> Iterable[str]:
    participant = queries.head(db, wire.Participant, key)
    return participant.body.capabilities.get("worker", {}) if participant else ()
