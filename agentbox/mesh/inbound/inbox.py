"""The inbox: each message becomes a job before it is acknowledged, and a repeat becomes none."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial

from apsw import Connection

from agentbox.core.core import Core, Part
from agentbox.errors import Invalid
from agentbox.handlers import HandlerTable
from agentbox.jobs.job import Job
from agentbox.mesh.protocol.message import Mail
from agentbox.storage.database import Transaction, Write


class HandleMail(Job, frozen=True):
    kind = "handle-mail"
    mail: Mail

    @property
    def subject(self) -> str:
        return f"{self.mail.recipient} {self.mail.id}"

    @property
    def lane(self) -> str:
        return f"mail {self.mail.kind} {self.mail.sender} {self.mail.recipient}"


@dataclass
class MailHandler:
    """What the box does with one kind of mail."""

    core: Core

    def admit(self, mail: Mail) -> None:
        """Raise the reason, if the mail is not to be accepted."""

    def queue(self, tx: Transaction, mail: Mail) -> Job | None:
        """Put the job that admitted mail calls for, and give it."""
        job = HandleMail(mail)
        self.core.jobs.put(tx, job)
        return job

    async def handle(self, mail: Mail) -> Write | None:
        """Do the work of a `HandleMail` job."""


@dataclass
class Inbox(Part):
    core: Core
    handlers: dict[str, MailHandler] = field(default_factory=HandlerTable)
    """By the kind of mail."""
    sender_handlers: dict[tuple[str, str], MailHandler] = field(default_factory=HandlerTable)
    """By kind and sender. One here takes that sender's mail in place of the kind's handler."""

    def restored(self, tx: Transaction) -> None:
        tx.execute("UPDATE inbox_state SET restored_at = ?", (int(time.time()),))

    def accept(self, mail: Mail) -> asyncio.Future[None]:
        """Refuse mail at once, or store it. A repeat is acknowledged and changes nothing."""
        if self.verdict(self.core.db.reader, mail.recipient, mail.id) is None:
            self.admit(mail)
        return self.core.db.write(partial(self.put, mail=mail))

    def admit(self, mail: Mail) -> None:
        self._handler(mail).admit(mail)

    def _handler(self, mail: Mail) -> MailHandler:
        if mail.kind not in self.handlers:
            raise Invalid(f"this box takes no {mail.kind} messages")
        return self.sender_handlers.get((mail.kind, mail.sender), self.handlers[mail.kind])

    def verdict(self, db: Connection, recipient: str, mail_id: str) -> str | None:
        """`None` for new mail. For a repeat, why it was refused, or nothing if it was not."""
        seen = "SELECT coalesce(refusal, '') FROM inbox WHERE (recipient, id) = (?, ?)"
        verdict: str | None = db.execute(seen, (recipient, mail_id)).get
        return verdict

    def remember(self, tx: Transaction, recipient: str, mail_id: str, refusal: str = "") -> None:
        """Note that mail has come, so that a repeat is known for one."""
        tx.execute(
            "INSERT INTO inbox (recipient, id, arrived_at, refusal) VALUES (?, ?, ?, ?)",
            (recipient, mail_id, int(time.time()), refusal or None),
        )

    def put(self, tx: Transaction, mail: Mail) -> None:
        """Queue mail that has been admitted."""
        if self.verdict(tx, mail.recipient, mail.id) is not None:
            return
        job = self._handler(mail).queue(tx, mail)
        self.remember(tx, mail.recipient, mail.id)
        # What was sent before a restore may have been acted on after the backup was made.
        if job and mail.sent_at < tx.execute("SELECT restored_at FROM inbox_state").get:
            self.core.jobs.mark_acted(tx, job)

    @HandleMail.handler
    async def _handle(self, job: HandleMail) -> Write | None:
        return await self._handler(job.mail).handle(job.mail)
