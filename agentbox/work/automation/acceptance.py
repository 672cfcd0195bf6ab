"""What the box does for a requester: it sends failed work back, accepts what passed, and pays."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from agentbox.api import work_records as wire
from agentbox.api.payments import PayReward
from agentbox.errors import Conflict, Forbidden, Unavailable
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.jobs.job import Job
from agentbox.payments.buying.payouts import Payouts
from agentbox.storage.database import Transaction, Write
from agentbox.work import rewards
from agentbox.work.actions import Actions
from agentbox.work.automation.oversight import why_a_person_decides
from agentbox.work.automation.review import Reviews
from agentbox.work.model import describe
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import Attempt, TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import queries
from agentbox.work.store.pending_steps import Handling, has_job, set_aside, while_open

APPROVAL_SECONDS = 7 * 86400


class RestoreCredit(Job, frozen=True):
    """A reward was credited after the backup was made, so the restored ledger lacks it."""

    kind = "restore-credit"

    task: str

    @property
    def subject(self) -> str:
        return self.task


@dataclass
class Acceptance(WorkPart):
    actions: Actions
    gate: Gate
    payouts: Payouts
    reviews: Reviews

    async def judge(self, step: Handling, state: TaskState) -> Write:
        assert state.live
        if failed := state.live.having("failed"):
            reason = " ".join(f"{v.body.check} failed: {v.body.reason}" for v in failed)
            return self._decide(step, "rework", reason, automatic=True)
        why = why_a_person_decides(self.core.db.reader, self.keys, state)
        if why or state.policy.human_approval:
            action = self._action(state, state.live, why)
            summary = await self.reviews.of(state, why)
            return await self._ask_a_human(step, state, replace(action, summary=summary))
        return self._decide(step, "accept", "", automatic=True)

    def _decide(
        self, step: Handling, ruling: wire.Ruling, reason: str, *, automatic: bool
    ) -> Write:
        reason = self.core.privacy.mask(reason)
        return while_open(
            step,
            lambda tx, state: self.actions.decide(
                tx, state.task.signer, state, ruling, reason, automatic=automatic
            ),
        )

    async def _ask_a_human(self, step: Handling, state: TaskState, action: Action) -> Write:
        db = self.core.db
        requester = state.task.signer
        # Nobody decides their own request, so an agent asks on the operator's behalf.
        usual = self.core.default_agent() if self.core.agents() else self.core.operator
        asker = requester if self.core.agent_name(requester) else usual
        try:
            asked = await db.write(
                lambda tx: self.gate.ask(tx, asker, action, seconds=APPROVAL_SECONDS)
            )
            answer = await self.gate.outcome(asked.request_event_id)
        except asyncio.CancelledError:
            if not has_job(db.reader, step):  # Otherwise the box is stopping.
                db.write(partial(self.gate.withdraw_all, agent=asker, actions=[action]))
            raise
        if answer.status == "rejected":
            reason = answer.reasoning or "A human did not approve it."
            return self._decide(step, "rework", reason, automatic=False)
        if answer.status != "approved":
            raise Conflict(f"The request for approval was {answer.status}.")

        def accept(tx: Transaction, state: TaskState) -> None:
            if not self.gate.spend(tx, asker, action):
                raise Conflict("The approval ran out before it was used.")
            self.actions.decide(tx, requester, state, "accept", "", answer.response_event_id)

        return while_open(step, accept)

    def _action(self, state: TaskState, attempt: Attempt, why: str | None) -> Action:
        task = state.task
        name = partial(self.names.of, self.core.db.reader)
        result = attempt.result.body if attempt.result else None
        details = {
            "task": task.id,
            "result": attempt.result and attempt.result.id,
            "worker": name(attempt.worker),
            "artifacts": [artifact.sha256 for artifact in result.artifacts] if result else [],
            "checks": describe.verified(state, name),
            "reward_sats": task.body.reward_sats,
        }
        if why and (state.is_unproven or not state.policy.human_approval):
            found = [f"{v.body.check}: {v.body.reason}" for v in attempt.verifications.values()]
            details |= {"why": why, "found": found}
        return Action("work.accept", f"Accept the work on {task.body.title[:200]}", details)

    async def pay(self, step: Handling, state: TaskState) -> Write:
        try:
            body = await self._pay_once(state)
        except Forbidden:
            if not rewards.is_denied(self.core.db.reader, state):
                raise
            return partial(set_aside, seq=step.seq, reason="")  # A no is not a failure to mend.
        return while_open(step, lambda tx, _: self.log.write(tx, state.task.signer, body))

    def on_record(self, tx: Transaction, record: Record[Any]) -> None:
        """A peer can give this box a settlement of its own only after a restore."""
        body = record.body
        is_credit = isinstance(body, wire.Settlement) and body.rail == "ledger"
        if is_credit and self.keys.holds(record.signer) and queries.came_by_mail(tx, record.id):
            self.core.jobs.put(tx, RestoreCredit(body.task))

    @RestoreCredit.handler
    async def _restore_credit(self, job: RestoreCredit) -> None:
        await self._pay_once(queries.find_state(self.core.db.reader, job.task))

    async def _pay_once(self, state: TaskState) -> wire.Settlement:
        assert state.final
        task = state.task
        result = state.get(state.final.body.result, wire.Result)
        worker = self.names.of(self.core.db.reader, result.signer)
        order = PayReward(
            key=state.final.id,
            payer=task.signer,
            payee=result.signer,
            sats=task.body.reward_sats,
            invoice=result.body.invoice,
            memo=f"task {short(task.id)}, done by {worker}",
            wait_seconds=600,
        )
        receipt = await self.payouts.pay_reward(task.signer, order)
        if not receipt.settled:
            raise Unavailable(f"The payment is {receipt.outcome}: {receipt.message}")
        if receipt.outcome != "paid":
            raise Forbidden(f"The payment was {receipt.outcome}: {receipt.message}")
        return wire.Settlement(
            task=task.id,
            decision=state.final.id,
            payee=result.signer,
            sats=receipt.amount_sats,
            rail="lightning" if order.invoice else "ledger",
            receipt=receipt.urn,
        )
