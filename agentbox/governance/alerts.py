"""The one path by which the operator is told: their devices, the console and `alert_url`.

Each notice is stored. A few go out at once, and the rest of a burst as one message a little later.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from agentbox.api.notices import ListNotices, Notice, Notified, Notify
from agentbox.clip import clip
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.rate import Bucket
from agentbox.errors import Invalid, RateLimited, Unavailable
from agentbox.identity.did import did
from agentbox.jobs.job import Job
from agentbox.jobs.store import by_subject
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.storage.database import Transaction, Write

SENT_AT_ONCE, MERGE_SECONDS = 5, 60
"""For each agent and reason, so that a flood of mail does not delay the news of a failed job."""
MAX_WAITING_NOTICES = 1000
MAX_KEPT_NOTICES = 10_000
SHOWN_IN_A_MERGE, BYTES_IN_A_MERGE = 10, 1000
FOR_A_GUEST = "(Sent while I worked for someone else, who may have chosen these words.)"
_WAITING = "agent = ? AND reason = ? AND NOT sent"


class CallAlertUrl(Job, frozen=True):
    """Alerts with one reason that wait together become one."""

    kind = "alert"
    patience_seconds = 3600
    reason: str

    @property
    def subject(self) -> str:
        return self.reason


class SendNotices(Job, frozen=True):
    kind = "notices"
    agent: str
    reason: str

    @property
    def subject(self) -> str:
        return f"{self.agent} {self.reason}"


@dataclass
class Alerts(Part):
    core: Core
    mailer: Mailer
    _rates: defaultdict[SendNotices, Bucket] = field(
        default_factory=lambda: defaultdict(partial(Bucket, SENT_AT_ONCE, 1 / MERGE_SECONDS))
    )

    def tell(
        self, tx: Transaction, agent: str, text: str, *, reason: str, urgent: bool = False
    ) -> Notified:
        """Speak in the chat of the agent with that key, or else in the default agent's.

        `reason` goes to `alert_url`, which may be a public service, so it is fixed words.
        An `urgent` notice is never merged, so its caller must limit the number.
        """
        later = SendNotices(self._speaker(agent), reason)
        merge_at = time.time() + MERGE_SECONDS
        owed = by_subject(tx, later.kind, later.subject)
        is_in_a_burst = owed is not None and owed.due_at <= merge_at  # The clock may be set back.
        goes_now = urgent or (not is_in_a_burst and self._rates[later].take())
        notice_id: int = tx.execute(
            "INSERT INTO notices (at, agent, reason, text, sent) VALUES (?, ?, ?, ?, ?) "
            "RETURNING id",
            (int(time.time()), later.agent, reason, text, goes_now),
        ).get
        if goes_now:
            self._send(tx, later.agent, reason, text)
        elif not is_in_a_burst:
            self.core.jobs.put(tx, later, at=merge_at)
        return Notified(notice_id, goes_now, len(self.core.grants.phone_apps()))

    def _speaker(self, key: str) -> str:
        """A name. It is empty on a box with no agent."""
        if not self.core.agents():
            return ""
        return self.core.agent_name(key) or self.core.agent_name(self.core.default_agent()) or ""

    def _send(self, tx: Transaction, agent: str, reason: str, text: str) -> None:
        core = self.core
        author = core.agents().get(agent, core.operator)
        for device in core.grants.phone_apps():
            self.mailer.send(tx, author, device.key, text, notice=True)
        if core.settings.phone.alert_url:
            core.jobs.put(tx, CallAlertUrl(reason))
        core.activity.record(tx, author, "notify", did(core.operator), reason=reason)
        tx.execute(
            "DELETE FROM notices WHERE id <= (SELECT max(id) FROM notices) - ? AND sent",
            (MAX_KEPT_NOTICES,),
        )

    @SendNotices.handler
    async def _send_merged(self, job: SendNotices) -> Write:
        def send(tx: Transaction) -> None:
            key = (job.agent, job.reason)
            rows = tx.execute(f"SELECT text FROM notices WHERE {_WAITING} ORDER BY id", key)
            if texts := [text for (text,) in rows]:
                tx.execute(f"UPDATE notices SET sent = 1 WHERE {_WAITING}", key)
                self._rates[job].take()
                self._send(tx, job.agent, job.reason, merged(texts))

        return send

    @CallAlertUrl.handler
    async def _call_alert_url(self, job: CallAlertUrl) -> None:
        if url := self.core.settings.phone.alert_url:
            body = f"agentbox needs you: {job.reason}".encode()
            reply = await self.core.outbound.request(
                "POST", url, headers={"Content-Type": "text/plain"}, body=body, trusted=[url]
            )
            if reply.status >= 300:
                raise Unavailable(f"phone.alert_url answered HTTP {reply.status}")

    @Notify.handler
    async def _notify(self, caller: str, order: Notify) -> Notified:
        text = order.text.replace("\r\n", "\n").removeprefix("\ufeff").strip()
        if not text:
            raise Invalid("The notice is empty. Give some text to send.")
        if caller != self.core.operator:
            self.core.privacy.check(text, "this notice")
        if not for_operator(self.core.grants):
            text = f"{FOR_A_GUEST}\n\n{text}"
        reason = "a script" if caller == self.core.operator else "an agent"

        def tell(tx: Transaction) -> Notified:
            count = f"SELECT count(*) FROM notices WHERE {_WAITING}"
            if tx.execute(count, (self._speaker(caller), reason)).get >= MAX_WAITING_NOTICES:
                raise RateLimited(
                    f"{MAX_WAITING_NOTICES} notices already wait. Try again in a minute."
                )
            return self.tell(tx, caller, text, reason=reason)

        return await self.core.db.write(tell)

    @ListNotices.handler
    async def _list(self, _: str, asked: ListNotices) -> list[Notice]:
        rows = self.core.db.reader.execute(
            "SELECT id, at, agent, reason, text, sent FROM notices WHERE id < ? "
            "ORDER BY id DESC LIMIT ?",
            (2**63 - 1 if asked.before is None else asked.before, asked.limit),
        )
        return [replace(Notice(*row), sent=bool(row[-1])) for row in rows]


def merged(texts: list[str]) -> str:
    """One message for a burst. The latest are shown, since they say how things stand."""
    if len(texts) == 1:
        return texts[0]
    counts: dict[str, int] = {}
    for text in texts:
        counts[text] = counts.pop(text, 0) + 1
    shown = list(counts.items())[-SHOWN_IN_A_MERGE:]
    lines = [f"{len(texts)} notices:"]
    if left_out := len(texts) - sum(count for _, count in shown):
        lines.append(f"({left_out} earlier ones are in the console, and `agentbox notices`.)")
    for text, count in shown:
        times = f" ({count} times)" if count > 1 else ""
        lines.append(clip(text, BYTES_IN_A_MERGE) + times)
    return "\n\n".join(lines)
