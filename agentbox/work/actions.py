"""What a participant can do to a task. Commands, Intents and beads all end here."""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.work_records import Artifact
from agentbox.errors import Conflict, Forbidden, Invalid
from agentbox.storage.database import Transaction
from agentbox.work.automation.checks import Checks
from agentbox.work.automation.oversight import why_a_person_decides
from agentbox.work.checking.protection import PROTECTED
from agentbox.work.model.records import Record, named_in, owner_of, short
from agentbox.work.model.state import TaskState
from agentbox.work.names import checked_name
from agentbox.work.operations.spaces import Spaces
from agentbox.work.part import WorkPart
from agentbox.work.store import inheritance, task_index
from agentbox.work.trust import ranking
from agentbox.work.workers import Workers, is_about_code


@dataclass
class Actions(WorkPart):
    spaces: Spaces
    checks: Checks
    workers: Workers

    def post(
        self, tx: Transaction, caller: str, order: api.PostTask, *, to_any_agent: bool = False
    ) -> Record[wire.Task]:
        """With `to_any_agent`, the box's own agents serve a space that names no worker."""
        address = self.names.space(tx, caller, order.space)
        space = self.spaces.signed(tx, address)
        if owner_of(address) != self.core.operator and caller not in space.body.requesters:
            raise Forbidden("That space's owner has not named you as one of its requesters.")
        if not (title := " ".join(order.title.split())):
            raise Invalid("A task needs a title.")
        if order.offer is False and order.workers:
            raise Invalid("A held task is offered to nobody. Leave out --hold or --to.")
        usual_protected = PROTECTED if order.checks else ()
        domain = checked_name(order.domain, "domain") if order.domain else space.body.domain
        terms = self.workers.usable(tx, space.body)
        has_workers = bool(to_any_agent or terms.policy.workers)
        for_space = is_offered(order) and not order.workers and has_workers
        is_code = is_about_code(order.artifacts, order.checks)
        usual = self.workers.of_space(tx, terms, domain, is_code, caller) if for_space else ()
        body = wire.Task(
            space=address,
            title=title,
            description=order.description,
            domain=domain,
            capabilities=tuple(checked_name(one, "capability") for one in order.capabilities),
            risk=order.risk,
            priority=order.priority,
            artifacts=order.artifacts,
            protected=usual_protected if order.protected is None else order.protected,
            reward_sats=order.reward_sats,
            tags=order.tags,
            held=order.offer is False,
            for_space=for_space,
            policy=self._policy(tx, caller, order, terms, usual),
        )
        task = self.log.sign(tx, caller, body, [space.id])
        related: list[tuple[wire.Relation, str]] = [("blocks", one) for one in order.blocked_by]
        related += [("parent", order.parent)] if order.parent else []
        # Together, so that a blocked task is never offered for a moment.
        links = [self._link(tx, caller, task, relation, other) for relation, other in related]
        self.log.admit(tx, [task, *(self.log.sign(tx, caller, link) for link in links)])
        return task

    def link(
        self, tx: Transaction, caller: str, state: TaskState, relation: wire.Relation, other: str
    ) -> None:
        body = self._link(tx, caller, state.task, relation, other)
        if body.other in state.linked(relation):
            return
        if relation == "parent" and state.linked(relation):
            raise Conflict("A task has one parent, and this one has its own.")
        self.require_no_cycle(tx, state.task.id, relation, body.other)
        self.log.write(tx, caller, body)

    def require_no_cycle(
        self, tx: Transaction, task: str, relation: wire.Relation, other: str
    ) -> None:
        if task_index.leads_to(tx, other, relation, task):
            raise Conflict(f"That would make a cycle: {short(other)} leads back to {short(task)}.")

    def bid(
        self, tx: Transaction, caller: str, state: TaskState, body: wire.Bid
    ) -> Record[wire.Bid]:
        self._require_open(tx, state)
        earlier = state.bids.get(caller)
        return self.log.write(tx, caller, body, [earlier.id] if earlier else [])

    def assign(
        self,
        tx: Transaction,
        caller: str,
        state: TaskState,
        worker: str,
        *,
        advice: str | None = None,
        bid: str | None = None,
        taken_as: str | None = None,
    ) -> Record[wire.Assignment]:
        """The box's coordinator signs for the requester, and for a worker that takes a task."""
        self._require_open(tx, state)
        policy = state.policy
        task = state.task
        last = state.latest
        delegation = state.delegates("task.assign", time.time()).get(caller)
        is_for_anyone = not (policy.workers or task.body.reward_sats or task.body.held)
        may_take = taken_as is not None and (worker in policy.workers or is_for_anyone)
        if caller == policy.coordinator or delegation:
            signer = caller
        elif self.access.may_act(tx, state, policy.coordinator) and (
            caller in (*state.deciders, self.core.operator)
            or (may_take and self.keys.service_name(policy.coordinator))
        ):
            signer = policy.coordinator
        else:
            coordinator = self.names.of(tx, policy.coordinator)
            raise Forbidden(f"Only its coordinator, {coordinator}, or a delegate assigns it.")
        self._require_reachable(tx, state.task.signer, [worker])
        why = not advice and ranking.unfit(task.body, ranking.candidate(tx, state, worker, None))
        if why:
            raise Forbidden(f"{self.names.of(tx, worker)} is {why}.")
        offer = state.bids.get(worker)
        body = wire.Assignment(
            task=task.id,
            worker=worker,
            attempt=len(state.attempts) + 1,
            bid=bid or (offer.id if offer else None),
            recommendation=advice,
            after=last.ending.id if last and last.ending else None,
            delegation=None if signer == policy.coordinator else delegation,
            taken_as=taken_as,
            inheritance=state.inheritance.id if state.inheritance else None,
        )
        return self.log.write(tx, signer, body)

    def note(
        self,
        tx: Transaction,
        caller: str,
        state: TaskState,
        text: str,
        artifacts: tuple[Artifact, ...] = (),
    ) -> Record[wire.Note]:
        assignment = state.live.assignment.id if state.live else None
        body = wire.Note(task=state.task.id, assignment=assignment, text=text, artifacts=artifacts)
        return self.log.write(tx, caller, body, _last_note(state))

    def result(
        self, tx: Transaction, caller: str, state: TaskState, order: api.SubmitResult
    ) -> Record[wire.Result]:
        attempt = state.live
        assignment = None
        if attempt and attempt.worker == caller and not attempt.result:
            assignment = attempt.assignment.id
        elif not (order.outcome == "declined" and state.status == "open"):
            raise Conflict(f"The task is {state.status}, and waits for no result from you.")
        body = wire.Result(
            task=state.task.id,
            assignment=assignment,
            outcome=order.outcome,
            text=order.text,
            artifacts=order.artifacts,
            invoice=order.invoice,
        )
        return self.log.write(tx, caller, body, _last_note(state))

    def decide(
        self,
        tx: Transaction,
        caller: str,
        state: TaskState,
        ruling: wire.Ruling,
        reason: str = "",
        approval: str | None = None,
        replaced_by: str | None = None,
        automatic: bool = False,
    ) -> Record[wire.Decision]:
        attempt = state.live
        if state.final:
            raise Conflict(f"The task is already {state.status}.")
        if ruling == "accept" and not (attempt and attempt.result):
            raise Conflict(f"The task is {state.status}, with no result to accept.")
        if ruling == "rework" and not attempt:
            raise Conflict(f"The task is {state.status}, with no attempt to send back.")
        if ruling == "accept" and state.policy.human_approval and not approval:
            raise Conflict("This task is accepted by an approval. See `agentbox approvals`.")
        delegation = state.delegates("task.accept", time.time()).get(caller)
        by_an_agent = self.core.agent_name(caller) and not (approval or delegation)
        why = ruling == "accept" and by_an_agent and why_a_person_decides(tx, self.keys, state)
        if why:
            raise Forbidden(f"{why} So a person decides.")
        # A rework that cites the result would go back to a worker who is not there.
        relieves = ruling == "rework" and self.workers.should_give_way(tx, state)
        body = wire.Decision(
            task=state.task.id,
            ruling=ruling,
            reason=reason,
            delegation=None if caller in state.deciders else delegation,
            approval=approval,
            replaced_by=replaced_by,
            automatic=automatic,
            assignment=attempt.assignment.id if attempt else None,
            result=attempt.result.id if attempt and attempt.result and not relieves else None,
            verifications=tuple(v.id for v in attempt.verifications.values()) if attempt else (),
        )
        last = state.latest.ending if state.latest else None
        return self.log.write(tx, caller, body, [*_last_note(state), *([last.id] if last else [])])

    def _policy(
        self,
        tx: Transaction,
        caller: str,
        order: api.PostTask,
        space: wire.Space,
        usual: tuple[str, ...],
    ) -> wire.Policy:
        checks = []
        for name, _, verifier in (typed.partition("@") for typed in order.checks):
            key = self.names.key(tx, verifier, "verifier") if verifier else space.verifier
            checks.append(wire.Check(name=checked_name(name, "check"), verifier=key))
            if self.keys.holds(key):
                self.checks.named(checks[-1].name)
        workers = tuple(dict.fromkeys(self.names.key(tx, typed) for typed in order.workers))
        human = order.human_approval
        policy = replace(
            space.policy,
            workers=workers or usual,
            checks=tuple(dict.fromkeys(checks)),
            human_approval=space.policy.human_approval if human is None else human,
            pays_unseen=human is False and caller == self.core.operator,
            attempts=order.attempts or space.policy.attempts,
            silence_seconds=order.silence_seconds or space.policy.silence_seconds,
        )
        if caller != self.core.operator:
            outside = set(named_in(policy)) - {*named_in(space.policy), space.verifier}
            if not all(map(self.keys.holds, outside)):
                raise Forbidden(
                    "An agent gives work only to this box's keys and the space's members."
                )
            if space.policy.human_approval > policy.human_approval:
                raise Forbidden(
                    "This space needs a human's approval, which only its owner can waive."
                )
        self._require_reachable(tx, caller, [*policy.workers, *(c.verifier for c in checks)])
        return policy

    def _require_reachable(self, tx: Transaction, requester: str, keys: list[str]) -> None:
        for key in keys if self.keys.holds(requester) else []:
            if not (self.keys.holds(key) or self.names.box_of(tx, key)):
                raise Invalid(
                    f"{short(key)} is no key of this box or of a peer. Enrol its box first."
                )

    def _require_open(self, tx: Transaction, state: TaskState) -> None:
        if state.status != "open":
            raise Conflict(f"The task is {state.status}, not open.")
        if waiting := task_index.blockers(tx, state):
            raise Conflict(f"The task is blocked by {', '.join(map(short, waiting))}.")
        if inheritance.is_due(tx, state):
            raise Conflict("The results of its blockers are not merged yet. See `task show`.")

    def _link(
        self,
        tx: Transaction,
        caller: str,
        task: Record[wire.Task],
        relation: wire.Relation,
        typed: str,
    ) -> wire.Link:
        other = self.access.readable_task(tx, caller, typed).task
        if other.body.space != task.body.space:
            raise Invalid("Only tasks of one space can be linked.")
        return wire.Link(task=task.id, relation=relation, other=other.id)


def is_offered(order: api.PostTask) -> bool:
    """A task with only a title is a to-do, which wakes nobody."""
    is_work = order.artifacts or order.checks or order.reward_sats
    return bool(is_work if order.offer is None else order.offer)


def _last_note(state: TaskState) -> list[str]:
    return [note.id for note in state.all(wire.Note)[-1:]]
