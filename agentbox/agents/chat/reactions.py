"""Reactions and replies. A reaction starts no turn: the agent hears of it with the next message."""

from dataclasses import dataclass

from agentbox.agents.chat.loop_guard import LoopGuard
from agentbox.agents.chat.senders import chat_request
from agentbox.governance.gate import Gate
from agentbox.identity.rights import Right
from agentbox.mesh.inbound.inbox import MailHandler
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.phone.chat_log import ChatLog, Logged
from agentbox.mesh.protocol.message import Mail
from agentbox.storage.database import Transaction

REACTIONS_TOLD = 5
_REACTED_CHARACTERS = 100
_MEANINGS = {"": "a like", "+": "a like", "-": "a dislike"}  # NIP-25.


@dataclass
class Reactions(MailHandler):
    mailer: Mailer
    gate: Gate
    loop_guard: LoopGuard

    def admit(self, mail: Mail) -> None:
        chat_request(self.core, mail.sender, mail.recipient, "")
        self.loop_guard.check(mail, wakes_runtime=False)

    def queue(self, tx: Transaction, mail: Mail) -> None:
        log = self.mailer.log
        target = log.find(tx, mail.about[0], mail.sender, mail.recipient) if mail.about else None
        if target is None or not target.by_agent:
            return
        codes = [
            asked.code for asked in self.gate.pending() if asked.code in (target.excerpt or "")
        ]
        if codes and self.core.grants.allows(mail.sender, Right.COMMAND):
            # A thumb slips, and its owner may then think that the request is settled.
            text = f"A reaction decides nothing. Send /approve {codes[0]} or /deny {codes[0]}."
            self.mailer.send(
                tx, mail.recipient, mail.sender, text, reply_to=mail.reply_to, notice=True
            )
        else:
            log.heard(tx, mail)


def context_of(tx: Transaction, log: ChatLog, mail: Mail) -> str:
    """For the agent: the reactions since the sender's last message, and what it replies to."""
    chat = (mail.sender, mail.recipient)
    notes = []
    for reaction in log.take_reactions(tx, *chat)[-REACTIONS_TOLD:]:
        if (target := log.find(tx, reaction.about or "", *chat)) and target.excerpt:
            sign = (reaction.excerpt or "")[:_REACTED_CHARACTERS]
            start = " ".join(target.excerpt.split())[:_REACTED_CHARACTERS]
            notes.append(
                f"[Earlier, the sender reacted with {_MEANINGS.get(sign, sign)} to: {start}]"
            )
    if mail.about:
        notes.append(_quote(log.find(tx, mail.about[0], *chat)))
    return "\n".join(notes)


def _quote(target: Logged | None) -> str:
    if target is None or target.excerpt is None:
        return "[This replies to a message that is too old to quote, or was deleted.]"
    lines = "".join(f"\n> {line}" for line in target.excerpt.splitlines())
    return f"[This replies to {'your' if target.by_agent else 'their own'} message:]{lines}"
