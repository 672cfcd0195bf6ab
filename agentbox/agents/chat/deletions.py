"""A message that its sender deletes leaves the conversation, with its answer and its files."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentbox.agents.chat.loop_guard import LoopGuard
from agentbox.agents.chat.senders import chat_request
from agentbox.agents.conversations.erasure import Erasure, ErasureJob
from agentbox.agents.turns.service import Turns
from agentbox.core.core import Part
from agentbox.errors import Forbidden
from agentbox.identity.rights import Right
from agentbox.identity.urn import event_iri
from agentbox.mesh.blossom.store import SharedFiles
from agentbox.mesh.inbound.inbox import Inbox, MailHandler
from agentbox.mesh.phone.chat_log import ChatLog
from agentbox.mesh.protocol.message import DELETED, Mail
from agentbox.nostr.event import Event
from agentbox.storage.database import Transaction, Write, together


class EraseMessage(ErasureJob, frozen=True):
    kind = "erase-message"
    id: str
    party: str

    @property
    def subject(self) -> str:
        return f"{self.agent} {self.id}"


@dataclass
class Deletions(MailHandler, Part):
    inbox: Inbox
    log: ChatLog
    loop_guard: LoopGuard
    turns: Turns
    erasure: Erasure
    shared: SharedFiles

    def on_open_deletion(self, event: Event) -> Awaitable[object] | None:
        """0xchat does not wrap its deletions, so they name no agent."""
        ids = tuple(event.values("e"))
        agents = {said.agent for id in ids for said in self.log.written_by(event.pubkey, id)}
        accepted = []
        for agent in agents:
            mail = Mail(
                id=event.id,
                kind=DELETED,
                recipient=agent,
                sender=event.pubkey,
                sent_at=event.created_at,
                arrived_at=int(time.time()),
                text="",
                about=ids,
            )
            with suppress(Forbidden):  # The key may no longer talk to that agent.
                accepted.append(self.inbox.accept(mail))
        return asyncio.gather(*accepted) if accepted else None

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
        erasures = [EraseMessage(agent, conversation, id, party) for id in own]
        return together(*(partial(self.core.jobs.put, job=job) for job in erasures))

    @EraseMessage.handler
    async def _erase(self, job: EraseMessage) -> Write | None:
        """The log's row goes last, so that a try after a crash still finds the page."""
        said = self.log.find(self.core.db.reader, job.id, job.party, job.agent)
        if said is None:
            return None
        if said.page:
            await self.erasure.erase(job.agent, said.page, event_iri(job.id))

        def forget(tx: Transaction) -> None:
            self.log.forget(tx, said)
            self.shared.remove_answer(tx, job.party, job.id)
            self.core.activity.record(tx, job.party, "delete", event_iri(job.id))

        return forget
