"""The words for approvals, mail and failed jobs, of which the operator is told."""

import logging
import time
from dataclasses import dataclass

from agentbox.api.governance import Approval
from agentbox.clip import clip
from agentbox.core.core import Core
from agentbox.governance.action import describe, quoted
from agentbox.governance.alerts import Alerts, CallAlertUrl
from agentbox.identity.rights import Right
from agentbox.jobs.job import DAY_SECONDS, Job
from agentbox.jobs.store import by_subject
from agentbox.mesh.outbound.publisher import DeliverWrap, Forward
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr.nip19 import npub
from agentbox.storage.database import Transaction

MAIL_BYTES = 4000
UNDELIVERED = "a message was not delivered"

log = logging.getLogger(__name__)


@dataclass
class AlertCauses:
    core: Core
    alerts: Alerts
    peers: Peers

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        agent = approval.requester_pubkey
        code = approval.code
        if approval.status == "pending":
            log.info("%s waits for approval %s; see `agentbox approvals`", approval.agent, code)
            text = f"{describe(approval)}\nSend /approve {code} or /deny {code}."
            self.alerts.tell(tx, agent, text, reason="approval", urgent=True)
        elif approval.status == "expired":
            title = quoted(approval.title)
            text = f"Request {code}, {title}, got no answer in time and is refused."
            self.alerts.tell(tx, agent, text, reason="a request expired")

    def on_mail(self, tx: Transaction, mail: Mail) -> None:
        core = self.core
        is_for_the_operator = mail.kind == "chat" and mail.recipient == core.operator
        if not is_for_the_operator or mail.notice or core.grants.allows(mail.sender, Right.COMMAND):
            return
        text = core.privacy.mask(clip(mail.text, MAIL_BYTES))
        if not core.agent_name(mail.sender):  # Quoted, so that it cannot pass for the agent's.
            sender = self.peers.name_of(mail.sender) or npub(mail.sender)
            text = f"Mail from {sender}: {quoted(text)}"
        self.alerts.tell(tx, mail.sender, text, reason="mail")

    def on_job_given_up(self, tx: Transaction, job: Job, cause: str) -> None:
        if (row := by_subject(tx, job.kind, job.subject)) is None:
            return  # The operator dropped it.
        reason = "a job failed"
        if isinstance(job, CallAlertUrl | DeliverWrap | Forward):
            # This notice goes the same way, and may fail too. So it is sent once a day at most.
            reason = UNDELIVERED
            told = "SELECT 1 FROM notices WHERE reason = ? AND at > ? LIMIT 1"
            if tx.execute(told, (reason, time.time() - DAY_SECONDS)).get:
                return
        text = (
            f"Job {row.id} ({job.kind}) failed: {quoted(cause)}\n"
            f"`agentbox job retry {row.id}` tries it again, and `job drop` gives it up."
        )
        self.alerts.tell(tx, self.core.operator, text, reason=reason)
