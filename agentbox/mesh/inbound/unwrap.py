"""Opening the gift wraps that come for the box's own keys, before they are acknowledged."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from agentbox.api.mesh import Peer
from agentbox.core.core import Core
from agentbox.core.restore_pause import REASON
from agentbox.errors import Invalid, Unavailable
from agentbox.identity.rights import Role
from agentbox.mesh.inbound.admit import Arrivals
from agentbox.mesh.inbound.peer_limits import Shares
from agentbox.mesh.outbound.peer_channels import Channels
from agentbox.mesh.peers import Peers
from agentbox.mesh.phone.pairing import Devices
from agentbox.mesh.protocol import message as mails
from agentbox.mesh.protocol import sequence
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr import nip59
from agentbox.nostr.event import Event, Rumor, encode
from agentbox.nostr.kinds import CHAT_MESSAGE
from agentbox.nostr.nip26 import Delegation
from agentbox.relay.server import Relay

_WRITE_TO_THE_OPERATOR = (Role.PEER, Role.DEVICE, Role.MODERATOR)


@dataclass
class Reception:
    core: Core
    peers: Peers
    devices: Devices
    arrivals: Arrivals
    channels: Channels
    relay: Relay
    shares: Shares

    def on_wrap(self, gift: Event) -> Awaitable[object] | None:
        """A wrap's author is a throwaway key, so the key that sealed it is the one judged."""
        if (recipient := next(filter(self.peers.is_own, gift.values("p")), None)) is None:
            return None
        if (rumor := self._open(gift, recipient)) is None:
            return None
        if self.devices.is_code(rumor, recipient):
            return self.devices.redeem(rumor, recipient)
        if peer := self.peers.of(rumor.pubkey):
            return self._from_peer(peer, rumor, recipient, gift)
        mail, delegation = mails.read(rumor, recipient, int(time.time()))
        if delegation and not self.arrivals.commands(mail.sender):
            return self._accept_delegated(mail, rumor, gift, delegation)
        return self._accept(mail, rumor, gift)

    def _from_peer(
        self, peer: Peer, rumor: Rumor, recipient: str, gift: Event
    ) -> Awaitable[object]:
        if self.core.restore_pause:
            raise Unavailable(REASON)
        self.relay.charge_peer(rumor.pubkey, size := len(encode(gift)))
        if place := sequence.place_of(rumor, recipient):
            return self._within_share(peer, size, partial(self.arrivals.take, *place, rumor, gift))
        if rumor.kind == sequence.REPORT:
            return self.channels.on_report(peer, sequence.read_report(rumor))
        mail, _ = mails.read(rumor, recipient, int(time.time()))
        if mail.kind == "mesh_ping":
            return self.channels.on_ping(peer, mail)
        return self._within_share(peer, size, partial(self._accept, mail, rumor, gift))

    async def _within_share(
        self, peer: Peer, size: int, take: Callable[[], Awaitable[object]]
    ) -> None:
        await self.shares.charge(peer, size)
        await take()

    def _open(self, gift: Event, recipient: str) -> Rumor | None:
        """`None` for what is only to be stored: the operator's key may be in an app, too."""
        core, to_agent = self.core, recipient != self.core.operator
        try:
            rumor = nip59.unwrap(gift, core.signers.of(recipient))
        except Invalid:
            if to_agent:
                raise
            return None
        if rumor.pubkey == recipient:  # A copy of what that key itself sent.
            return None
        if to_agent:
            return rumor
        known = any(core.grants.holds(rumor.pubkey, role) for role in _WRITE_TO_THE_OPERATOR)
        ours = rumor.kind in (CHAT_MESSAGE, mails.RECORD_MESSAGE, sequence.REPORT)
        return rumor if known and ours else None

    def _accept(self, mail: Mail, rumor: Rumor, gift: Event) -> Awaitable[object]:
        return self.core.db.write(partial(self.arrivals.admit, mail=mail, rumor=rumor, gift=gift))

    async def _accept_delegated(
        self, mail: Mail, rumor: Rumor, gift: Event, delegation: Delegation
    ) -> None:
        await self.devices.adopt(mail.sender, delegation)
        await self._accept(mail, rumor, gift)
