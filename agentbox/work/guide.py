"""What the operator can do next in a task, as commands. The first is the likeliest."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from apsw import Connection
from msgspec.structs import replace

from agentbox.api.work import NextStep, StepKind
from agentbox.errors import NotFound
from agentbox.governance import store as approvals
from agentbox.work import rewards, stalls
from agentbox.work.automation.checks import Checks
from agentbox.work.model.describe import span
from agentbox.work.model.next_steps import choice
from agentbox.work.model.records import short
from agentbox.work.model.state import TaskState, first
from agentbox.work.part import WorkPart
from agentbox.work.stalls import Stalls
from agentbox.work.store import inheritance, pending_steps, queries, task_index
from agentbox.work.workers import Workers

Steps = Iterator[NextStep]


def _typed(verb: str, state: TaskState, does: str, *options: str) -> NextStep:
    """A step that needs the operator's own files, or an agent's key."""
    command = " ".join(["agentbox task", verb, short(state.task.id), *options])
    return NextStep(command, does, task=state.task.id)


def _task(verb: StepKind, state: TaskState, does: str, *options: str, **fields: Any) -> NextStep:
    """The fields say to the API what the options say to the command."""
    return replace(_typed(verb, state, does, *options), kind=verb, fields=fields)


def _wait(state: TaskState, does: str = "Wait until it ends or needs you.") -> NextStep:
    return _task("wait", state, does)


@dataclass
class Guide(WorkPart):
    workers: Workers
    stalls: Stalls
    checks: Checks

    def steps(self, db: Connection, state: TaskState) -> list[NextStep]:
        found: dict[str, NextStep] = {}
        for step in self._all(db, state):
            if not (found and step.is_waiting):  # Waiting ends as soon as the operator is needed.
                found.setdefault(step.command, step)
        return list(found.values())

    def _all(self, db: Connection, state: TaskState) -> Steps:
        yield from self._on_this_box(db, state)
        if state.final:
            yield from self._after_the_end(db, state)
            return
        decides = self.keys.holds(state.task.signer) or self._decides(state)
        if task_index.blockers(db, state) and state.status == "open":
            yield from self._when_blocked(db, state)
        elif decides:
            yield from self._for_the_requester(db, state)
        else:
            yield from self._for_a_peers_task(db, state)
        if not self.stalls.why(db, state):
            yield _wait(state)
        if decides:
            yield _task("cancel", state, "Call it off.")

    def may_assign(self, db: Connection, state: TaskState) -> bool:
        is_delegate = self.core.operator in state.delegates("task.assign", time.time())
        return is_delegate or self.access.may_act(db, state, state.policy.coordinator)

    def _decides(self, state: TaskState) -> bool:
        return self.core.operator in (*state.deciders, *state.delegates("task.accept", time.time()))

    def _on_this_box(self, db: Connection, state: TaskState) -> Steps:
        """What keeps the box from taking its own steps."""
        steps = pending_steps.of_task(db, state.task.id)
        if self.core.restore_pause and any(pending_steps.has_job(db, step) for step in steps):
            yield NextStep("agentbox resume", "Let the restored box take steps again.", "resume")
        for step in (step for step in steps if step.set_aside):
            if step.move == "inherit":
                does = "Start from your own files, once you have applied its blockers."
                yield _typed("edit", state, does, "--repo . --unblock")
                for blocker in inheritance.accepted_blockers(db, state):
                    yield _typed("apply", blocker, "Merge this blocker's patch into your files.")
            yield _task("retry", state, f"Try again, once this is put right: {step.set_aside}")
        if pending_steps.why_a_check_waits(db, state.task.id):
            yield _task("retry", state, "Try the check now. The box also does, each minute.")
            if self.core.settings.ray.address:
                yield NextStep("agentbox cluster", "See whether the cluster can run it.")

    def _after_the_end(self, db: Connection, state: TaskState) -> Steps:
        assert state.final
        successor = state.final.body.replaced_by
        if successor and queries.has_record(db, successor):
            command = f"agentbox task show {short(successor)}"
            yield NextStep(command, "See the task in its place.", "show", successor)
        steps = pending_steps.of_task(db, state.task.id)
        is_denied = rewards.is_denied(db, state)
        if code := rewards.awaited_approval(db, state):
            yield self._approving(code, "Pay the reward, which is over the approval threshold.")
            yield NextStep(f"agentbox deny {code}", "Do not pay it.", "deny", name=code)
        elif not is_denied and any(step.move == "pay" and not step.set_aside for step in steps):
            yield _wait(state, "Wait until the reward is paid.")
        if state.facts.accepted and self.keys.holds(state.task.signer):
            if state.latest and state.latest.patch:
                yield _typed("apply", state, "Merge the patch into your files.")
            else:
                yield from _files(state)
        if is_denied and state.latest:
            payee = self.peers.name_of(state.latest.worker) or state.latest.worker
            credit = f"agentbox ledger credit {payee} {state.task.body.reward_sats}"
            does = "Credit the reward that you denied, if you have changed your mind."
            yield NextStep(f"{credit} --reference task-{short(state.task.id)}", does)

    def _when_blocked(self, db: Connection, state: TaskState) -> Steps:
        blocker = state
        while blocker.status == "open" and (ahead := task_index.blockers(db, blocker)):
            blocker = queries.find_state(db, ahead[0])
        step = self.steps(db, blocker)[0]
        if step.is_waiting:
            yield _wait(state)
        else:
            does = f"For {short(blocker.task.id)}, its blocker: {step.does}"
            yield replace(step, does=does, task=blocker.task.id)
        if self.keys.holds(state.task.signer):
            yield _task(
                "edit", state, "Let it start without its blockers.", "--unblock", blocked_by=[]
            )

    def _for_the_requester(self, db: Connection, state: TaskState) -> Steps:
        match state.status:
            case "open" if not task_index.summary(db, state.task.id).blocked:
                yield from self._when_open(db, state)
            case "assigned":
                yield from self._when_assigned(db, state)
            case "completed" | "verified":
                yield from self._when_handed_in(db, state)
            case "conflict":
                yield _task("rework", state, "End both of the rival assignments.")
            case "exhausted":
                yield from self._when_exhausted(state)

    def _when_open(self, db: Connection, state: TaskState) -> Steps:
        due = stalls.awaited_moves(state)
        why = self.stalls.why(db, state)
        if stalls.is_a_to_do(state):
            yield _task("close", state, "Mark it as done.")
        if self.stalls.has_lost_a_service(db, state):
            yield _task("retry", state, "Post it again, without the box that was removed.")
        yield from self._resuming(db, [move.key for move in due] if why else [])
        is_by_hand = [(move.key, move.kind) for move in due] == [(self.core.operator, "assign")]
        if is_by_hand and (chosen := choice(state)):
            yield from self._assigning(db, state, self.workers.able(db, state, chosen[:1]))
        elif due and not why:
            yield from self._by_own_keys(db, state, [self.core.operator])
            yield _wait(state)
            if due[0].kind != "bid" or all(stalls.is_at_work(db, state, m.key) for m in due):
                return
        yield from self._after_refusals(db, state)
        silent = {move.key for move in due if why and not self.keys.holds(move.key)}
        candidates = self.workers.candidates(db, state)
        yield from self._assigning(db, state, [key for key in candidates if key not in silent])
        if why and not candidates:
            yield from self._adding_a_worker(db, state)
        yield from self._assigning(db, state, self.workers.able(db, state, [self.core.operator]))
        if (why or not due) and self.keys.holds(state.task.signer) and not candidates:
            yield from _loosening(state)
        yield from _applying_anyway(state)

    def _when_assigned(self, db: Connection, state: TaskState) -> Steps:
        assert state.live
        holder = state.live.worker
        name = self.names.of(db, holder)
        if not self.workers.should_give_way(db, state):
            yield from self._resuming(db, [holder])
        yield from self._by_own_keys(db, state, [self.core.operator])
        yield from self._after_refusals(db, state)
        if holder != self.core.operator:
            does = f"Wait for {name}."
            if stalls.may_lapse(state) and not stalls.is_at_work(db, state, holder):
                does += f" It is relieved after {span(state.policy.silence_seconds)} of silence."
            yield _wait(state, does)
        yield _task("rework", state, f"Take it away from {name}.")

    def _when_handed_in(self, db: Connection, state: TaskState) -> Steps:
        assert state.live
        doubtful = [] if state.is_unproven else state.live.having("inconclusive")
        steps = pending_steps.of_task(db, state.task.id)
        is_judging = any(step.move == "judge" and not step.set_aside for step in steps)
        if asked := self._approval(db, state):
            yield from asked
            if any(self.keys.holds(one.signer) for one in state.live.having("inconclusive")):
                yield _task("retry", state, "Run the check again, if it lacked something.")
            return
        if self.stalls.has_lost_a_service(db, state):
            yield _task("retry", state, "Post it again, without the box that was removed.")
        elif is_judging or (stalls.awaited_moves(state) and not self.stalls.why(db, state)):
            yield _wait(state)
            return
        elif stalls.awaited_moves(state):
            yield from self._after_refusals(db, state)
            yield from self._checking_here(state)
        elif any(self.keys.holds(verification.signer) for verification in doubtful):
            yield _task("retry", state, "Run the check again, once you have mended it.")
        elif state.facts.verified or state.is_unproven or not state.policy.checks:
            if not state.policy.human_approval:
                yield _task("accept", state, "Accept the result.")
        else:
            yield from self._checking_here(state)
        yield from _files(state)
        yield from _applying_anyway(state)
        yield _task("rework", state, "Send it back. --reason tells the worker why.")
        yield _task("close", state, "End it, with no stamp and no payment.")

    def _when_exhausted(self, state: TaskState) -> Steps:
        if self.keys.holds(state.task.signer):
            yield _task("retry", state, "Post it again, with all its attempts.")
            if first(state.task.body.artifacts, "snapshot"):
                yield _typed("edit", state, "Post it again, on your files as they are.", "--repo .")
        yield from _applying_anyway(state)
        yield _task("close", state, "End it, with no payment.")

    def _for_a_peers_task(self, db: Connection, state: TaskState) -> Steps:
        address = state.task.body.space
        if not self.access.recognises(db, state.task):
            yield NextStep(f"agentbox trace {short(state.task.id)}", "See its evidence.", "look")
            return
        ours = [move.key for move in stalls.awaited_moves(state) if self.keys.holds(move.key)]
        if not all(self.access.may_act(db, state, key) for key in ours):
            does = "Let the space give work to the keys that it asks for."
            space = self.names.space_name(address)
            yield NextStep(f"agentbox space join {space}", does, "join-space", name=space)
        yield from self._resuming(db, ours)
        if state.live and not state.is_unproven:
            doubtful = state.live.having("inconclusive")
            if any(self.keys.holds(verification.signer) for verification in doubtful):
                yield _task("retry", state, "Run the check again, once you have mended it.")
        if self.core.operator == state.policy.coordinator and (chosen := choice(state)):
            yield from self._assigning(db, state, self.workers.able(db, state, chosen[:1]))
        yield from self._by_own_keys(db, state, ours)

    def _by_own_keys(self, db: Connection, state: TaskState, keys: list[str]) -> Steps:
        """The moves of these keys that the box does not make by itself."""
        for step in pending_steps.of_task(db, state.task.id):
            key = step.participant
            if key not in keys or self.workers.absence(db, key) or pending_steps.has_job(db, step):
                continue
            actor = [f"--as {name}"] if (name := self.core.agent_name(key)) else []
            make = _typed if actor else _task
            if step.move == "bid":
                yield make("bid", state, "Bid for it.", *actor)
            elif step.move == "work":
                if stalls.is_a_to_do(state) and state.is_informal:
                    yield make("close", state, "Mark it as done.", *actor)
                is_code = first(state.task.body.artifacts, "snapshot")
                result = "--patch FILE" if is_code else "--file FILE"
                yield make("submit", state, "Hand in the result.", result, *actor)

    def _assigning(self, db: Connection, state: TaskState, keys: list[str]) -> Steps:
        for key in keys[:2] if self.may_assign(db, state) else ():
            if key == self.core.operator:
                yield _task("assign", state, "Do it yourself.")
            else:
                name = self.names.of(db, key)
                again = " again" if key in state.out else ""
                yield _task("assign", state, f"Give it to {name}{again}.", name, worker=key)

    def _adding_a_worker(self, db: Connection, state: TaskState) -> Steps:
        """For a task whose workers are all gone, or that never had one."""
        named = [*state.policy.workers, *(attempt.worker for attempt in state.attempts)]
        if self.workers.without_the_removed(db, [*named, *self.workers.of_its_space(db, state)]):
            return
        name = next(filter(None, map(self.keys.name, named)), "coder")
        if name not in self.core.agents():
            does = "Add a worker. `agentbox agent add --help` has the other runtimes."
            yield NextStep(f"agentbox agent add {name} --preset claude-code", does, "add-agent")

    def _approving(self, code: str, does: str) -> NextStep:
        if self.core.settings.phone.approvals_need_device:
            does += " Send this from your phone."
            return NextStep(f"/approve {code}", does, "approve-by-device", name=code)
        return NextStep(f"agentbox approve {code}", does, "approve", name=code)

    def _resuming(self, db: Connection, keys: list[str]) -> Steps:
        for key in (key for key in keys if self.workers.absence(db, key) == "paused"):
            name = self.names.of(db, key)
            does = f"Let {name} go on with it."
            yield NextStep(f"agentbox agent resume {name}", does, "resume-agent", name=name)

    def _after_refusals(self, db: Connection, state: TaskState) -> Steps:
        space = state.task.body.space.rpartition(":")[2]
        for operator, refusal in queries.refusals(db, state.task.id).items():
            if "has not joined" in refusal and (peer := self.peers.of(operator)):
                command = f"`agentbox space join YOUR-ALIAS/{space}`"
                yield _wait(state, f"Wait, once {peer.alias} has run {command}.")

    def _checking_here(self, state: TaskState) -> Steps:
        checks = state.policy.checks
        own = self.keys.service("verifier")
        try:
            for check in checks:
                self.checks.named(check.name)
        except NotFound:
            return
        is_elsewhere = any(check.verifier != own for check in checks)
        if self.keys.holds(state.task.signer) and is_elsewhere:
            here = [f"{check.name}@verifier" for check in checks]
            options = [*(f"--check {check}" for check in here), "--restart"]
            does = "Post it again, to be checked here."
            yield _task("edit", state, does, *options, checks=here, restart=True)

    def _approval(self, db: Connection, state: TaskState) -> list[NextStep]:
        result = state.live and state.live.result
        for asked in approvals.pending(db):
            if asked.tool == "work.accept" and result and asked.details["result"] == result.id:
                code, sends_back = asked.code, "Send it back. --reason says why."
                return [
                    self._approving(code, "Accept the result."),
                    NextStep("agentbox approvals", "See the diff and the tests' result.", "look"),
                    NextStep(f"agentbox deny {code}", sends_back, "deny", name=code),
                ]
        return []


def _files(state: TaskState) -> Steps:
    result = state.latest and state.latest.result
    for artifact in result.body.artifacts[:3] if result else ():
        command = f"agentbox task get {short(artifact.sha256)}"
        yield NextStep(command, f"Print the {artifact.role}.", "look")


def _applying_anyway(state: TaskState) -> Steps:
    if state.latest and state.latest.patch:
        yield _typed("apply", state, "Merge its last patch, though it is not accepted.", "--anyway")


def _loosening(state: TaskState) -> Steps:
    """For a task that no worker is eligible for."""
    task = state.task.body
    options = ["--risk low"] * (task.risk != "low") + ["--needs ''"] * bool(task.capabilities)
    if options:
        does = "Post it again, for any worker."
        yield _task("edit", state, does, *options, risk="low", capabilities=[])
