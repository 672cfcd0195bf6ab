"""Telling the operator that something waits for them."""

import logging
from dataclasses import dataclass

from agentbox.api.governance import Approval
from agentbox.core.core import Core, Part
from agentbox.errors import Unavailable
from agentbox.governance.action import describe, quoted
from agentbox.jobs.job import Job
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.storage.database import Transaction

log = logging.getLogger(__name__)


class CallAlertUrl(Job, frozen=True):
    """Alerts with one reason that wait together become one."""

    kind = "alert"
    patience_seconds = 3600
    reason: str

    @property
    def subject(self) -> str:
        return self.reason


@dataclass
class Alerts(Part):
    core: Core
    mailer: Mailer

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        agent = approval.requester_pubkey
        code = approval.code
        if approval.status == "pending":
            log.info("%s waits for approval %s; see `agentbox approvals`", approval.agent, code)
            text = f"{describe(approval)}\nSend /approve {code} or /deny {code}."
            self.tell(tx, agent, text, reason="approval")
        elif approval.status == "expired":
            title = quoted(approval.title)
            text = f"Request {code}, {title}, got no answer in time and is refused."
            self.mailer.tell_devices(tx, agent, text)

    def tell(self, tx: Transaction, agent: str, text: str, *, reason: str) -> None:
        """The devices get the text. The hook, which may be a public service, gets only `reason`."""
        self.mailer.tell_devices(tx, agent, text)
        if self.core.settings.phone.alert_url:
            self.core.jobs.put(tx, CallAlertUrl(reason))

    @CallAlertUrl.handler
    async def _call_alert_url(self, job: CallAlertUrl) -> None:
        if url := self.core.settings.phone.alert_url:
            body = f"agentbox needs you: {job.reason}".encode()
            reply = await self.core.outbound.request(
                "POST", url, headers={"Content-Type": "text/plain"}, body=body, trusted=[url]
            )
            if reply.status >= 300:
                raise Unavailable(f"phone.alert_url answered HTTP {reply.status}")
