"""One turn of a runtime, from the message to an answer or to one clear reason why there is none."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentbox.agents.conversations import Conversation, Conversations, context
from agentbox.agents.records import Status
from agentbox.agents.roster import Roster
from agentbox.agents.runs import Run
from agentbox.agents.runtimes.base import Orchestrator, Turn
from agentbox.api.agents import RunStatus
from agentbox.errors import AgentboxError, Forbidden, Unavailable
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.mesh.inbox import Inbox
from agentbox.mesh.mail import PROGRESS_TAG, Mail
from agentbox.mesh.post import Post
from agentbox.runtime.core import Core
from agentbox.runtime.sources import run_under
from agentbox.runtime.tasks import persist
from agentbox.runtime.workspaces import side_workspace
from agentbox.storage.database import Transaction
from agentbox.storage.disk import naming_a_full_disk
from agentbox.times import utc

FIRST_NOTICE_SECONDS, NEXT_NOTICE_SECONDS = 20, 600
LONGEST_TURN_SECONDS = 6 * 3600
TURNS_AT_ONCE = 16
"""For each agent. Further conversations wait their turn."""

log = logging.getLogger(__name__)


@dataclass
class Reply:
    text: str
    status: Status = "answered"
    outcome: RunStatus = "completed"
    actions: tuple[str, ...] = ()


def unanswered(reason: str, outcome: RunStatus = "failed") -> Reply:
    return Reply(reason, "unanswered", outcome)


class Turns:
    def __init__(
        self,
        core: Core,
        roster: Roster,
        orchestrator: Orchestrator,
        conversations: Conversations,
        gate: Gate,
        inbox: Inbox,
        post: Post,
    ) -> None:
        self._core, self._roster, self._conversations = core, roster, conversations
        self._gate, self._inbox, self._post = gate, inbox, post
        self.orchestrator = orchestrator
        self._places: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(TURNS_AT_ONCE)
        )

    async def take(self, run: Run, talk: Conversation, mail: Mail, text: str) -> Reply:
        asked: list[Action] = []

        async def permit(action: Action) -> None:
            asked.append(action)
            try:
                await self._gate.permit(talk.agent, action)
            except AgentboxError:
                asked.remove(action)
                raise
            asked.remove(action)  # A cancelled wait stays listed, to be withdrawn.

        turn = Turn(
            agent=talk.agent,
            conversation=talk.id,
            history=context(await self._conversations.messages(talk)),
            text=text,
            show=run.output.write,
            acting=lambda: self._inbox.acting(mail),
            permit=permit,
        )
        work = asyncio.create_task(self._answer(talk.name, turn, mail.workspace))
        stop = asyncio.create_task(self._until_stopped(run, mail))
        try:
            await self._watch(work, stop, mail, asked)
        finally:
            work.cancel()
            stop.cancel()
            await asyncio.wait([work, stop])
        if asked:  # Not reached when the box stops, so that requests outlive a restart.
            withdraw = partial(self._gate.withdraw_all, agent=talk.agent, actions=asked)
            await persist(lambda: self._core.db.write(withdraw), "withdrawing a request")
        reply = unanswered("Stopped.", "stopped") if work.cancelled() else work.result()
        reply.actions = tuple(dict.fromkeys(turn.actions))
        return reply

    async def _until_stopped(self, run: Run, mail: Mail) -> None:
        with suppress(Forbidden):  # Its sender's grant has ended, which stops it too.
            await run_under(self._core.grants, mail.sources, run.stop.wait)

    async def _watch(
        self, work: asyncio.Task[Reply], stop: asyncio.Task[None], mail: Mail, asked: list[Action]
    ) -> None:
        def say_so(tx: Transaction) -> None:
            text = "Still working. /stop stops me."
            to, tags = mail.sender, [[PROGRESS_TAG]]
            self._post.send(tx, mail.recipient, to, text, answering=mail, notice=True, tags=tags)

        pause = FIRST_NOTICE_SECONDS
        while True:
            await asyncio.wait([work, stop], timeout=pause, return_when="FIRST_COMPLETED")
            if work.done() or stop.done():
                return
            if not asked and not mail.local:
                with suppress(AgentboxError):
                    await self._core.db.write(say_so)
                pause = NEXT_NOTICE_SECONDS

    async def _answer(self, name: str, turn: Turn, workspace: str) -> Reply:
        side_workspace.set(workspace)
        try:
            async with self._places[name], asyncio.timeout(LONGEST_TURN_SECONDS):
                with naming_a_full_disk():
                    text = (await self.orchestrator.answer(name, turn)).strip()
            if not text and not workspace:  # In a task's own workspace, the files are the result.
                raise Unavailable("it ended its turn with nothing to say")
            self._core.privacy.check(text, "the answer")
            return Reply(text or "(It said nothing.)")
        except Exception as error:
            turn.show(f"\n{(reply := self.failed(name, error)).text}\n")
            return reply

    def failed(self, name: str, error: Exception) -> Reply:
        if isinstance(error, AgentboxError):
            cause = str(error).rstrip(".")
        elif isinstance(error, TimeoutError):
            cause = f"it was stopped after {LONGEST_TURN_SECONDS // 3600} hours"
        else:
            log.error("a turn of %s failed", name, exc_info=error)
            cause = "a fault in agentbox, which the box's log shows"
        cause = self._core.privacy.mask(cause)[:1000]
        self._roster.logs[name].write(f"{utc(time.time())} failed: {cause}\n")
        return unanswered(f"{name} could not answer: {cause}. /retry tries again.")
