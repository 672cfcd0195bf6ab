"""The job of a turn: a command or a runtime answers, and the exchange is recorded in the pod."""

import time
from dataclasses import dataclass

from agentbox.agents.chat.commands import Commands
from agentbox.agents.chat.syntax import URGENT
from agentbox.agents.conversations import records
from agentbox.agents.conversations.expiry import ConversationExpiry
from agentbox.agents.conversations.records import Message, Page
from agentbox.agents.conversations.store import Conversation, Conversations
from agentbox.agents.files.incoming import Incoming
from agentbox.agents.files.question import Question
from agentbox.agents.turns.reply import Reply, unanswered
from agentbox.agents.turns.request import Earlier, ForTrigger, TurnRequest
from agentbox.agents.turns.runtime_call import RuntimeCalls
from agentbox.agents.turns.service import LiveTurn, Turns
from agentbox.api.agents import RunStatus
from agentbox.core import restore_pause
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.slots.errors import AdapterDisabled
from agentbox.core.sources import ENDED, coming_from
from agentbox.errors import PASSING, AgentboxError, Unavailable, Unprocessable
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.identity.urn import event_iri
from agentbox.storage.database import Write, together
from agentbox.times import utc

STALE_SECONDS = 3600
NO_FILES = "A command takes no files, so nothing was done. Send them in a message of their own."
NO_RUNTIME = """\
No model is attached to me yet, so I only know commands such as /note and /help.
Choose one in the console, which `agentbox open` opens. Or run one of these:
  `agentbox agent add {name} --model anthropic:claude-sonnet-5-5`
  `agentbox agent add {name} --model ollama:llama3.2`
  `agentbox agent add {name} --preset claude-code`"""


@dataclass
class TurnHandler(Part):
    core: Core
    turns: Turns
    conversations: Conversations
    expiry: ConversationExpiry
    commands: Commands
    runtimes: RuntimeCalls
    incoming: Incoming

    @TurnRequest.handler
    async def _take_turn(self, request: TurnRequest) -> Write:
        name = self.core.agent_name(request.agent)
        if name is None or not self.core.grants.stand(request.sources):
            return await self._finish(request, unanswered(ENDED))
        if request.command and self._is_on_hold(request):
            return await self._finish(request, unanswered(restore_pause.REASON))
        try:
            with coming_from(request.sources):
                return await self._answer(name, request)
        except PASSING as error:
            # Mail waits in the queue until the pod is back. A caller of the API is told at once.
            can_wait = request.reply_to and not isinstance(error, AdapterDisabled)
            if isinstance(error, Unavailable) and not can_wait:
                return await self._finish(request, unanswered(str(error)))
            await self.turns.say_delayed(request, str(error))
            raise
        except Exception as error:  # The message is not in the pod, where /retry would look.
            return await self._finish(request, self.runtimes.failed(name, error, "Send it again."))

    async def _answer(self, name: str, request: TurnRequest) -> Write:
        command = request.command
        if command and command.name in URGENT:
            return await self._finish(request, await self.commands.obey(command, request))
        if command and request.files:
            return await self._finish(request, unanswered(NO_FILES))
        if command and command.name == "new":
            ending = await self.expiry.end(
                self.conversations.find(request.agent, self.core.operator)
            )
            reply = Reply("Started a new conversation.", "command")
            return together(ending, await self._finish(request, reply))

        conversation, page = await self.conversations.open(name, request)
        if isinstance(request.purpose, ForTrigger):  # A run with no answer leaves no transcript.
            reply = await self._ask_runtime(conversation, request, Question(request.text))
            await self.expiry.runtimes.forget(name, conversation.id)
            return await self._finish(request, reply)
        reply = _recorded_reply(page, request) or await self._exchange(conversation, page, request)
        reply.record = conversation.path(conversation.page)
        conversation.updated_at = request.arrived_at
        if request.conversation:
            afterwards = self.expiry.keep_open(conversation)
        elif request.history is None:
            afterwards = await self.expiry.end(conversation)
        else:  # The client keeps the conversation, so one exchange of it gets no summary.
            await self.expiry.runtimes.forget(name, conversation.id)
            afterwards = together()
        return together(afterwards, await self._finish(request, reply))

    async def _begin(self, request: TurnRequest) -> LiveTurn:
        """From here on only this handler ends the turn."""
        turn = self.turns.live(request)
        if turn.stopping.is_set() and not turn.begun:
            await turn.ended.wait()  # `Turns.stop` is ending it, and cancels this job first.
        turn.begun = True
        self.core.changes.announce()
        return turn

    async def _finish(self, request: TurnRequest, reply: Reply) -> Write:
        await self._begin(request)
        return lambda tx: self.turns.finish(tx, request, reply)

    async def _exchange(
        self, conversation: Conversation, page: Page, request: TurnRequest
    ) -> Reply:
        command, question = request.command, Question(request.text)
        if command and command.name != "retry":
            reply = await self.commands.obey(command, request)
        elif command is None:
            try:
                if not self._is_on_hold(request):
                    question.files = await self.incoming.receive(request)
            except Unprocessable as error:
                return unanswered(str(error))  # With no record, /retry cannot ask half of it.
            reply = await self._ask_runtime(conversation, request, question)
        elif waiting := records.last_unanswered(await self.conversations.messages(conversation)):
            question = Question(waiting.content, waiting.attachments, waiting.is_transcribed)
            reply = await self._ask_runtime(conversation, request, question)
        else:
            reply = Reply("No message is waiting for an answer.", "command", "failed")
        await self._record(conversation, page, request, question, reply)
        return reply

    async def _ask_runtime(
        self, conversation: Conversation, request: TurnRequest, question: Question
    ) -> Reply:
        if request.history is None:
            history = await self.conversations.context(conversation)
        else:
            history = [_as_message(request, earlier) for earlier in request.history]
        turn = await self._begin(request)
        refusal = self._reason_not_to_act(conversation.name, request)
        return refusal or await self.runtimes.ask(turn, conversation, history, question)

    def _is_on_hold(self, request: TurnRequest) -> bool:
        """A backup may list a phone that was unpaired since, so a restored box acts on no mail."""
        return bool(self.core.restore_pause and request.reply_to)

    def _reason_not_to_act(self, name: str, request: TurnRequest) -> Reply | None:
        retry = "/retry" if request.may_command else "send it again"
        if self._is_on_hold(request):
            retry = "send it again" if request.files else retry  # They were not downloaded.
            return unanswered(restore_pause.REASON, cure=f"After that, {retry}.")
        if self.core.grants.holds(request.agent, Role.PAUSED):
            cure = f"After `agentbox agent resume {name}`, {retry}."
            return unanswered(f"{name} is paused.", cure=cure)
        if not self.turns.needs_runtime(request):
            outcome: RunStatus = "completed" if request.conversation else "failed"
            return unanswered(NO_RUNTIME.format(name=name), outcome)
        if self.core.jobs.has_acted(request):
            return unanswered(
                "The box restarted while I was working on that, so it may be partly done.",
                cure=f"To start it anew, {retry}.",
            )
        if request.goes_stale and time.time() - request.written_at > STALE_SECONDS:
            return unanswered(
                f"That was written at {utc(request.written_at)}, so I have not acted on it. "
                "If you still want it, send /retry."
            )
        return None

    async def _record(
        self,
        conversation: Conversation,
        page: Page,
        request: TurnRequest,
        asked: Question,
        reply: Reply,
    ) -> None:
        recalled = for_operator(self.core.grants, request.sources) and not request.workspace
        turn = request.id if request.reply_to else ""
        question = Message(
            id=event_iri(request.message_id),
            author=did(request.sender),
            content=self._without_secrets(asked.text),
            published=utc(request.arrived_at),
            status=reply.status,
            recalled=recalled,
            attachments=asked.files,
            is_transcribed=asked.is_transcribed,
            turn=turn,
        )
        answer = Message(
            id=records.answer_id(request.message_id),
            author=did(request.agent),
            content=f"{reply.unfinished}\n\n{reply.text}" if reply.unfinished else reply.text,
            published=utc(time.time()),
            status=reply.status,
            recalled=recalled,
            actions=tuple(map(self.core.privacy.mask, reply.actions)),
            attachments=reply.files,
            turn=turn,
        )
        page.messages += [question, answer]
        try:
            await self.conversations.write(conversation, page)
        except AgentboxError as error:
            reply.text += f"\n\n(This exchange is not in the pod: {error})"

    def _without_secrets(self, text: str) -> str:
        try:
            self.core.privacy.check(text, "this message")
        except Unprocessable:
            return self.core.privacy.mask(text)
        return text


def _as_message(request: TurnRequest, earlier: Earlier) -> Message:
    author = request.agent if earlier.by_agent else request.sender
    return Message(
        id="", author=did(author), content=earlier.text, published="", attachments=earlier.files
    )


def _recorded_reply(page: Page, request: TurnRequest) -> Reply | None:
    """The answer that was recorded just before a crash, and not yet sent."""
    wanted = records.answer_id(request.message_id)
    for message in page.messages:
        if message.id == wanted:
            outcome: RunStatus = "failed" if message.status == "unanswered" else "completed"
            return Reply(message.content, message.status, outcome, files=message.attachments)
    return None
