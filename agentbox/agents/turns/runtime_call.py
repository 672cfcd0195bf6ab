"""Asking an agent's runtime: it gives an answer, or one clear reason why there is none."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from agentbox.agents.conversations.records import Message
from agentbox.agents.conversations.store import Conversation
from agentbox.agents.files.question import Question
from agentbox.agents.files.turn_files import TurnFiles
from agentbox.agents.runtimes.base import Orchestrator, Turn
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.turns.delivery import Delivery
from agentbox.agents.turns.events import TurnEvent
from agentbox.agents.turns.reply import Reply, unanswered
from agentbox.agents.turns.request import ForTask, ForTrigger, TurnRequest
from agentbox.agents.turns.service import STOPPED, LiveTurn
from agentbox.agents.usage.budget import OverBudget
from agentbox.api.turns import AnswerText, ToolStep
from agentbox.background import first_to_end, retry
from agentbox.core.core import Core
from agentbox.core.sources import until_ended
from agentbox.core.stream_filter import StreamFilter
from agentbox.errors import AgentboxError, Unavailable
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.storage.disk import naming_a_full_disk
from agentbox.times import utc

FIRST_NOTICE_SECONDS, NEXT_NOTICE_SECONDS = 20, 600
STILL_WORKING = "Still working. /stop stops me."
LONGEST_TURN_SECONDS = 6 * 3600
TURNS_AT_ONCE = 16
"""For each agent, and as many again for its triggers. Further conversations wait."""

AddContext = Callable[[Turn, int], Awaitable[None]]
"""Gives a turn the profile, the time and so many tokens of what is recalled."""

log = logging.getLogger(__name__)


@dataclass
class RuntimeCalls:
    core: Core
    runtimes: Runtimes
    orchestrator: Orchestrator
    gate: Gate
    delivery: Delivery
    add_context: AddContext
    files: TurnFiles
    _limits: defaultdict[tuple[str, bool], asyncio.Semaphore] = field(
        default_factory=lambda: defaultdict(partial(asyncio.Semaphore, TURNS_AT_ONCE))
    )

    async def ask(
        self, live: LiveTurn, conversation: Conversation, history: list[Message], question: Question
    ) -> Reply:
        request = live.request
        awaiting_approval: list[Action] = []
        answer_filter = StreamFilter(self.core.privacy)
        turn = Turn(
            request=request,
            conversation=conversation.id,
            history=history,
            question=question,
            emit=partial(self._emit, live, answer_filter),
            acting=partial(self.core.db.write, partial(self.core.jobs.mark_acted, job=request)),
            permit=partial(self._permit, request.agent, awaiting_approval),
            note_step=partial(live.steps.note, self.core.privacy),
        )
        with self.runtimes.in_use(conversation.name, live.stopping):
            result = await first_to_end(
                self._answer(conversation.name, turn),
                live.stopping.wait(),
                until_ended(self.core.grants, request.sources),
                self._report_progress(request, awaiting_approval),
            )
        # When the box stops, this is not reached, so that requests outlive a restart.
        if awaiting_approval:
            withdraw = partial(self.gate.withdraw_all, agent=turn.agent, actions=awaiting_approval)
            await retry(lambda: self.core.db.write(withdraw), "withdrawing a request")
        reply = result if isinstance(result, Reply) else unanswered(STOPPED, "stopped")
        if reply.status == "answered":
            live.events.add(AnswerText(answer_filter.finish()))
        elif reply.outcome == "stopped":
            reply.unfinished = live.events.answer_so_far()
        reply.transcript = self.core.privacy.mask(question.transcript)
        reply.files = reply.files or tuple(turn.outbox.sent.values())
        reply.actions = tuple(dict.fromkeys(turn.actions))
        return reply

    def failed(self, name: str, error: Exception, cure: str) -> Reply:
        if isinstance(error, AgentboxError):
            cause = str(error).rstrip(".")
        elif isinstance(error, TimeoutError):
            cause = f"it was stopped after {LONGEST_TURN_SECONDS // 3600} hours"
        else:
            log.error("a turn of %s failed", name, exc_info=error)
            cause = "a fault in agentbox, which the box's log shows"
        cause = self.core.privacy.mask(cause)[:1000]
        self.runtimes.logs[name].write(f"{utc(time.time())} failed: {cause}\n")
        reply = unanswered(f"{name} could not answer: {cause}.", cure=cure)
        reply.is_over_budget = isinstance(error, OverBudget)
        return reply

    def _emit(self, live: LiveTurn, answer_filter: StreamFilter, event: TurnEvent) -> None:
        """Log text is masked by whole lines when it is read."""
        if isinstance(event, AnswerText):
            event = AnswerText(answer_filter.feed(event.text))
        elif isinstance(event, ToolStep):
            event = ToolStep(self.core.privacy.mask(event.text))
        live.events.add(event)

    async def _answer(self, name: str, turn: Turn) -> Reply:
        try:
            limit = self._limits[name, isinstance(turn.request.purpose, ForTrigger)]
            async with limit, asyncio.timeout(LONGEST_TURN_SECONDS):
                with naming_a_full_disk():
                    await self.files.before(name, turn)
                    await self.add_context(turn, self.runtimes.settings[name].recall_tokens)
                    with self.files.outgoing.collecting(turn):
                        text = (await self.orchestrator.answer(name, turn)).strip()
            is_empty = not (text or turn.outbox.sent or turn.outbox.pictures)
            if is_empty and isinstance(turn.request.purpose, ForTrigger):
                return Reply("")
            # In a task's workspace, the files are the result.
            if is_empty and not isinstance(turn.request.purpose, ForTask):
                raise Unavailable("it ended its turn with nothing to say")
            self.core.privacy.check(text, "the answer")
            reply = Reply(text or "(It said nothing.)", finish_reason=turn.finish_reason)
            await self.files.after(turn, reply)
            return reply
        except Exception as error:
            cure = "/retry tries again." if turn.request.may_command else "Send it again."
            return self.failed(name, error, cure)

    async def _permit(self, agent: str, awaiting_approval: list[Action], action: Action) -> None:
        """A wait that is cancelled stays listed, so that its request is withdrawn."""
        awaiting_approval.append(action)
        try:
            await self.gate.permit(agent, action)
        except AgentboxError:
            awaiting_approval.remove(action)
            raise
        awaiting_approval.remove(action)

    async def _report_progress(self, request: TurnRequest, awaiting_approval: list[Action]) -> None:
        seconds = FIRST_NOTICE_SECONDS
        while True:
            await asyncio.sleep(seconds)
            if request.reply_to and not awaiting_approval:
                with suppress(AgentboxError):
                    await self.core.db.write(
                        partial(self.delivery.say_progress, request=request, text=STILL_WORKING)
                    )
                seconds = NEXT_NOTICE_SECONDS
