"""Everything that goes to one peer: its mail, our receipts, and pings.

A relay's OK proves little. When the oldest message stays without a receipt, the peer is pinged,
and once it answers, what is still unanswered goes again. So nothing piles up while it is away.
"""

import asyncio
import re
import secrets
import time
from collections import deque
from dataclasses import dataclass, field
from math import inf

import msgspec

from agentbox.api.mesh import Peer
from agentbox.background import Backoff, wait_for
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unavailable
from agentbox.identity.did import did
from agentbox.mesh.outbound.last_heard import LastHeard
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import Outgoing, SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol import compose, envelope
from agentbox.mesh.protocol.message import Mail
from agentbox.mesh.protocol.sequence import REPORT, Report
from agentbox.nostr.event import Rumor, encode, make_rumor
from agentbox.nostr.kinds import CHAT_MESSAGE
from agentbox.storage.database import Transaction

FIRST_RECEIPT_TIMEOUT = 2
PING_SECONDS = 600
LONGEST_WAIT_SECONDS = 30
CONTROL_SECONDS = 86400
"""How long a relay need keep a receipt or a ping."""
_REPORT_BYTES = 20_000
_WRAPS_BETWEEN_YIELDS = 4
_TOO_LARGE = re.compile(r" says: (invalid|blocked):.*(large|big|size|length)", re.IGNORECASE)


@dataclass
class PeerDelivery:
    core: Core
    peers: Peers
    sent: SentMail
    routes: Routes
    heard: LastHeard
    peer: Peer
    started_at: float
    """When the box started, by the monotonic clock."""
    last_error: str | None = None
    last_heard: int | None = None
    """Since the box started."""
    round_trip_ms: float | None = None
    uptime_s: int | None = None
    awaits_pong: bool = False
    _work: asyncio.Event = field(default_factory=asyncio.Event)
    _retry_now: asyncio.Event = field(default_factory=asyncio.Event)
    _receipts_owed: dict[str, str] = field(default_factory=dict)
    _pong_owed: str | None = None
    _held_revision: int = 0
    _pinged_at: float = -inf
    _pings: deque[tuple[str, float]] = field(default_factory=lambda: deque(maxlen=8))
    """The ids and times of the latest, since any of them may be the one that is answered."""
    _oldest_seq: int = 0
    _waiting_since: float = 0
    _receipt_timeout: float = FIRST_RECEIPT_TIMEOUT
    _unconfirmed_at_ping: range = range(0)
    _to_resend: range = range(0)

    def wake(self) -> None:
        self._work.set()

    def ping_soon(self) -> None:
        """A link has come up, or the box's card has changed."""
        self._pinged_at = -inf
        self._retry_now.set()
        self.wake()

    def owe_receipt(self, mail_id: str, refusal: str) -> None:
        self._receipts_owed[mail_id] = refusal
        self.note_heard()

    def note_card(self, held_revision: int) -> None:
        """One ping says that a card was ignored. More could go back and forth without end."""
        if held_revision not in (0, self._held_revision):
            self.ping_soon()
        self._held_revision = held_revision

    def note_heard(self) -> None:
        self.last_heard = int(time.time())
        self.heard.note(self.peer.operator, self.last_heard)
        self.wake()

    def on_ping(self, mail: Mail) -> None:
        assert mail.envelope and isinstance(mail.envelope.body, dict)
        uptime = mail.envelope.body.get("uptime_s")
        self.uptime_s = uptime if type(uptime) is int and 0 <= uptime < 2**53 else None
        if mail.envelope.thread is None:
            self._pong_owed = mail.id
            self._receipt_timeout = FIRST_RECEIPT_TIMEOUT
        elif (sent_at := dict(self._pings).get(mail.envelope.thread)) is not None:
            self.round_trip_ms = round(1000 * (time.monotonic() - sent_at), 1)
        self.awaits_pong = False
        if self._unconfirmed_at_ping:
            self._to_resend = self._unconfirmed_at_ping
            self._unconfirmed_at_ping = range(0)
        self.routes.redial(self.peer)
        self._retry_now.set()
        self.note_heard()

    async def run(self) -> None:
        await self.core.restore_pause.released()
        backoff = Backoff(0.5, LONGEST_WAIT_SECONDS)
        while True:
            try:
                rest = await self._step() if self.routes.open(self.peer) else PING_SECONDS
            except AgentboxError as error:
                self.last_error = str(error)
                await wait_for(self._retry_now, backoff.next())
            else:
                backoff.reset()
                await wait_for(self._work, rest)

    async def _step(self) -> float:
        """Send some of what is due, and give the seconds until more will be."""
        operator = self.peer.operator
        while self._receipts_owed:
            await self._send_receipts()
        if self._pong_owed:
            await self._ping(answering=self._pong_owed)
        unconfirmed = self.sent.unconfirmed(operator)
        if unconfirmed.start != self._oldest_seq:
            self._oldest_seq = unconfirmed.start
            self._waiting_since = time.monotonic()
            self._receipt_timeout = FIRST_RECEIPT_TIMEOUT
        if time.monotonic() >= self._ping_due_at():
            self._unconfirmed_at_ping = unconfirmed
            self._waiting_since = time.monotonic()
            self._receipt_timeout = min(2 * self._receipt_timeout, PING_SECONDS)
            await self._ping()
        if again := self.sent.page(operator, "accepted", self._to_resend):
            self._to_resend = range(again[-1].seq + 1, self._to_resend.stop)
            await self._send_mail(again, everywhere=True)
        if queued := self.sent.page(operator, "queued"):
            await self._send_mail(queued, everywhere=False)
        return 0 if again or queued else self._ping_due_at() - time.monotonic()

    def _ping_due_at(self) -> float:
        stalls_at = self._waiting_since + self._receipt_timeout if self._oldest_seq else inf
        return min(stalls_at, self._pinged_at + PING_SECONDS)

    async def _send_mail(self, page: list[Outgoing], *, everywhere: bool) -> None:
        gifts = []
        for count, (_, recipient, until, rumor) in enumerate(page, 1):
            gifts.append(compose.wrap(rumor, self.core.signers.of(rumor.pubkey), recipient, until))
            if count % _WRAPS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        reasons = await self.routes.deliver(self.peer, gifts, everywhere=everywhere)
        verdicts = {mail.rumor.id: why for mail, why in zip(page, reasons, strict=True)}
        # No relay that is up can carry these, and they would hold up all that follows.
        too_large = {id: why for id, why in verdicts.items() if _TOO_LARGE.search(why)}

        def store(tx: Transaction) -> None:
            self.sent.mark_accepted(tx, [id for id, why in verdicts.items() if not why])
            self.sent.settle(tx, self.peer.operator, too_large)

        await self.core.db.write(store)
        self._raise_first([why for id, why in verdicts.items() if id not in too_large])

    async def _send_receipts(self) -> None:
        report = Report()
        size = 0
        for mail_id, refusal in self._receipts_owed.items():
            if refusal:
                report.refused[mail_id] = refusal
            else:
                report.admitted.append(mail_id)
            size += len(encode(mail_id + refusal))
            if size > _REPORT_BYTES:
                break
        await self._send_control([self._rumor(REPORT, encode(report).decode())], everywhere=False)
        for mail_id in (*report.admitted, *report.refused):
            del self._receipts_owed[mail_id]

    async def _ping(self, answering: str | None = None) -> None:
        """A ping goes with our card, and with the numbers that the peer need no longer wait for."""
        core = self.core
        operator = self.peer.operator
        card = msgspec.structs.asdict(await self.peers.card())
        floors = await self.sent.floors(operator)
        report = Report(floors=floors, card=card, held_revision=self._held_revision)
        body = {
            "self_pubkey": did(core.operator),
            "peer_relays": [core.addresses.relay, *self.routes.connections.listed],
            "uptime_s": int(time.monotonic() - self.started_at),
        }
        content = envelope.make(core.operator, operator, "mesh_ping", body, thread=answering)
        ping = self._rumor(CHAT_MESSAGE, content.encode())
        if answering is None:
            self.awaits_pong = True
            self._pinged_at = time.monotonic()
            self._pings.append((ping.id, self._pinged_at))
        try:
            rumors = [self._rumor(REPORT, encode(report).decode()), ping]
            await self._send_control(rumors, everywhere=True)
        except AgentboxError:
            self._pinged_at = -inf
            raise
        if self._pong_owed == answering:
            self._pong_owed = None

    def _rumor(self, kind: int, content: str) -> Rumor:
        # Two pings in one second must differ, or one answer would be taken to serve both.
        tags = [["p", self.peer.operator], ["nonce", secrets.token_hex(4)]]
        return make_rumor(self.core.operator, kind, content, tags)

    async def _send_control(self, rumors: list[Rumor], *, everywhere: bool) -> None:
        until = int(time.time()) + CONTROL_SECONDS
        signer = self.core.signers.operator
        gifts = [compose.wrap(rumor, signer, self.peer.operator, until) for rumor in rumors]
        self._raise_first(await self.routes.deliver(self.peer, gifts, everywhere=everywhere))

    def _raise_first(self, reasons: list[str]) -> None:
        if reason := next(filter(None, reasons), None):
            raise Unavailable(reason)
        self.last_error = None
