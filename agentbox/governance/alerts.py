"""Telling the operator that something waits for them."""

import logging
import time

from agentbox.api.governance import Approval
from agentbox.errors import Unavailable
from agentbox.governance.action import describe, quoted
from agentbox.mesh.outbox import Outbox
from agentbox.mesh.post import Post
from agentbox.runtime.core import Core
from agentbox.storage.database import Transaction

HOOK_SECONDS = 3600

log = logging.getLogger(__name__)


class Alerts:
    def __init__(self, core: Core, post: Post, outbox: Outbox) -> None:
        self._core, self._post, self._outbox = core, post, outbox
        outbox.couriers["alert"] = self._call_hook

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        agent, code = approval.requester_pubkey, approval.code
        if approval.status == "pending":
            log.info("%s waits for approval %s; see `agentbox approvals`", approval.agent, code)
            text = f"{describe(approval)}\nSend /approve {code} or /deny {code}."
            self.tell(tx, agent, text, reason="approval")
        elif approval.status == "expired":
            text = (
                f"Request {code}, {quoted(approval.title)}, got no answer in time and is refused."
            )
            self._post.tell_devices(tx, agent, text)

    def tell(self, tx: Transaction, agent: str, text: str, *, reason: str) -> None:
        """The devices get the text. The hook, which may be a public service, gets only `reason`."""
        self._post.tell_devices(tx, agent, text)
        if self._core.settings.phone.alert_url:
            body = f"agentbox needs you: {reason}".encode()
            self._outbox.put(tx, "alert", "", reason, body, int(time.time()) + HOOK_SECONDS)

    async def _call_hook(self, _: str, bodies: list[bytes]) -> None:
        if url := self._core.settings.phone.alert_url:
            for body in dict.fromkeys(bodies):
                reply = await self._core.outbound.request(
                    "POST", url, headers={"Content-Type": "text/plain"}, body=body, trusted=[url]
                )
                if reply.status >= 300:
                    raise Unavailable(f"phone.alert_url answered HTTP {reply.status}")
