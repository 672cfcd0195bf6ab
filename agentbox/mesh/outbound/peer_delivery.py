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
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import Letter, SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol import compose, envelope
from agentbox.mesh.protocol.message import Mail
from agentbox.mesh.protocol.sequence import REPORT, Report
from agentbox.nostr.event import Rumor, encode, make_rumor
from agentbox.nostr.kinds import CHAT_MESSAGE
from agentbox.storage.database import Transaction

FIRST_PATIENCE_SECONDS, PING_SECONDS, LONGEST_WAIT_SECONDS = 2, 600, 30
CONTROL_SECONDS = 86400
"""How long a relay need keep a receipt or a ping."""
_REPORT_BYTES = 20_000
_WRAPS_PER_TURN = 4
_TOO_LARGE = re.compile(r" says: (invalid|blocked):.*(large|big|size|length)", re.IGNORECASE)


@dataclass
class Health:
    last_error: str | None = None
    last_heard: int | None = None
    round_trip_ms: float | None = None
    uptime_s: int | None = None
    unanswered_ping: str | None = None


@dataclass
class Channel:
    core: Core
    peers: Peers
    sent: SentMail
    routes: Routes
    peer: Peer
    started_at: float
    """When the box started, by the monotonic clock."""
    health: Health = field(default_factory=Health)

    def __post_init__(self) -> None:
        self._work, self._hope = asyncio.Event(), asyncio.Event()
        self._receipts: dict[str, str] = {}
        self._pong_owed: str | None = None
        self._pinged_at = -inf
        self._pings: deque[tuple[str, float]] = deque(maxlen=8)  # Any may be the one answered.
        self._oldest, self._waiting_since, self._patience = 0, 0.0, FIRST_PATIENCE_SECONDS
        self._doubted = self._to_resend = range(0)

    def wake(self) -> None:
        self._work.set()

    def greet(self) -> None:
        """A link has come up, or the box's card has changed."""
        self._pinged_at = -inf
        self._hope.set()
        self.wake()

    def owe_receipt(self, mail_id: str, refusal: str) -> None:
        self._receipts[mail_id] = refusal
        self.hear()

    def hear(self) -> None:
        self.health.last_heard = int(time.time())
        self.wake()

    def on_ping(self, mail: Mail) -> None:
        assert mail.envelope and isinstance(mail.envelope.body, dict)
        health, uptime = self.health, mail.envelope.body.get("uptime_s")
        health.uptime_s = uptime if type(uptime) is int and 0 <= uptime < 2**53 else None
        if mail.envelope.thread is None:
            self._pong_owed, self._patience = mail.id, FIRST_PATIENCE_SECONDS
        elif (sent_at := dict(self._pings).get(mail.envelope.thread)) is not None:
            health.round_trip_ms = round(1000 * (time.monotonic() - sent_at), 1)
        health.unanswered_ping = None
        if self._doubted:
            self._to_resend, self._doubted = self._doubted, range(0)
        self.routes.redial(self.peer)
        self._hope.set()
        self.hear()

    async def run(self) -> None:
        await self.core.restore_pause.released()
        backoff = Backoff(0.5, LONGEST_WAIT_SECONDS)
        while True:
            try:
                rest = await self._step() if self.routes.open(self.peer) else PING_SECONDS
            except AgentboxError as error:
                self.health.last_error = str(error)
                await wait_for(self._hope, backoff.next())
            else:
                backoff.reset()
                await wait_for(self._work, rest)

    async def _step(self) -> float:
        """Send some of what is due, and give the seconds until more will be."""
        operator = self.peer.operator
        while self._receipts:
            await self._send_receipts()
        if self._pong_owed:
            await self._ping(answering=self._pong_owed)
        awaited = self._watch_oldest()
        if time.monotonic() >= self._ping_due_at():
            self._doubted, self._waiting_since = awaited, time.monotonic()
            self._patience = min(2 * self._patience, PING_SECONDS)
            await self._ping()
        if again := self.sent.page(operator, "accepted", self._to_resend):
            self._to_resend = range(again[-1].seq + 1, self._to_resend.stop)
            await self._send_mail(again, everywhere=True)
        if queued := self.sent.page(operator, "queued"):
            await self._send_mail(queued, everywhere=False)
        return 0 if again or queued else self._ping_due_at() - time.monotonic()

    def _watch_oldest(self) -> range:
        awaited = self.sent.awaited(self.peer.operator)
        if awaited.start != self._oldest:
            self._oldest, self._waiting_since = awaited.start, time.monotonic()
            self._patience = FIRST_PATIENCE_SECONDS
        return awaited

    def _ping_due_at(self) -> float:
        stalls_at = self._waiting_since + self._patience if self._oldest else inf
        return min(stalls_at, self._pinged_at + PING_SECONDS)

    async def _send_mail(self, page: list[Letter], *, everywhere: bool) -> None:
        def note(tx: Transaction) -> None:
            self.sent.mark_accepted(tx, [id for id, why in verdicts if not why])
            # No relay that is up can carry these, and they would hold up all that follows.
            self.sent.settle(
                tx, self.peer.operator, [v for v in verdicts if _TOO_LARGE.search(v[1])]
            )

        gifts = []
        for count, (_, recipient, until, rumor) in enumerate(page, 1):
            gifts.append(compose.wrap(rumor, self.core.signers.of(rumor.pubkey), recipient, until))
            if count % _WRAPS_PER_TURN == 0:
                await asyncio.sleep(0)
        reasons = await self.routes.deliver(self.peer, gifts, everywhere=everywhere)
        verdicts = [(letter.rumor.id, why) for letter, why in zip(page, reasons, strict=True)]
        await self.core.db.write(note)
        self._require([why for why in reasons if not _TOO_LARGE.search(why)])

    async def _send_receipts(self) -> None:
        report, size = Report(), 0
        for mail_id, refusal in self._receipts.items():
            if refusal:
                report.refused[mail_id] = refusal
            else:
                report.admitted.append(mail_id)
            if (size := size + len(encode(mail_id + refusal))) > _REPORT_BYTES:
                break
        await self._send_control([self._rumor(REPORT, encode(report).decode())], everywhere=False)
        for mail_id in (*report.admitted, *report.refused):
            del self._receipts[mail_id]

    async def _ping(self, answering: str | None = None) -> None:
        """A ping goes with our card, and with the numbers that the peer need no longer wait for."""
        core, operator = self.core, self.peer.operator
        card = msgspec.structs.asdict(self.peers.card())
        report = Report(floors=await self.sent.floors(operator), card=card)
        body = {
            "self_pubkey": did(core.operator),
            "peer_relays": [core.addresses.relay, *self.routes.links.listed],
            "uptime_s": int(time.monotonic() - self.started_at),
        }
        content = envelope.make(core.operator, operator, "mesh_ping", body, thread=answering)
        ping = self._rumor(CHAT_MESSAGE, content.encode())
        if answering is None:
            self.health.unanswered_ping, self._pinged_at = ping.id, time.monotonic()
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
        key, until = self.core.signers.operator, int(time.time()) + CONTROL_SECONDS
        gifts = [compose.wrap(r, key, self.peer.operator, until) for r in rumors]
        self._require(await self.routes.deliver(self.peer, gifts, everywhere=everywhere))

    def _require(self, reasons: list[str]) -> None:
        if reason := next(filter(None, reasons), None):
            raise Unavailable(reason)
        self.health.last_error = None
