"""The main job: a message reaches an agent, which acts, records the exchange and answers."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from msgspec.structs import replace

from agentbox.agents import commands
from agentbox.agents.commands import Commands
from agentbox.agents.conversations import Conversation, Conversations, lane_of, party_of
from agentbox.agents.endings import Endings
from agentbox.agents.limits import LoopGuard
from agentbox.agents.records import Message, Page
from agentbox.agents.replies import Replies
from agentbox.agents.runs import Runs
from agentbox.agents.turns import Reply, Turns, unanswered
from agentbox.api.agents import RunStatus
from agentbox.errors import PASSING, AgentboxError, Forbidden, Unavailable, Unprocessable
from agentbox.identity.did import did
from agentbox.identity.rights import Right, Role, Terms
from agentbox.identity.urn import event_iri
from agentbox.mesh.inbox import Job, together
from agentbox.mesh.mail import Mail
from agentbox.runtime.core import Core
from agentbox.runtime.slots.errors import AdapterDisabled
from agentbox.runtime.sources import ENDED, coming_from
from agentbox.times import utc

STALE_SECONDS = 3600
NO_RUNTIME = """\
No model is attached to me yet, so I only know commands such as /note and /help. Attach one with
  agentbox agent add {name} --endpoint http://127.0.0.1:11434/v1 --model llama3.2
(which sets endpoint and model under [agents.{name}] in agentbox.toml), or a coding agent with
  agentbox agent add {name} --preset claude-code"""


@dataclass
class Chat:
    """The inbox's handler for chat."""

    core: Core
    runs: Runs
    conversations: Conversations
    commands: Commands
    turns: Turns
    guard: LoopGuard
    replies: Replies
    endings: Endings

    def admit(self, mail: Mail) -> None:
        name, command = self._check_sender(mail), self._command(mail)[0]
        if not (mail.local or mail.notice or command in commands.URGENT):
            wakes = command in (None, "retry") and self.turns.orchestrator.can_answer(name)
            self.guard.check(mail, wakes_runtime=wakes)

    def lane(self, mail: Mail) -> Hashable:
        urgent = self._command(mail)[0] in commands.URGENT
        return ("urgent", *lane_of(mail)) if urgent else lane_of(mail)

    def sources(self, mail: Mail) -> Terms:
        """The mail's own, the agent's grant, and those by which the sender may wake it."""
        grants, name = self.core.grants, self.core.agent_name(mail.recipient) or ""
        agent = grants.in_force(mail.recipient, Role.AGENT, name)
        if grants.allows(mail.sender, Right.COMMAND):
            held = [agent, grants.require(mail.sender, Right.COMMAND)]
        else:
            caller = grants.in_force(mail.sender, Role.CALLER, name)
            held = [agent, caller, grants.in_force(mail.sender, Role.MEMBER)]
        return tuple(sorted({*mail.sources, *(grant.term for grant in held if grant)}))

    async def handle(self, mail: Mail, interrupted: bool) -> Job:
        mail = replace(mail, sources=self.sources(mail))  # Storage format 1 kept none.
        try:
            name = self._check_sender(mail)  # The right may have ended while the message waited.
        except AgentboxError as error:
            return self.replies.drop(mail, str(error))
        if mail.notice:
            return together()
        try:
            with coming_from(mail.sources):
                return await self._answer(name, mail, interrupted)
        except PASSING:
            raise
        except Exception as error:  # Or the sender, and whoever stops the run, would wait for ever.
            return self.replies.send(mail, self.turns.failed(name, error))

    async def _answer(self, name: str, mail: Mail, interrupted: bool) -> Job:
        command, argument = self._command(mail)
        if command in commands.URGENT:
            return self.replies.send(mail, await self._obey(command, mail, argument))
        if command == "new":
            ending = await self.endings.end(self.conversations.find(name, party_of(mail)))
            reply = Reply("Started a new conversation.", "command")
            return together(ending, self.replies.send(mail, reply))
        if command in (None, "retry") and self.turns.orchestrator.can_answer(name):
            self.runs.begin(name, mail)  # Before the first wait, so that /stop finds it.

        try:
            talk, page = await self.conversations.open(name, mail)
        except Unavailable as error:
            if mail.local or isinstance(error, AdapterDisabled):
                return self.replies.send(mail, unanswered(str(error)))
            raise  # The inbox keeps the message until the pod is back.
        reply = _recorded_reply(page, mail) or await self._exchange(talk, page, mail, interrupted)
        talk.updated_at = mail.arrived_at
        ending = await self.endings.end(talk if mail.conversation else None)  # A task is one turn.
        return together(self.replies.send(mail, reply, talk), ending)

    async def _exchange(
        self, talk: Conversation, page: Page, mail: Mail, interrupted: bool
    ) -> Reply:
        (command, argument), text = self._command(mail), mail.text
        if command == "retry":
            text, reply = await self._retry(talk, mail, interrupted)
        elif command:
            reply = await self._obey(command, mail, argument)
        else:
            reply = await self._think(talk, mail, text, interrupted)
        await self._record(talk, page, mail, text, reply)
        return reply

    def _check_sender(self, mail: Mail) -> str:
        """The agent's name, if the sender may wake it."""
        grants = self.core.grants
        if (name := self.core.agent_name(mail.recipient)) is None:
            raise Forbidden("that agent has been removed")
        is_caller = grants.in_force(mail.sender, Role.CALLER, name)
        if not is_caller or grants.holds(mail.sender, Role.BANNED):
            grants.require(mail.sender, Right.COMMAND)
        if not grants.stand(mail.sources):
            raise Forbidden(ENDED)
        return name

    def _command(self, mail: Mail) -> tuple[str | None, str]:
        """A mere caller's text is never a command, and nor is a task's."""
        name, argument = commands.parse(mail.text)
        refused = not self.core.grants.allows(mail.sender, Right.COMMAND)
        return (None, mail.text) if refused or mail.conversation else (name, argument)

    async def _obey(self, command: str, mail: Mail, argument: str) -> Reply:
        try:
            text = await self.commands.run(command, mail, argument)
        except AgentboxError as error:
            lead = (
                "I could not write the note: "
                if command == "note" and isinstance(error, Forbidden)
                else ""
            )
            return Reply(f"{lead}{error}", "command", "failed")
        return Reply(text, "command", actions=(text,) if command == "note" else ())

    async def _retry(self, talk: Conversation, mail: Mail, interrupted: bool) -> tuple[str, Reply]:
        said = await self.conversations.messages(talk)
        asked = [m for m in said if m.author == did(mail.sender) and m.status != "command"]
        if not asked or asked[-1].status != "unanswered":
            return mail.text, Reply("No message is waiting for an answer.", "command", "failed")
        return asked[-1].content, await self._think(talk, mail, asked[-1].content, interrupted)

    async def _think(self, talk: Conversation, mail: Mail, text: str, interrupted: bool) -> Reply:
        name, written_at = talk.name, min(mail.sent_at, mail.arrived_at)
        if self.core.grants.holds(talk.agent, Role.PAUSED):
            return unanswered(f"{name} is paused. After `agentbox agent resume {name}`, /retry.")
        if not self.turns.orchestrator.can_answer(name):
            outcome: RunStatus = "failed" if mail.conversation else "completed"
            return unanswered(NO_RUNTIME.format(name=name), outcome)
        if interrupted:
            return unanswered(
                "The box restarted while I was working on that, so it may be partly done. "
                "/retry starts it again."
            )
        if time.time() - written_at > STALE_SECONDS and self._is_order(mail):
            return unanswered(
                f"That was written at {utc(written_at)}, so I have not acted on it. "
                "If you still want it, send /retry."
            )
        return await self.turns.take(self.runs.begin(name, mail), talk, mail, text)

    def _is_order(self, mail: Mail) -> bool:
        """An envelope states its own deadline, and a caller cannot say /retry."""
        commander = self.core.grants.allows(mail.sender, Right.COMMAND)
        return commander and not (mail.envelope and mail.envelope.ttl)

    async def _record(
        self, talk: Conversation, page: Page, mail: Mail, text: str, reply: Reply
    ) -> None:
        asked = event_iri(mail.id)
        page.messages += [
            Message(
                id=asked,
                author=did(mail.sender),
                content=self._without_secrets(text),
                published=utc(mail.arrived_at),
                status=reply.status,
            ),
            Message(
                id=f"{asked}#answer",
                author=did(talk.agent),
                content=reply.text,
                published=utc(time.time()),
                status=reply.status,
                actions=tuple(map(self.core.privacy.mask, reply.actions)),
            ),
        ]
        try:
            await self.conversations.write(talk, page)
        except AgentboxError as error:
            reply.text += f"\n\n(This exchange is not in the pod: {error})"

    def _without_secrets(self, text: str) -> str:
        try:
            self.core.privacy.check(text, "this message")
        except Unprocessable:
            return self.core.privacy.mask(text)
        return text


def _recorded_reply(page: Page, mail: Mail) -> Reply | None:
    """The answer that was recorded just before a crash, and not yet sent."""
    for said in page.messages:
        if said.id == f"{event_iri(mail.id)}#answer":
            return Reply(
                said.content, said.status, "failed" if said.status == "unanswered" else "completed"
            )
    return None
