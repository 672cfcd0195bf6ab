"""Conversations: a row says which is open, and the operator's pod holds what was said."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from agentbox.agents.conversations import records
from agentbox.agents.conversations.records import Message, Page, RunningSummary
from agentbox.agents.conversations.summary import Summary
from agentbox.agents.turns.request import TurnRequest
from agentbox.api.agents import GetConversation, Said
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.errors import (
    AgentboxError,
    Conflict,
    Forbidden,
    NotFound,
    PreconditionFailed,
    StorageFull,
)
from agentbox.identity.did import did
from agentbox.identity.urn import Urn, event_iri
from agentbox.mesh.outbound.publisher import Publish
from agentbox.nostr.event import Event, sign
from agentbox.nostr.kinds import SESSION_SUMMARY
from agentbox.storage.database import Transaction, Write

PAGE_BYTES = 64 * 1024
"""Each turn writes its page again, so a full page is closed and the next begun."""
CONTEXT_PAGES = 6
"""More than a model is given before it summarises."""
_PAGES_TO_SKIP = 100
"""A server that gives a fallback page for every path would otherwise be read for ever."""
_COLUMNS = "agent, party, sender, id, page, updated_at"


@dataclass
class Conversation:
    name: str
    """The agent's."""
    agent: str
    key: str
    """The operator's for the one that their devices share, a caller's own, or a task's name."""
    sender: str
    id: str
    page: int
    updated_at: int
    page_is_new: bool = False
    """A page that the agent may not read looks new, and must not be written over."""

    @property
    def urn(self) -> Urn:
        return Urn.of("activity", self.agent, {"surface": "session", "session_id": self.id})

    def file(self, page: int) -> str:
        return f"{self.id}{f'-{page}' if page > 1 else ''}.jsonld"

    def path(self, page: int) -> str:
        return records.sessions(self.name) + self.file(page)

    def save(self, tx: Transaction) -> None:
        row = (self.agent, self.key, self.sender, self.id, self.page, self.updated_at)
        tx.execute(
            f"INSERT OR REPLACE INTO conversations ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", row
        )


@dataclass
class Conversations(Part):
    core: Core
    pods: Pods

    def find(self, agent: str, key: str) -> Conversation | None:
        wanted = f"SELECT {_COLUMNS} FROM conversations WHERE (agent, party) = (?, ?)"
        row = self.core.db.reader.execute(wanted, (agent, key)).fetchone()
        name = self.core.agent_name(agent)
        return Conversation(name, *row) if row and name else None

    async def open(self, name: str, request: TurnRequest) -> tuple[Conversation, Page]:
        """The conversation that a message belongs to, and the page on which it goes."""
        conversation = self.find(request.agent, request.conversation_key) or Conversation(
            name=name,
            agent=request.agent,
            key=request.conversation_key,
            sender=request.conversation or request.sender,
            id=records.name_after(request),
            page=1,
            updated_at=0,
        )
        asked = event_iri(request.message_id)
        for _ in range(_PAGES_TO_SKIP):
            page, size = await self._read(conversation, conversation.page)
            if page and (size < PAGE_BYTES or any(said.id == asked for said in page.messages)):
                conversation.page_is_new = not size
                return conversation, page
            conversation.page += 1
        raise Conflict(
            f"The pages before {conversation.path(conversation.page)} are not transcripts. "
            "Check the pod's server, or move them away."
        )

    async def write(self, conversation: Conversation, page: Page) -> None:
        owner, path, body = (
            self.core.operator,
            conversation.path(conversation.page),
            records.pretty(page),
        )
        await self.pods.write(
            conversation.agent, owner, path, body, create_only=conversation.page_is_new
        )

    async def messages(self, conversation: Conversation, pages: int = 2) -> list[Message]:
        """Those of the latest pages, oldest first."""
        numbers = range(max(1, conversation.page - pages + 1), conversation.page + 1)
        found = [(await self._read(conversation, number))[0] for number in numbers]
        return [message for page in found if page for message in page.messages]

    async def context(self, conversation: Conversation) -> list[Message]:
        """The summary of the start, if there is one, and the exchanges since."""
        earlier = await self._summary(conversation) if conversation.updated_at else None
        answered: list[Message] = []
        for number in range(conversation.page, max(0, conversation.page - CONTEXT_PAGES), -1):
            page, _ = await self._read(conversation, number)
            messages = page.messages if page else []
            ids = [message.id for message in messages]
            start = ids.index(earlier.through) + 1 if earlier and earlier.through in ids else 0
            answered[:0] = [said for said in messages[start:] if said.status == "answered"]
            if start:
                break
        if earlier is None:
            return answered
        summary = Message(
            id="", author=earlier.agent, content=earlier.content, published="", status="summary"
        )
        return [summary, *answered]

    async def keep_summary(self, agent: str, conversation: str, text: str, through: str) -> None:
        record = RunningSummary(agent=did(agent), content=text, through=through)
        path = summary_path(self.core.agent_name(agent) or "", conversation)
        with suppress(AgentboxError):  # It is then made again in the next turn.
            await self.pods.write(agent, self.core.operator, path, records.pretty(record))

    async def _summary(self, conversation: Conversation) -> RunningSummary | None:
        path = summary_path(conversation.name, conversation.id)
        with suppress(NotFound, Forbidden, ValueError, RecursionError):
            stored = await self.pods.read(conversation.agent, self.core.operator, path)
            return msgspec.json.decode(stored.body, type=RunningSummary)
        return None

    async def end(self, conversation: Conversation) -> Write:
        """Write the summary's record, and give the writes that close the conversation."""

        def close(tx: Transaction) -> None:
            where = (conversation.agent, conversation.key)
            tx.execute("DELETE FROM conversations WHERE (agent, party) = (?, ?)", where)
            self.core.activity.record(
                tx, conversation.agent, "converse", did(conversation.sender), named=conversation.urn
            )
            self.core.jobs.put(tx, Publish(event))

        event = await self.write_summary(conversation)
        return close

    async def write_summary(self, conversation: Conversation) -> Event:
        text = await self._summarise(conversation)
        tags = [["d", conversation.id], ["p", conversation.agent]]
        # Dated by the last turn, so that a second try signs the same event.
        event = sign(
            self.core.signers.of(conversation.agent),
            SESSION_SUMMARY,
            text,
            tags,
            conversation.updated_at,
        )
        path = f"{records.sessions(conversation.name)}{event.id}.jsonld"
        # The relay has the summary too, so a pod that refuses it must not stop the ending.
        with suppress(Conflict, Forbidden, PreconditionFailed, StorageFull):
            await self.pods.write(
                conversation.agent,
                self.core.operator,
                path,
                records.summary(event),
                create_only=True,
            )
        return event

    async def _summarise(self, conversation: Conversation) -> str:
        summary = Summary()
        for number in range(1, conversation.page + 1):
            page, _ = await self._read(conversation, number)
            for message in page.messages if page else ():
                summary.add(message)
            await asyncio.sleep(0)  # A local pod's reads would not let other work run.
        return summary.text(conversation.id, did(conversation.sender), str(conversation.urn))

    @GetConversation.handler
    async def _show(self, caller: str, asked: GetConversation) -> list[Said]:
        conversation = self.find(self.core.agent_key(asked.name), self.core.operator)
        messages = await self.messages(conversation) if conversation else []
        return [
            Said(said.author, said.content, said.published, list(said.attachments))
            for said in messages
        ]

    async def _read(self, conversation: Conversation, number: int) -> tuple[Page | None, int]:
        """A page and its size. One that was edited into something else is left alone: `None`."""
        try:
            stored = await self.pods.read(
                conversation.agent, self.core.operator, conversation.path(number)
            )
        except (NotFound, Forbidden):
            blank = Page(
                conversation=str(conversation.urn),
                agent=did(conversation.agent),
                owner_did=did(conversation.agent),
                audience=did(conversation.sender),
                prev=conversation.file(number - 1) if number > 1 else msgspec.UNSET,
            )
            return blank, 0
        try:
            return msgspec.json.decode(stored.body, type=Page), len(stored.body)
        except (ValueError, RecursionError):
            return None, 0


def summary_path(name: str, conversation: str) -> str:
    return f"{records.sessions(name)}{conversation}-earlier.jsonld"
