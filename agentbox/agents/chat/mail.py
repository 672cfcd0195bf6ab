"""Chat that comes as mail, from a phone, a peer or another agent, becomes a turn."""

from dataclasses import dataclass

from msgspec.structs import replace

from agentbox.agents.chat.loop_guard import LoopGuard
from agentbox.agents.chat.reactions import context_of
from agentbox.agents.chat.senders import chat_request
from agentbox.agents.chat.syntax import URGENT
from agentbox.agents.files.store import folder_of, of_message
from agentbox.agents.turns.request import TurnRequest
from agentbox.agents.turns.service import Turns
from agentbox.mesh.inbound.inbox import MailHandler
from agentbox.mesh.phone.chat_log import ChatLog
from agentbox.mesh.protocol.invisible import visible_start
from agentbox.mesh.protocol.message import Mail
from agentbox.storage.database import Transaction


@dataclass
class ChatMail(MailHandler):
    turns: Turns
    loop_guard: LoopGuard
    log: ChatLog

    def admit(self, mail: Mail) -> None:
        request = self._request(mail)
        is_urgent = request.command and request.command.name in URGENT
        if not (mail.notice or is_urgent):
            self.loop_guard.check(mail, wakes_runtime=self.turns.needs_runtime(request))

    def queue(self, tx: Transaction, mail: Mail) -> TurnRequest | None:
        if mail.notice:
            return None
        request = self._request(mail)
        if not mail.numbered:
            folders = [folder_of(of_message(mail.id, index)) for index in range(len(mail.files))]
            self.log.heard(tx, mail, folders)
            # A command, whether the box's or a program's, must stay at the start of the text.
            if not mail.text.startswith("/", visible_start(mail.text)):
                request = replace(request, quoted=context_of(tx, self.log, mail))
        self.turns.submit(tx, request)
        return request

    def _request(self, mail: Mail) -> TurnRequest:
        request = chat_request(self.core, mail.sender, mail.recipient, mail.text, mail.files)
        states_its_deadline = mail.envelope and mail.envelope.ttl
        return replace(
            request,
            reply_to=mail.reply_to,
            arrived_at=mail.arrived_at,
            goes_stale=request.goes_stale and not states_its_deadline,
        )
