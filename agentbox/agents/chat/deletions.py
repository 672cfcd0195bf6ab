"""A message that its sender deletes leaves the conversation, with its answer and its files."""

import re
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import msgspec

from agentbox.agents.chat.loop_guard import LoopGuard
from agentbox.agents.chat.senders import chat_request
from agentbox.agents.conversations import records
from agentbox.agents.conversations.records import Message, Page
from agentbox.agents.conversations.store import Conversation, Conversations, summary_path
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.turns.request import conversation_lane
from agentbox.agents.turns.service import Turns
from agentbox.core.core import Part
from agentbox.errors import NotFound
from agentbox.identity.rights import Right
from agentbox.identity.urn import event_iri
from agentbox.jobs.job import Job
from agentbox.mesh.inbound.inbox import Inbox, MailHandler
from agentbox.mesh.outbound.publisher import Publish
from agentbox.mesh.phone.chat_log import ChatLog
from agentbox.mesh.protocol.message import DELETED, Mail
from agentbox.nostr.event import Event
from agentbox.nostr.kinds import SESSION_SUMMARY
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction, Write, together

_PAGE_NAME = re.compile(r".*/(?P<id>\d{4}-\d\d-\d\d-[0-9a-f]{12})(?:-(?P<number>\d+))?\.jsonld")


class EraseMessage(Job, frozen=True):
    """It shares the lane of the conversation's turns, which rewrite the same pages."""

    kind = "erase-message"
    id: str
    party: str
    agent: str
    conversation: str

    @property
    def subject(self) -> str:
        return f"{self.agent} {self.id}"

    @property
    def lane(self) -> str:
        return conversation_lane(self.agent, self.conversation)

    @property
    def waits_for_resume(self) -> bool:
        """It would hold up the turns behind it. The mail that asks for it does wait."""
        return False


@dataclass
class Deletions(MailHandler, Part):
    relay: Relay
    inbox: Inbox
    log: ChatLog
    loop_guard: LoopGuard
    turns: Turns
    conversations: Conversations
    runtimes: Runtimes

    def on_open_deletion(self, event: Event) -> Awaitable[object] | None:
        """0xchat does not wrap its deletions, so they name no agent."""
        ids = tuple(event.values("e"))
        agents = {said.agent for id in ids for said in self.log.written_by(event.pubkey, id)}
        if not agents:
            return None
        mail = partial(Mail, id=event.id, kind=DELETED, sender=event.pubkey, text="", about=ids)
        dated = partial(mail, sent_at=event.created_at, arrived_at=int(time.time()))
        puts = [partial(self.inbox.put, mail=dated(recipient=agent)) for agent in agents]
        return self.core.db.write(together(*puts))

    def admit(self, mail: Mail) -> None:
        chat_request(self.core, mail.sender, mail.recipient, "")
        self.loop_guard.check(mail, wakes_runtime=False)

    async def handle(self, mail: Mail) -> Write:
        """A key deletes only what it wrote itself. A turn that is still at work on it stops."""
        party, agent = mail.sender, mail.recipient
        own = {
            s.id for id in mail.about for s in self.log.written_by(party, id) if s.agent == agent
        }
        for turn in self.turns.under_way():
            if turn.request.agent == agent and turn.request.message_id in own:
                await self.turns.stop(turn.request.id)
        may_command = self.core.grants.allows(party, Right.COMMAND)
        conversation = self.core.operator if may_command else party
        erasures = [EraseMessage(id, party, agent, conversation) for id in own]
        return together(*(partial(self.core.jobs.put, job=job) for job in erasures))

    @EraseMessage.handler
    async def _erase(self, job: EraseMessage) -> Write | None:
        """Each step can be repeated, and the log's row goes last, so a crash leaves nothing."""
        said = self.log.find(self.core.db.reader, job.id, job.party, job.agent)
        if said is None:
            return None
        name = self.core.agent_name(job.agent)
        if name and said.page and (path := _PAGE_NAME.fullmatch(said.page)):
            number = int(path["number"] or 1)
            key = job.conversation
            where = Conversation(name, job.agent, key, key, path["id"], number, 0)
            await self._erase_from(where, said.id)

        def forget(tx: Transaction) -> None:
            self.log.forget(tx, said)
            self.core.activity.record(tx, job.party, "delete", event_iri(job.id))

        return forget

    async def _erase_from(self, conversation: Conversation, message_id: str) -> None:
        """As the operator, since the agent's mandate may have ended."""
        pods, operator = self.conversations.pods, self.core.operator
        path = conversation.path(conversation.page)
        try:
            page = msgspec.json.decode((await pods.read(operator, operator, path)).body, type=Page)
        except (NotFound, ValueError):
            return  # Its owner has deleted or rewritten it.
        erased = _exchange(page.messages, message_id)
        page.messages = [message for message in page.messages if message not in erased]

        current = self.conversations.find(conversation.agent, conversation.key)
        current = current if current and current.id == conversation.id else None
        # What a model still gets word for word is in no running summary.
        verbatim = await self.conversations.context(current) if current else []
        if any(said.status == "answered" and said not in verbatim for said in erased):
            await self._delete(summary_path(conversation.name, conversation.id))
        await self.runtimes.forget(conversation.name, conversation.id)
        await pods.write(operator, operator, path, records.pretty(page))
        if current is None:
            await self._summarise_anew(conversation)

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


def _exchange(messages: list[Message], message_id: str) -> list[Message]:
    """A question and its answer. /retry copies a question that had none, so the copies too."""
    erased: list[Message] = []
    for message in messages:
        last_try = erased[-2] if len(erased) > 1 and erased[-2].status == "unanswered" else None
        is_copy = last_try and _words(last_try) == _words(message)
        is_answer = erased and message.id == f"{erased[-1].id}#answer"
        if message.id == event_iri(message_id) or is_copy or is_answer:
            erased.append(message)
    return erased


def _words(message: Message) -> object:
    return message.content
