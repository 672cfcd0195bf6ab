"""Pairing: a phone keeps its own key, and the box keeps the operator's delegation to it."""

import hmac
import re
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field

import msgspec

from agentbox.api import access as api
from agentbox.background import BackgroundWork, every
from agentbox.config.agents import FIRST_AGENT
from agentbox.core.core import Core, Part
from agentbox.core.sources import current_sources
from agentbox.errors import Conflict, Forbidden, RateLimited
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role, Terms
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.nostr import nip19, nip59
from agentbox.nostr.event import Event, Rumor
from agentbox.nostr.kinds import CHAT_MESSAGE, GIFT_WRAP
from agentbox.nostr.nip26 import Conditions, Delegation
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction
from agentbox.times import utc

CODE_SECONDS = 600
CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
CODE_LENGTH = 12  # 59 bits.
TRIES_PER_KEY, TRIES_PER_CODE = 5, 1000
WARN_SECONDS, CHECK_SECONDS = 86400, 10
LATEST_TIME = 253_402_300_799  # The end of the year 9999, past which no date can be shown.


@dataclass
class _Invitation:
    code: str
    agent: str
    expires_at: int
    pairing_seconds: int
    sources: Terms
    tries: Counter[str] = field(default_factory=Counter)


class Devices(Part):
    def __init__(self, core: Core, relay: Relay, mailer: Mailer) -> None:
        self._core, self._relay, self._mailer = core, relay, mailer
        self._invitation: _Invitation | None = None

    def background(self) -> Iterator[BackgroundWork]:
        yield every(CHECK_SECONDS, self._warn_of_expiry)

    def _on_guest_wrap(self, gift: Event) -> Awaitable[object] | None:
        """While a code is live, a key with no grant may send it to the agent, and nothing else."""
        invitation = self._live_invitation()
        if invitation is None or invitation.agent not in gift.values("p"):
            return None
        if invitation.tries.total() >= TRIES_PER_CODE:
            raise RateLimited("too many wrong codes; ask the operator for a new one")
        rumor = nip59.unwrap(gift, self._core.signers.of(invitation.agent))
        invitation.tries[rumor.pubkey] += 1
        if invitation.tries[rumor.pubkey] > TRIES_PER_KEY:
            raise RateLimited("too many wrong codes from this key; ask the operator for a new one")
        if not self.is_code(rumor, invitation.agent):
            raise Forbidden("that is not the pairing code; send the code alone, as it is shown")
        return self.redeem(rumor, invitation.agent)

    def is_code(self, rumor: Rumor, agent: str) -> bool:
        invitation = self._live_invitation()
        if invitation is None or invitation.agent != agent or rumor.kind != CHAT_MESSAGE:
            return False
        typed = re.sub(r"[\W_]", "", rumor.content[:100]).upper()
        return hmac.compare_digest(typed.encode(), invitation.code.encode())

    def redeem(self, rumor: Rumor, agent: str) -> Awaitable[object]:
        def pair(tx: Transaction) -> None:
            self._core.grant(tx, self._core.operator, grant)
            welcome = f"Paired until {utc(grant.ends_at)}. Send /help to begin."
            self._mailer.send(tx, agent, grant.key, welcome, notice=True, tags=[["e", rumor.id]])

        assert self._invitation is not None
        grant = self._issue(rumor.pubkey, self._invitation.pairing_seconds)
        self._invitation = self._relay.guest_hook = None
        return self._core.db.write(pair)

    async def adopt(self, key: str, delegation: Delegation) -> None:
        """Keep a delegation that the operator signed elsewhere, so that `unpair` can end it too."""
        core = self._core
        if delegation.delegator != core.operator:
            raise Forbidden("delegation-invalid: its delegator is not this box's operator")
        if (earlier := core.grants.find(key, Role.DEVICE)) and earlier.revoked_at is not None:
            raise Forbidden(f"delegation-invalid: this key's pairing {earlier.how_it_ended()}")
        if earlier and _start(delegation.conditions) < _start(_conditions(earlier)):
            raise Forbidden("delegation-invalid: a later pairing of this key has replaced it")
        await core.db.write(lambda tx: core.grant(tx, core.operator, _grant(key, delegation)))

    @api.PairDevice.handler
    async def _pair(self, caller: str, device: api.PairDevice) -> api.Pairing:
        core, grant = self._core, self._issue(parse_key(device.key), device.seconds)
        await core.db.write(lambda tx: core.grant(tx, caller, grant))
        relay, tag = core.addresses.relay, msgspec.json.decode(grant.proof)
        agents = {name: nip19.nprofile(key, [relay]) for name, key in core.agents().items()}
        return api.Pairing(did(grant.key), int(grant.ends_at), tag, relay, agents)

    @api.InviteDevice.handler
    async def _invite(self, _: str, wanted: api.InviteDevice) -> api.Invitation:
        core, name = self._core, wanted.agent or self._spokesman()
        agent, relay = core.agent_key(name), core.addresses.relay
        code = "".join(secrets.choice(CODE_LETTERS) for _ in range(CODE_LENGTH))
        until = int(time.time()) + CODE_SECONDS
        self._invitation = _Invitation(code, agent, until, wanted.seconds, current_sources.get())
        self._relay.guest_hook = self._on_guest_wrap
        shown = "-".join(re.findall("....", code))
        return api.Invitation(shown, until, name, nip19.nprofile(agent, [relay]), relay)

    @api.UnpairDevice.handler
    async def _unpair(self, caller: str, device: api.UnpairDevice) -> Grant:
        core, key = self._core, parse_key(device.key)
        return await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.DEVICE))

    def _issue(self, key: str, seconds: int) -> Grant:
        core, now = self._core, int(time.time())
        if key == core.operator or core.agent_name(key):
            raise Conflict("That key is one of the box's own, and needs no pairing.")
        kinds = (CHAT_MESSAGE, GIFT_WRAP)
        return _grant(
            key, Delegation.issue(core.signers.operator, key, kinds, now - 1, now + seconds)
        )

    def _live_invitation(self) -> _Invitation | None:
        made = self._invitation
        if made and (made.expires_at <= time.time() or not self._core.grants.stand(made.sources)):
            self._invitation = self._relay.guest_hook = None
        return self._invitation

    def _spokesman(self) -> str:
        agents = self._core.agents()
        return FIRST_AGENT if FIRST_AGENT in agents else next(iter(agents), FIRST_AGENT)

    async def _warn_of_expiry(self) -> None:
        def warn(tx: Transaction) -> None:
            for grant in ending:
                row = (grant.key, grant.expires_at)
                tx.execute("INSERT OR REPLACE INTO pairing_warnings VALUES (?, ?)", row)
                text = (
                    f"This device's pairing ends at {utc(grant.ends_at)}. "
                    f"To renew it, run this on the box: agentbox pair {nip19.npub(grant.key)}"
                )
                self._mailer.send(
                    tx, core.agent_key(self._spokesman()), grant.key, text, notice=True
                )

        self._live_invitation()  # Shuts guests out again, once a code has run out.
        core = self._core
        warned = dict(core.db.reader.execute("SELECT device, expires_at FROM pairing_warnings"))
        ending = [
            grant
            for grant in core.grants.active(Role.DEVICE)
            if grant.ends_at - time.time()
            < min(WARN_SECONDS, (grant.ends_at - grant.issued_at) / 4)
            and warned.get(grant.key) != grant.expires_at
        ]
        if ending and core.agents():
            await core.db.write(warn)


def _start(conditions: str) -> int:
    return Conditions.parse(conditions).after or 0


def _conditions(grant: Grant) -> str:
    return msgspec.json.decode(grant.proof, type=list[str])[2]


def _grant(key: str, delegation: Delegation) -> Grant:
    before = Conditions.parse(delegation.conditions).before
    return Grant(
        key=key,
        role=Role.DEVICE,
        issued_at=int(time.time()),
        expires_at=before and min(before, LATEST_TIME),
        proof=msgspec.json.encode(delegation.tag()).decode(),
    )
