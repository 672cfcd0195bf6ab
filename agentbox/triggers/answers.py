"""Where a run's answer goes: to devices at once, and into the conversation between its turns."""

import logging
import time
from dataclasses import dataclass
from functools import partial

from agentbox.agents.conversations import records
from agentbox.agents.conversations.expiry import ConversationExpiry
from agentbox.agents.conversations.records import Message
from agentbox.agents.turns.request import TextPart, TurnRequest, conversation_lane
from agentbox.core.core import Core, Part
from agentbox.core.slots.errors import AdapterDisabled
from agentbox.errors import PASSING, Forbidden
from agentbox.governance.alerts import Alerts
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.jobs.job import DAY_SECONDS, Job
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

    def send(self, tx: Transaction, trigger: Trigger, run: Run, text: str) -> None:
        if run.late:
            text = f"({run.late})\n\n{text}"
        if trigger.party == self.core.operator:
            reason = "a reminder" if trigger.plain else "a trigger's answer"
            self.alerts.tell(tx, trigger.agent, text, reason=reason, urgent=True)
        else:
            self.mailer.send(tx, trigger.agent, trigger.party, text, notice=True)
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
        self.core.jobs.put(tx, JoinConversation(question, text))

    @JoinConversation.handler
    async def _join(self, job: JoinConversation) -> Write | None:
        try:
            return await self._record(job.question, job.answer)
        except (AdapterDisabled, Forbidden) as error:
            log.warning("a trigger's answer was sent, but is not in the pod: %s", error)
            return None
        except PASSING:
            if time.time() > job.question.arrived_at + DAY_SECONDS:
                return None
            # The queue's own back-off would make the conversation's turns wait too.
            return partial(self.core.jobs.put, job=job, at=time.time() + RETRY_SECONDS)

    async def _record(self, question: TurnRequest, answer: str) -> Write | None:
        if (name := self.core.agent_name(question.agent)) is None:
            return None
        conversations = self.expiry.conversations
        conversation, page = await conversations.open(name, question)
        asked, at = event_iri(question.id), utc(question.arrived_at)
        if all(message.id != asked for message in page.messages):
            answered = records.answer_id(question.id)
            page.messages += [
                Message(id=asked, author=did(question.sender), content=question.text, published=at),
                Message(id=answered, author=did(question.agent), content=answer, published=at),
            ]
            await conversations.write(conversation, page)
        conversation.updated_at = max(conversation.updated_at, question.arrived_at)
        return self.expiry.keep_open(conversation)
