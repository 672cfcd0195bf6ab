"""What a participant can do to a task. Commands, Intents and beads all end here."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from agentbox.api import work as api
from agentbox.api import work_records as said
from agentbox.api.work_records import Artifact
from agentbox.errors import Conflict, Forbidden, Invalid
from agentbox.storage.database import Transaction
from agentbox.work.automation.checks import Checks
from agentbox.work.checkout.git import TESTS
from agentbox.work.model.records import Record, named_in, owner_of, short
from agentbox.work.model.state import Attempt, Story
from agentbox.work.names import Directory, tidy
from agentbox.work.operations.spaces import Spaces
from agentbox.work.signers import Ring
from agentbox.work.store import queries, task_index
from agentbox.work.store.writer import Log
from agentbox.work.trust import ranking


class Acts:
    def __init__(
        self, ring: Ring, log: Log, directory: Directory, spaces: Spaces, checks: Checks
    ) -> None:
        self._ring, self._log, self._directory = ring, log, directory
        self._spaces, self._checks = spaces, checks

    def post(
        self, tx: Transaction, caller: str, order: api.PostTask, hands: Sequence[str] = ()
    ) -> Record[said.Task]:
        """`hands` are the workers of a space that names none."""
        address = self._directory.space(tx, caller, order.space)
        space = self._spaces.signed(tx, address)
        if owner_of(address) != self._ring.operator and caller not in space.body.requesters:
            raise Forbidden("That space's owner has not named you as one of its requesters.")
        if not (title := " ".join(order.title.split())):
            raise Invalid("A task needs a title.")
        for artifact in order.artifacts:
            if not queries.has_artifact(tx, artifact):
                raise Invalid(
                    f"The artifact {short(artifact.sha256)} is not here. Upload it first."
                )
        body = said.Task(
            space=address,
            title=title,
            description=order.description,
            domain=tidy(order.domain, "domain") if order.domain else space.body.domain,
            capabilities=tuple(tidy(one, "capability") for one in order.capabilities),
            risk=order.risk,
            priority=order.priority,
            artifacts=order.artifacts,
            protected=(TESTS if order.checks else ())
            if order.protected is None
            else order.protected,
            reward_sats=order.reward_sats,
            tags=order.tags,
            policy=self._policy(tx, caller, order, space.body, hands),
        )
        task = self._log.sign(tx, caller, body, [space.id])
        related: list[tuple[said.Relation, str]] = [("blocks", one) for one in order.blocked_by]
        related += [("parent", order.parent)] if order.parent else []
        # Together, so that a blocked task is never offered for a moment.
        links = [self._link(tx, caller, task, relation, other) for relation, other in related]
        self._log.admit(tx, [task, *(self._log.sign(tx, caller, link) for link in links)])
        return task

    def link(
        self, tx: Transaction, caller: str, story: Story, relation: said.Relation, other: str
    ) -> None:
        body = self._link(tx, caller, story.task, relation, other)
        if body.other in story.linked(relation):
            return
        if relation == "parent" and story.linked(relation):
            raise Conflict("A task has one parent, and this one has its own.")
        if task_index.leads_to(tx, body.other, relation, story.task.id):
            raise Conflict(f"That would make a cycle: {short(body.other)} leads back to this task.")
        self._log.write(tx, caller, body)

    def bid(self, tx: Transaction, caller: str, story: Story, body: said.Bid) -> Record[said.Bid]:
        self._require_open(tx, story)
        earlier = story.bids.get(caller)
        return self._log.write(tx, caller, body, [earlier.id] if earlier else [])

    def assign(
        self,
        tx: Transaction,
        caller: str,
        story: Story,
        worker: str,
        *,
        advice: str | None = None,
        bid: str | None = None,
        taken_as: str | None = None,
    ) -> Record[said.Assignment]:
        """The box's coordinator signs for the requester, and for a worker that takes a task."""
        self._require_open(tx, story)
        policy, task, last = story.policy, story.task, story.latest
        delegation = story.delegates("task.assign", time.time()).get(caller)
        may_take = taken_as is not None and (
            worker in policy.workers or not (policy.workers or task.body.reward_sats)
        )
        if caller == policy.coordinator or delegation:
            signer = caller
        elif self._directory.acts(tx, story, policy.coordinator) and (
            caller in (*story.deciders, self._ring.operator)
            or (may_take and self._ring.service_name(policy.coordinator))
        ):
            signer = policy.coordinator
        else:
            coordinator = self._directory.name(tx, policy.coordinator)
            raise Forbidden(
                f"Only its coordinator, {coordinator}, or a delegate assigns this task."
            )
        self._require_reachable(tx, story.task.signer, [worker])
        if not advice and (
            why := ranking.unfit(task.body, ranking.candidate(tx, story, worker, None))
        ):
            raise Forbidden(f"{self._directory.name(tx, worker)} is {why}.")
        offer = story.bids.get(worker)
        body = said.Assignment(
            task=task.id,
            worker=worker,
            attempt=len(story.attempts) + 1,
            bid=bid or (offer.id if offer else None),
            recommendation=advice,
            after=last.ending.id if last and last.ending else None,
            delegation=None if signer == policy.coordinator else delegation,
            taken_as=taken_as,
        )
        return self._log.write(tx, signer, body)

    def note(
        self,
        tx: Transaction,
        caller: str,
        story: Story,
        text: str,
        artifacts: tuple[Artifact, ...] = (),
    ) -> Record[said.Note]:
        assignment = story.live.assignment.id if story.live else None
        body = said.Note(task=story.task.id, assignment=assignment, text=text, artifacts=artifacts)
        return self._log.write(tx, caller, body, _last_note(story))

    def result(
        self, tx: Transaction, caller: str, story: Story, order: api.SubmitResult
    ) -> Record[said.Result]:
        attempt, assignment = story.live, None
        if attempt and attempt.worker == caller and not attempt.result:
            assignment = attempt.assignment.id
        elif not (order.outcome == "declined" and story.status == "open"):
            raise Conflict(f"The task is {story.status}, and waits for no result from you.")
        body = said.Result(
            task=story.task.id,
            assignment=assignment,
            outcome=order.outcome,
            text=order.text,
            artifacts=order.artifacts,
            invoice=order.invoice,
        )
        return self._log.write(tx, caller, body, _last_note(story))

    def decide(
        self,
        tx: Transaction,
        caller: str,
        story: Story,
        ruling: said.Ruling,
        reason: str = "",
        approval: str | None = None,
    ) -> Record[said.Decision]:
        attempt = story.live
        if story.final:
            raise Conflict(f"The task is already {story.status}.")
        if ruling == "accept" and not (attempt and attempt.result):
            raise Conflict(
                f"The task is {story.status}, with no result to accept. Close it instead."
            )
        if ruling == "rework" and not attempt:
            raise Conflict(f"The task is {story.status}, with no attempt to send back.")
        if ruling == "accept" and story.policy.human_approval and not approval:
            raise Conflict("This task is accepted by an approval. See `agentbox approvals`.")
        delegation = story.delegates("task.accept", time.time()).get(caller)
        body = said.Decision(
            task=story.task.id,
            ruling=ruling,
            reason=reason,
            delegation=None if caller in story.deciders else delegation,
            approval=approval,
        )
        body = _about(body, attempt) if attempt else body
        last = story.latest.ending if story.latest else None
        return self._log.write(tx, caller, body, [*_last_note(story), *([last.id] if last else [])])

    def _policy(
        self,
        tx: Transaction,
        caller: str,
        order: api.PostTask,
        space: said.Space,
        hands: Sequence[str],
    ) -> said.Policy:
        directory, checks = self._directory, []
        for name, _, verifier in (typed.partition("@") for typed in order.checks):
            key = directory.key(tx, verifier, "verifier") if verifier else space.verifier
            checks.append(said.Check(name=tidy(name, "check"), verifier=key))
            if self._ring.holds(key):
                self._checks.named(checks[-1].name)
        usual = space.policy.workers or tuple(key for key in hands if key != caller)
        workers = tuple(dict.fromkeys(directory.key(tx, typed) for typed in order.workers))
        human = order.human_approval
        policy = replace(
            space.policy,
            workers=workers or (usual[:64] if is_offered(order) else ()),
            checks=tuple(dict.fromkeys(checks)),
            human_approval=space.policy.human_approval if human is None else human,
            attempts=order.attempts or space.policy.attempts,
        )
        if caller != self._ring.operator:
            outside = set(named_in(policy)) - {*named_in(space.policy), space.verifier}
            if not all(map(self._ring.holds, outside)):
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
        for key in keys if self._ring.holds(requester) else []:
            if not (self._ring.holds(key) or self._directory.box_of(tx, key)):
                raise Invalid(
                    f"{short(key)} is no key of this box or of a peer. Enrol its box first."
                )

    def _require_open(self, tx: Transaction, story: Story) -> None:
        if story.status != "open":
            raise Conflict(f"The task is {story.status}, not open.")
        if waiting := task_index.blockers(tx, story):
            raise Conflict(f"The task is blocked by {', '.join(map(short, waiting))}.")

    def _link(
        self,
        tx: Transaction,
        caller: str,
        task: Record[said.Task],
        relation: said.Relation,
        typed: str,
    ) -> said.Link:
        other = self._directory.story(tx, caller, typed).task
        if other.body.space != task.body.space:
            raise Invalid("Only tasks of one space can be linked.")
        return said.Link(task=task.id, relation=relation, other=other.id)


def is_offered(order: api.PostTask) -> bool:
    """A bare title is a to-do, which wakes nobody."""
    is_work = order.artifacts or order.checks or order.reward_sats
    return bool(is_work if order.offer is None else order.offer)


def _about(decision: said.Decision, attempt: Attempt) -> said.Decision:
    return replace(
        decision,
        assignment=attempt.assignment.id,
        result=attempt.result.id if attempt.result else None,
        verifications=tuple(v.id for v in attempt.verifications.values()),
    )


def _last_note(story: Story) -> list[str]:
    return [note.id for note in story.all(said.Note)[-1:]]
