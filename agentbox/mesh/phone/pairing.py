"""Pairing: a phone keeps its own key, and the box keeps the operator's delegation to it."""

import asyncio
import hmac
import re
import secrets
import time
from collections import Counter
from collections.abc import Awaitable
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from agentbox.api import access as api
from agentbox.api.devices import GetInvitation
from agentbox.core.core import Core, Part
from agentbox.core.sources import current_sources
from agentbox.errors import Conflict, Forbidden, RateLimited
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role, Terms
from agentbox.jobs.job import DAY_SECONDS, Job
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.phone.inbox_relays import InboxRelays
from agentbox.mesh.protocol.invisible import visible_start
from agentbox.nostr import nip19, nip59
from agentbox.nostr.event import Event, Rumor
from agentbox.nostr.kinds import CHAT_MESSAGE, GIFT_WRAP
from agentbox.nostr.nip26 import Conditions, Delegation
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction, Write
from agentbox.times import utc

CODE_SECONDS = 600
CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
CODE_LENGTH = 12  # 59 bits.
TRIES_PER_KEY = 5
TRIES_PER_CODE = 1000
WARN_SECONDS = 86400
RENEWAL_SECONDS = api.PAIRING_SECONDS
SIGNED_ELSEWHERE = "signed elsewhere"
LATEST_TIME = 253_402_300_799  # The end of the year 9999, past which no date can be shown.


@dataclass
class _Invitation:
    code: str
    agent: str
    expires_at: int
    pairing_seconds: int
    sources: Terms
    tries: Counter[str] = field(default_factory=Counter)


class WarnOfExpiry(Job, frozen=True):
    kind = "warn-of-expiry"
    device: str

    @property
    def subject(self) -> str:
        return self.device


@dataclass
class Pairings(Part):
    core: Core
    relay: Relay
    mailer: Mailer
    inboxes: InboxRelays
    _invitation: _Invitation | None = None

    def _on_guest_wrap(self, gift: Event) -> Awaitable[object] | None:
        """While a code is live, a key with no grant may send it to the agent, and nothing else."""
        invitation = self._live_invitation()
        if invitation is None or invitation.agent not in gift.values("p"):
            return None
        if invitation.tries.total() >= TRIES_PER_CODE:
            raise RateLimited("too many wrong codes; ask the operator for a new one")
        rumor = nip59.unwrap(gift, self.core.signers.of(invitation.agent))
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
        typed = re.sub(r"[\W_]", "", rumor.content[visible_start(rumor.content) :][:100]).upper()
        return hmac.compare_digest(typed.encode(), invitation.code.encode())

    def redeem(self, rumor: Rumor, agent: str) -> Awaitable[object]:
        assert self._invitation is not None
        grant = self._issue(rumor.pubkey, self._invitation.pairing_seconds)
        self._invitation = self.relay.guest_hook = None

        def pair(tx: Transaction) -> None:
            self._store(tx, self.core.operator, grant)
            welcome = f"Paired until {utc(grant.ends_at)}. Send /help to begin."
            self.mailer.send(tx, agent, grant.key, welcome, notice=True, tags=[["e", rumor.id]])

        return self.core.db.write(pair)

    async def adopt(self, key: str, delegation: Delegation) -> None:
        """Keep a delegation that the operator signed elsewhere, so that `unpair` can end it too."""
        core = self.core
        if delegation.delegator != core.operator:
            raise Forbidden("delegation-invalid: its delegator is not this box's operator")
        earlier = core.grants.find(key, Role.DEVICE)
        if earlier and earlier.revoked_at is not None:
            raise Forbidden(f"delegation-invalid: this key's pairing {earlier.how_it_ended()}")
        if earlier and _start(delegation.conditions) < _start(_conditions(earlier)):
            raise Forbidden("delegation-invalid: a later pairing of this key has replaced it")
        grant = replace(_grant(key, delegation), note=SIGNED_ELSEWHERE)
        await core.db.write(lambda tx: self._store(tx, core.operator, grant))

    def renew(self, tx: Transaction, key: str) -> None:
        """A device has sent a new message, so its pairing lasts a week from now."""
        core = self.core
        grant = core.grants.in_force(key, Role.DEVICE)
        if grant is None or core.restore_pause:
            return
        core.auth.on_use(key, None)
        latest = self._latest_end(grant)
        until = min(int(time.time()) + RENEWAL_SECONDS, latest)
        # Once a day is enough, and keeps the activity log short.
        is_due = until >= grant.ends_at + DAY_SECONDS or grant.ends_at < until == latest
        if is_due and core.grants.is_unchanged(tx, grant):
            longer = _grant(key, self._delegation(key, grant.issued_at, until))
            self._store(tx, core.operator, replace(longer, issued_at=grant.issued_at))

    def _latest_end(self, grant: Grant) -> int:
        """A pairing that is shorter than a week, or signed elsewhere, is meant to end on time."""
        if grant.note == SIGNED_ELSEWHERE or grant.ends_at - grant.issued_at < RENEWAL_SECONDS - 1:
            return 0
        return grant.issued_at + self.core.settings.phone.renew_days * DAY_SECONDS

    @api.PairDevice.handler
    async def _pair(self, caller: str, device: api.PairDevice) -> api.Pairing:
        grant = self._issue(parse_key(device.key), device.seconds)
        await self.core.db.write(lambda tx: self._store(tx, caller, grant))
        await self.inboxes.keep_held(grant.key)
        relay = self.core.addresses.relay
        tag = msgspec.json.decode(grant.proof)
        agents = {name: nip19.nprofile(key, [relay]) for name, key in self.core.agents().items()}
        return api.Pairing(did(grant.key), int(grant.ends_at), tag, relay, agents)

    @api.InviteDevice.handler
    async def _invite(self, _: str, wanted: api.InviteDevice) -> api.Invitation:
        core = self.core
        agent = core.agent_key(wanted.agent) if wanted.agent else core.default_agent()
        code = "".join(secrets.choice(CODE_LETTERS) for _ in range(CODE_LENGTH))
        until = int(time.time()) + CODE_SECONDS
        self._invitation = _Invitation(code, agent, until, wanted.seconds, current_sources.get())
        self.relay.guest_hook = self._on_guest_wrap
        asyncio.get_running_loop().call_later(CODE_SECONDS + 1, self._live_invitation)
        core.changes.announce()
        return self._shown(self._invitation)

    @GetInvitation.handler
    async def _get_invitation(self, _: str, __: GetInvitation) -> api.Invitation | None:
        invitation = self._live_invitation()
        return self._shown(invitation) if invitation else None

    def _shown(self, invitation: _Invitation) -> api.Invitation:
        code = "-".join(re.findall("....", invitation.code))
        name = self.core.agent_name(invitation.agent) or ""
        relay = self.core.addresses.relay
        profile = nip19.nprofile(invitation.agent, [relay])
        return api.Invitation(code, invitation.expires_at, name, profile, relay)

    @api.UnpairDevice.handler
    async def _unpair(self, caller: str, device: api.UnpairDevice) -> Grant:
        key = parse_key(device.key)

        def unpair(tx: Transaction) -> Grant:
            self.core.jobs.cancel(tx, WarnOfExpiry(key))
            return self.core.revoke(tx, caller, key, Role.DEVICE)

        return await self.core.db.write(unpair)

    @WarnOfExpiry.handler
    async def _warn(self, job: WarnOfExpiry) -> Write | None:
        grant = self.core.grants.in_force(job.device, Role.DEVICE)
        if grant is None or not self.core.agents():
            return None
        agent = self.core.default_agent()
        by_use = "send me any message, or " if self._latest_end(grant) > grant.ends_at else ""
        text = (
            f"This device's pairing ends at {utc(grant.ends_at)}. "
            f"To renew it, {by_use}run this on the box: agentbox pair {nip19.npub(grant.key)}"
        )
        return lambda tx: self.mailer.send(tx, agent, grant.key, text, notice=True)

    def _issue(self, key: str, seconds: int) -> Grant:
        if key == self.core.operator or self.core.agent_name(key):
            raise Conflict("That key is one of the box's own, and needs no pairing.")
        now = int(time.time())
        return _grant(key, self._delegation(key, now, now + seconds))

    def _delegation(self, key: str, start: int, end: int) -> Delegation:
        kinds = (CHAT_MESSAGE, GIFT_WRAP)
        return Delegation.issue(self.core.signers.operator, key, kinds, start - 1, end)

    def _store(self, tx: Transaction, actor: str, grant: Grant) -> None:
        self.core.grant(tx, actor, grant)
        self.core.jobs.cancel(tx, WarnOfExpiry(grant.key))
        if grant.expires_at:
            notice = min(WARN_SECONDS, (grant.expires_at - grant.issued_at) / 4)
            self.core.jobs.put(tx, WarnOfExpiry(grant.key), at=grant.expires_at - notice)

    def _live_invitation(self) -> _Invitation | None:
        """Shuts guests out of the relay again, if the code has ended."""
        made = self._invitation
        if made and (made.expires_at <= time.time() or not self.core.grants.stand(made.sources)):
            self._invitation = self.relay.guest_hook = None
        return self._invitation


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
