"""Where a run's answer goes: to devices at once, and into the conversation between its turns."""

import logging
import time
from dataclasses import dataclass
from functools import partial

from agentbox.agents.conversations import records
from agentbox.agents.conversations.expiry import ConversationExpiry
from agentbox.agents.conversations.records import Message
from agentbox.agents.turns.reply import Reply
from agentbox.agents.turns.request import TextPart, TurnRequest, conversation_lane
from agentbox.api.files import File
from agentbox.core.core import Core, Part
from agentbox.core.slots.errors import AdapterDisabled
from agentbox.errors import PASSING, Forbidden
from agentbox.governance.alerts import Alerts
from agentbox.identity.did import did
from agentbox.identity.rights import Role, Terms
from agentbox.identity.urn import event_iri
from agentbox.jobs.job import DAY_SECONDS, Job
from agentbox.mesh.blossom.sending import SendWithFiles
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.storage.database import Transaction, Write
from agentbox.times import utc
from agentbox.triggers.store import Run, Trigger

RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class JoinConversation(Job, frozen=True):
    """It shares the lane of the conversation's turns, so a follow-up comes after it."""

    kind = "trigger-answer"
    question: TurnRequest
    answer: str
    files: tuple[File, ...] = ()

    @property
    def subject(self) -> str:
        return self.question.id

    @property
    def lane(self) -> str:
        return conversation_lane(self.question.agent, self.question.conversation_key)

    @property
    def waits_for_resume(self) -> bool:
        """It would hold up the turns behind it."""
        return False


@dataclass
class Answers(Part):
    core: Core
    alerts: Alerts
    mailer: Mailer
    expiry: ConversationExpiry

    def send(self, tx: Transaction, trigger: Trigger, run: Run, reply: Reply) -> None:
        text = f"({run.late})\n\n{reply.text}" if run.late else reply.text
        if trigger.party == self.core.operator:
            reason = "a reminder" if trigger.plain else "a trigger's answer"
            self.alerts.tell(tx, trigger.agent, text, reason=reason, urgent=True)
            recipients = [device.key for device in self.core.grants.phone_apps()]
        else:
            self.mailer.send(tx, trigger.agent, trigger.party, text, notice=True)
            recipients = [trigger.party]
        for recipient in recipients if reply.files else ():
            sending = SendWithFiles(
                id=run.turn,
                author=trigger.agent,
                recipient=recipient,
                sources=self._with_pairing(trigger.sources, recipient),
                text="",
                files=reply.files,
                notice=True,
            )
            self.core.jobs.put(tx, sending)
        # A webhook's body is left out, or later turns would take it for the sender's own words.
        maker = "the agent" if trigger.by_agent else "the user"
        asked = f"(Trigger {trigger.id}, which {maker} set earlier, fired.) {trigger.text}"
        question = TurnRequest(
            id=run.turn,
            agent=trigger.agent,
            sender=trigger.sender,
            sources=trigger.sources,
            content=(TextPart(asked),),
            conversation=trigger.party,
        )
        self.core.jobs.put(tx, JoinConversation(question, text, reply.files))

    def _with_pairing(self, sources: Terms, recipient: str) -> Terms:
        """A file's link ends with the device that was given it."""
        pairing = self.core.grants.in_force(recipient, Role.DEVICE)
        return (*sources, pairing.term) if pairing else sources

    @JoinConversation.handler
    async def _join(self, job: JoinConversation) -> Write | None:
        try:
            return await self._record(job)
        except (AdapterDisabled, Forbidden) as error:
            log.warning("a trigger's answer was sent, but is not in the pod: %s", error)
            return None
        except PASSING:
            if time.time() > job.question.arrived_at + DAY_SECONDS:
                return None
            # The queue's own back-off would make the conversation's turns wait too.
            return partial(self.core.jobs.put, job=job, at=time.time() + RETRY_SECONDS)

    async def _record(self, job: JoinConversation) -> Write | None:
        question = job.question
        if (name := self.core.agent_name(question.agent)) is None:
            return None
        conversations = self.expiry.conversations
        conversation, page = await conversations.open(name, question)
        asked = Message(
            id=event_iri(question.id),
            author=did(question.sender),
            content=question.text,
            published=utc(question.arrived_at),
            recalled=False,  # The agent may have written it, and every run repeats it.
        )
        answered = Message(
            id=records.answer_id(question.id),
            author=did(question.agent),
            content=job.answer,
            attachments=job.files,
            published=asked.published,
            recalled=question.conversation == self.core.operator,
        )
        if all(message.id != asked.id for message in page.messages):
            page.messages += [asked, answered]
            await conversations.write(conversation, page)
        conversation.updated_at = max(conversation.updated_at, question.arrived_at)
        return self.expiry.keep_open(conversation)
