"""Where a turn's answer goes: back to its sender, to the activity log, and to the other devices."""

from dataclasses import dataclass
from typing import Literal

from agentbox.agents.turns.reply import Reply
from agentbox.agents.turns.request import ForTask, ForTrigger, TurnRequest
from agentbox.core.core import Core
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.mesh.blossom.sending import SendWithFiles
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.protocol.message import PROGRESS_TAG
from agentbox.nostr.nip19 import npub
from agentbox.storage.database import Transaction

MIRROR_TAG = ["client", "agentbox-live-mirror"]


def _what_is_answered(request: TurnRequest, reply: Reply) -> str:
    if isinstance(request.purpose, ForTask):
        return "task"
    if isinstance(request.purpose, ForTrigger):
        return "trigger"
    return "command" if reply.status == "command" else "message"


@dataclass
class Delivery:
    core: Core
    mailer: Mailer

    def deliver(self, tx: Transaction, request: TurnRequest, reply: Reply) -> None:
        """A sender whose grant has ended is no longer owed an answer."""
        is_owed = self.core.grants.stand(request.sources)
        if is_owed and request.reply_to and reply.files:
            sending = SendWithFiles(
                author=request.agent,
                recipient=request.sender,
                reply_to=request.reply_to,
                sources=request.sources,
                text=reply.text,
                files=reply.files,
                notice=reply.status != "answered",
            )
            self.core.jobs.put(tx, sending)
        elif is_owed and request.reply_to:
            self.mailer.send(
                tx,
                request.agent,
                request.sender,
                reply.text,
                reply_to=request.reply_to,
                notice=reply.status != "answered",
                despite_hold=bool(self.core.restore_pause),  # Then it says only that.
            )
        if reply.record and request.reply_to:
            message = (request.message_id, request.sender, request.agent)
            self.mailer.log.note_page(tx, *message, reply.record)
        if reply.record and self.core.settings.phone.mirror:
            self._mirror(tx, request, reply)
        outcome: Literal["ok", "error"] = "ok" if reply.outcome == "completed" else "error"
        self.core.activity.record(
            tx,
            request.agent,
            "answer",
            did(request.sender),
            outcome=outcome if is_owed else "skip",
            evidence=[event_iri(request.message_id)],
            to=_what_is_answered(request, reply),
        )

    def say_progress(self, tx: Transaction, request: TurnRequest, text: str) -> None:
        self.mailer.send(
            tx,
            request.agent,
            request.sender,
            text,
            reply_to=request.reply_to,
            notice=True,
            tags=[[PROGRESS_TAG]],
        )

    def _mirror(self, tx: Transaction, request: TurnRequest, reply: Reply) -> None:
        core = self.core
        asked = f"{npub(request.sender)[:16]}…: {request.text}"
        text = core.privacy.mask(f"{asked}\n\n{core.agent_name(request.agent)}: {reply.text}")
        for device in core.grants.phone_apps():
            has_seen_it = request.reply_to and device.key == request.sender
            if not has_seen_it:
                author = core.signers.mirror.pubkey
                self.mailer.send(tx, author, device.key, text, notice=True, tags=[MIRROR_TAG])
