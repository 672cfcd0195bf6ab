"""Opening the gift wraps that come for the box's own keys, before they are acknowledged."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass

from agentbox.api.mesh import Peer
from agentbox.core.core import Core
from agentbox.core.restore_pause import REASON
from agentbox.errors import Invalid, Unavailable
from agentbox.identity.rights import Right, Role
from agentbox.mesh.inbound.admit import Admission
from agentbox.mesh.inbound.peer_limits import PeerShares
from agentbox.mesh.outbound.peer_channels import PeerChannels
from agentbox.mesh.peers import Peers
from agentbox.mesh.phone.pairing import Pairings
from agentbox.mesh.protocol import message, sequence
from agentbox.nostr import nip59
from agentbox.nostr.event import Event, Rumor, encode
from agentbox.nostr.kinds import CHAT_MESSAGE
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction

_MAY_WRITE_TO_THE_OPERATOR = (Role.PEER, Role.DEVICE, Role.MODERATOR)


@dataclass
class Unwrapper:
    core: Core
    relay: Relay
    peers: Peers
    pairings: Pairings
    admission: Admission
    channels: PeerChannels
    shares: PeerShares

    def on_wrap(self, gift: Event) -> Awaitable[object] | None:
        """A wrap's author is a throwaway key, so the key that sealed it is the one judged."""
        recipient = next(filter(self.peers.is_own, gift.values("p")), None)
        rumor = self._open(gift, recipient) if recipient else None
        if recipient is None or rumor is None:
            return None
        if self.pairings.is_code(rumor, recipient):
            return self.pairings.redeem(rumor, recipient)
        if peer := self.peers.of(rumor.pubkey):
            return self._from_peer(peer, rumor, recipient, gift)
        return self._from_app(rumor, recipient, gift)

    async def _from_peer(self, peer: Peer, rumor: Rumor, recipient: str, gift: Event) -> None:
        if self.core.restore_pause:
            raise Unavailable(REASON)
        size = len(encode(gift))
        self.relay.charge_peer(rumor.pubkey, size)
        if position := sequence.position_of(rumor, recipient):
            await self.shares.charge(peer, size)
            return await self.admission.take(*position, rumor, gift)
        if rumor.kind == sequence.REPORT:
            return await self.channels.on_report(peer, sequence.read_report(rumor))
        mail, _ = message.read(rumor, recipient, int(time.time()))
        if mail.kind == "mesh_ping":
            return await self.channels.on_ping(peer, mail)
        await self.shares.charge(peer, size)
        return await self.core.db.write(lambda tx: self.admission.admit(tx, mail, rumor, gift))

    async def _from_app(self, rumor: Rumor, recipient: str, gift: Event) -> None:
        mail, delegation = message.read(rumor, recipient, int(time.time()))
        if delegation and not self.core.grants.allows(mail.sender, Right.COMMAND):
            await self.pairings.adopt(mail.sender, delegation)

        def admit(tx: Transaction) -> None:
            is_new = self.admission.inbox.verdict(tx, recipient, mail.id) is None
            self.admission.admit(tx, mail, rumor, gift)
            if is_new:  # Anyone who has kept a wrap can offer it again.
                self.pairings.renew(tx, mail.sender)

        await self.core.db.write(admit)

    def _open(self, gift: Event, recipient: str) -> Rumor | None:
        """`None` for what is only to be stored: the operator's key may be in an app, too."""
        core = self.core
        to_agent = recipient != core.operator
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
        known = any(core.grants.holds(rumor.pubkey, role) for role in _MAY_WRITE_TO_THE_OPERATOR)
        ours = rumor.kind in (CHAT_MESSAGE, message.RECORD_MESSAGE, sequence.REPORT)
        return rumor if known and ours else None
