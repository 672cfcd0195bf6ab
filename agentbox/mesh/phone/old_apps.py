"""Answering an app that sends the older kind of private message (NIP-04)."""

from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial

from agentbox.core.core import Core
from agentbox.core.rate import Bucket
from agentbox.identity.rights import Right, Role
from agentbox.mesh.inbound.inbox import Inbox
from agentbox.mesh.outbound.publisher import Publish
from agentbox.nostr import nip04
from agentbox.nostr.event import Event, after, sign
from agentbox.nostr.kinds import OLD_MESSAGE
from agentbox.storage.database import Transaction

ADVICE = (
    "I did not read that, because your app sent it as an old-style message (NIP-04), which shows "
    "others who talks to whom. Switch this chat to NIP-17 private messages, or use an app that "
    "has them, such as Amethyst, 0xchat or Nostur."
)
ANSWERS_AT_ONCE, ANSWERS_PER_SECOND = 10, 1 / 60
"""A bot that answers every message would otherwise never stop."""


@dataclass
class OldApps:
    core: Core
    inbox: Inbox
    _rates: defaultdict[str, Bucket] = field(
        default_factory=lambda: defaultdict(partial(Bucket, ANSWERS_AT_ONCE, ANSWERS_PER_SECOND))
    )

    def on_message(self, message: Event) -> Awaitable[object] | None:
        """The message is never decrypted, so it can neither command nor approve."""
        agent, grants = message.value("p") or "", self.core.grants
        if (name := self.core.agent_name(agent)) is None:
            return None
        is_caller = grants.in_force(message.pubkey, Role.CALLER, name)
        if not (is_caller or grants.allows(message.pubkey, Right.COMMAND)):
            return None
        return self.core.db.write(partial(self._advise, message=message, agent=agent))

    def _advise(self, tx: Transaction, message: Event, agent: str) -> None:
        is_new = self.inbox.verdict(tx, agent, message.id) is None
        if is_new and self._rates[message.pubkey].take():
            self.inbox.remember(tx, agent, message.id)
            signer = self.core.signers.of(agent)
            content = nip04.encrypt(ADVICE.encode(), signer.shared_x(message.pubkey))
            tags = [["p", message.pubkey], ["e", message.id]]
            answer = sign(signer, OLD_MESSAGE, content, tags, after([message]))
            self.core.jobs.put(tx, Publish(answer))
