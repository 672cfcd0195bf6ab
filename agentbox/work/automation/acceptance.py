"""What the box does for a requester: it sends failed work back, accepts what passed, and pays."""

import asyncio
from functools import partial

from agentbox.api import work_records as said
from agentbox.api.payments import PayReward
from agentbox.config.agents import FIRST_AGENT
from agentbox.core.core import Core
from agentbox.errors import Conflict, Forbidden
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.payments.buying.payouts import Payouts
from agentbox.storage.database import Transaction
from agentbox.work.actions import Acts
from agentbox.work.automation.steps import Clerk
from agentbox.work.model import describe
from agentbox.work.model.records import short
from agentbox.work.model.state import Attempt, Story
from agentbox.work.names import Directory
from agentbox.work.store.pending_steps import Handling
from agentbox.work.store.writer import Log

APPROVAL_SECONDS = 7 * 86400


class Acceptance:
    def __init__(
        self,
        core: Core,
        log: Log,
        directory: Directory,
        acts: Acts,
        clerk: Clerk,
        gate: Gate,
        payouts: Payouts,
    ) -> None:
        self._payouts = payouts
        self._core, self._log, self._directory = core, log, directory
        self._acts, self._clerk, self._gate = acts, clerk, gate
        clerk.duties |= {"judge": self._judge, "pay": self._pay}

    async def _judge(self, handling: Handling, story: Story) -> None:
        if (attempt := story.live) is None:
            return
        if failed := attempt.having("failed"):
            reason = " ".join(f"{v.body.check} failed: {v.body.reason}" for v in failed)
            await self._decide(handling, "rework", reason)
        elif story.policy.human_approval:
            await self._ask(handling, story, attempt)
        else:
            await self._decide(handling, "accept")

    async def _decide(self, handling: Handling, ruling: said.Ruling, reason: str = "") -> None:
        await self._clerk.make(
            handling, lambda tx, now: self._acts.decide(tx, now.task.signer, now, ruling, reason)
        )

    async def _ask(self, handling: Handling, story: Story, attempt: Attempt) -> None:
        def accept(tx: Transaction, story: Story) -> None:
            if not gate.spend(tx, asker, action):
                raise Conflict("The approval ran out before it was used.")
            self._acts.decide(tx, story.task.signer, story, "accept", "", answer.response_event_id)

        core, gate, action = self._core, self._gate, self._action(story, attempt)
        # Nobody decides their own request, so an agent asks on the operator's behalf.
        agents = core.agents()
        usual = (agents[name] for name in sorted(agents, key=lambda n: (n != FIRST_AGENT, n)))
        askers = filter(core.agent_name, [story.task.signer, *usual])
        if (asker := next(askers, "")) == "":
            raise Conflict("No agent is there to ask for approval. Run `agentbox agent add NAME`.")
        asked = await core.db.write(
            lambda tx: gate.ask(tx, asker, action, seconds=APPROVAL_SECONDS)
        )
        try:
            answer = await gate.outcome(asked.request_event_id)
        except asyncio.CancelledError:
            if not self._clerk.is_open(handling):  # Otherwise the box is stopping.
                core.db.write(partial(gate.withdraw_all, agent=asker, actions=[action]))
            raise
        if answer.status == "approved":
            await self._clerk.make(handling, accept)
        elif answer.status == "rejected":
            await self._decide(
                handling, "rework", answer.reasoning or "A human did not approve it."
            )
        else:
            raise Conflict(f"The request for approval was {answer.status}.")

    def _action(self, story: Story, attempt: Attempt) -> Action:
        task, name = story.task, partial(self._directory.name, self._core.db.reader)
        result = attempt.result.body if attempt.result else None
        details = {
            "task": task.id,
            "result": attempt.result and attempt.result.id,
            "worker": name(attempt.worker),
            "artifacts": [artifact.sha256 for artifact in result.artifacts] if result else [],
            "checks": describe.verified(story, name),
            "reward_sats": task.body.reward_sats,
        }
        return Action("work.accept", f"Accept the work on {task.body.title[:200]}", details)

    async def _pay(self, handling: Handling, story: Story) -> None:
        assert story.final
        core, task, decision = self._core, story.task, story.final
        result = story.get(decision.body.result, said.Result)
        order = PayReward(
            key=decision.id,
            payer=task.signer,
            payee=result.signer,
            sats=task.body.reward_sats,
            invoice=result.body.invoice,
            memo=f"task {short(task.id)}",
            wait_seconds=600,
        )
        while not (receipt := await self._payouts.pay_reward(core.operator, order)).settled:
            await asyncio.sleep(5)
        if receipt.outcome != "paid":
            raise Forbidden(f"The payment was {receipt.outcome}: {receipt.message}")
        body = said.Settlement(
            task=task.id,
            decision=decision.id,
            payee=result.signer,
            sats=receipt.amount_sats,
            rail="lightning" if order.invoice else "ledger",
            receipt=receipt.urn,
        )
        await self._clerk.make(handling, lambda tx, _: self._log.write(tx, task.signer, body))
