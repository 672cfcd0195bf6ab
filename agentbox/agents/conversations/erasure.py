"""Taking an exchange out of a transcript, and out of the summaries that were made from it."""

import re
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from agentbox.agents.conversations import records
from agentbox.agents.conversations.records import Message, Page
from agentbox.agents.conversations.store import Conversation, Conversations, summary_path
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.turns.request import conversation_lane
from agentbox.api.files import File
from agentbox.core.core import Core
from agentbox.errors import NotFound
from agentbox.identity.did import pubkey_of
from agentbox.jobs.job import Job
from agentbox.mesh.outbound.publisher import Publish
from agentbox.nostr.kinds import SESSION_SUMMARY
from agentbox.relay.server import Relay

_PAGE_NAME = re.compile(r".*/(?P<id>\d{4}-\d\d-\d\d-[0-9a-f]{12})(?:-\d+)?\.jsonld")


class ErasureJob(Job, frozen=True):
    """It shares the lane of the conversation's turns, since one would write the page back."""

    agent: str
    conversation: str

    @property
    def lane(self) -> str:
        return conversation_lane(self.agent, self.conversation)

    @property
    def waits_for_resume(self) -> bool:
        """It would hold up the turns behind it."""
        return False


@dataclass
class Erasure:
    """It acts as the operator, since the agent's mandate may have ended."""

    core: Core
    relay: Relay
    conversations: Conversations
    runtimes: Runtimes
    files: ChatFiles

    async def erase(self, agent: str, path: str, question_id: str) -> None:
        """Call it in the conversation's lane. After a crash, calling it again does the rest."""
        pods, operator = self.conversations.pods, self.core.operator
        name, found = self.core.agent_name(agent), _PAGE_NAME.fullmatch(path)
        if name is None or found is None:
            return
        try:
            page = msgspec.json.decode((await pods.read(operator, operator, path)).body, type=Page)
            party = pubkey_of(page.audience)
        except (NotFound, ValueError):
            return  # Its owner has deleted or rewritten it.
        erased = _exchange(page.messages, question_id)
        page.messages = [message for message in page.messages if message not in erased]

        current = self.conversations.find(agent, party)
        current = current if current and current.id == found["id"] else None
        # What a model still gets word for word is in no running summary.
        verbatim = await self.conversations.context(current) if current else []
        if any(said.status == "answered" and said not in verbatim for said in erased):
            await self._delete(summary_path(name, found["id"]))
        for file in _files(erased) - _files(page.messages):
            await self.files.remove(agent, file)
        for listener in self.core.on_erasure:
            await listener(agent, {said.id for said in erased})
        await self.runtimes.forget(name, found["id"])  # A program's session holds it too.
        await pods.write(operator, operator, path, records.pretty(page))
        if current is None:
            await self._summarise_anew(Conversation(name, agent, party, party, found["id"], 1, 0))

    async def _summarise_anew(self, conversation: Conversation) -> None:
        """An ended conversation's summary quotes its first and last messages."""
        wanted = {"kinds": [SESSION_SUMMARY], "authors": [conversation.agent]}
        waiting = [job.event for job in self.core.jobs.owed(Publish)]
        old = [event for event in waiting if event.value("d") == conversation.id]
        old += await self.relay.query({**wanted, "#d": [conversation.id]})
        folder, operator = records.sessions(conversation.name), self.core.operator
        pages = set(await self.conversations.pods.members(operator, operator, folder))
        while conversation.path(conversation.page + 1) in pages:
            conversation.page += 1
        for event in old:
            await self._delete(f"{folder}{event.id}.jsonld")
        if old:
            conversation.updated_at = max(event.created_at for event in old) + 1
            await self.relay.publish(await self.conversations.write_summary(conversation))

    async def _delete(self, path: str) -> None:
        with suppress(NotFound):
            await self.conversations.pods.delete(self.core.operator, self.core.operator, path)


def _exchange(messages: list[Message], question_id: str) -> list[Message]:
    """A question and its answer. /retry copies a question that had none, so the copies too."""
    erased: list[Message] = []
    for message in messages:
        last_try = erased[-2] if len(erased) > 1 and erased[-2].status == "unanswered" else None
        is_copy = last_try and _asked(last_try) == _asked(message)
        is_answer = erased and message.id == f"{erased[-1].id}#answer"
        if message.id == question_id or is_copy or is_answer:
            erased.append(message)
    return erased


def _asked(message: Message) -> object:
    return message.attachments or message.content


def _files(messages: list[Message]) -> set[File]:
    return {file for message in messages for file in message.attachments}
