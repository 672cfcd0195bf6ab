"""Ending conversations: on /new, after a single turn, or after a long silence."""

from dataclasses import dataclass

from agentbox.agents.conversations.store import Conversation, Conversations
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.turns.request import conversation_lane
from agentbox.core.core import Core, Part
from agentbox.jobs.job import Job
from agentbox.storage.database import Transaction, Write, together

SILENCE_SECONDS = 24 * 3600


class EndConversation(Job, frozen=True):
    """It shares the lane of the conversation's turns, so it never runs beside one."""

    kind = "end-conversation"
    agent: str
    key: str

    @property
    def subject(self) -> str:
        return f"{self.agent} {self.key}"

    @property
    def lane(self) -> str:
        return conversation_lane(self.agent, self.key)

    @property
    def waits_for_resume(self) -> bool:
        """It would hold up the turns behind it."""
        return False


@dataclass
class ConversationExpiry(Part):
    core: Core
    runtimes: Runtimes
    conversations: Conversations

    def keep_open(self, conversation: Conversation) -> Write:
        """The write that saves a conversation after a turn, and puts its end off."""

        def save(tx: Transaction) -> None:
            conversation.save(tx)
            ending = EndConversation(conversation.agent, conversation.key)
            self.core.jobs.put(tx, ending, at=conversation.updated_at + SILENCE_SECONDS)

        return save

    async def end(self, conversation: Conversation | None) -> Write:
        """Summarise a conversation, if there is one, and give the write that closes it."""
        if conversation is None:
            return together()
        await self.runtimes.forget(conversation.name, conversation.id)
        ending = EndConversation(conversation.agent, conversation.key)
        close = await self.conversations.end(conversation)
        return together(close, lambda tx: self.core.jobs.cancel(tx, ending))

    @EndConversation.handler
    async def _end_after_silence(self, job: EndConversation) -> Write:
        return await self.end(self.conversations.find(job.agent, job.key))
