"""Opening the gift wraps that reach the relay for an agent, before they are acknowledged."""

import time
from collections.abc import Awaitable

from agentbox.errors import Forbidden
from agentbox.identity.rights import Right
from agentbox.mesh import mail as mails
from agentbox.mesh.devices import Devices
from agentbox.mesh.inbox import Inbox
from agentbox.mesh.mail import Mail
from agentbox.nostr import nip59
from agentbox.nostr.event import Event
from agentbox.nostr.nip26 import Delegation
from agentbox.runtime.core import Core


class Reception:
    def __init__(self, core: Core, inbox: Inbox, devices: Devices) -> None:
        self._core, self._inbox, self._devices = core, inbox, devices

    def on_wrap(self, gift: Event) -> Awaitable[object] | None:
        """A wrap's author is a throwaway key, so the key that sealed it is the one judged."""
        core = self._core
        if (agent := next(filter(core.agent_name, gift.values("p")), None)) is None:
            return None
        rumor = nip59.unwrap(gift, core.keys.signer(agent))
        if rumor.pubkey == agent:  # A copy of what the agent itself sent.
            return None
        if self._devices.is_code(rumor, agent):
            return self._devices.redeem(rumor, agent)
        mail, delegation = mails.read(rumor, agent, int(time.time()))
        if delegation and isinstance(core.grants.decide(mail.sender, Right.COMMAND), Forbidden):
            return self._accept_delegated(mail, delegation)
        return self._inbox.accept(mail)

    async def _accept_delegated(self, mail: Mail, delegation: Delegation) -> None:
        await self._devices.adopt(mail.sender, delegation)
        await self._inbox.accept(mail)
