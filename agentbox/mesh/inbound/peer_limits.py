"""Each peer's share of the pods, so that its mail cannot use up the operator's quota."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from agentbox.api.mesh import Peer
from agentbox.core.core import Core
from agentbox.core.slots.pods import Pods
from agentbox.errors import NotFound, RateLimited
from agentbox.identity.rights import Role
from agentbox.mesh.inbound.archive import INBOX, path_of
from agentbox.mesh.peers import Peers
from agentbox.nostr.event import encode

SHARES_IN_A_QUOTA = 10
# Counting lists the inboxes, so at most this fraction of the time goes on a peer that is full.
_TIME_FOR_COUNTING = 0.05
_FROM = "sender IN (SELECT value FROM json_each(?))"

log = logging.getLogger(__name__)


@dataclass
class _Usage:
    used: float = inf
    """An upper bound. The true figure is counted only when this reaches the share."""
    counts_again_at: float = -inf
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass
class PeerShares:
    core: Core
    pods: Pods
    peers: Peers
    _usage: defaultdict[str, _Usage] = field(default_factory=lambda: defaultdict(_Usage))

    async def charge(self, peer: Peer, wrap_bytes: int) -> None:
        """A refusal gives no receipt, so the peer keeps its mail and offers it again."""
        shares = max(SHARES_IN_A_QUOTA, 2 * len(self.peers.all()))
        share = self.core.settings.pod.quota_bytes // shares
        usage = self._usage[peer.alias]
        async with usage.lock:
            started = time.monotonic()
            if usage.used >= share and started > usage.counts_again_at:
                usage.used = await self._count(peer, share)
                if usage.used >= share and usage.counts_again_at == -inf:
                    log.warning("%s's mail waits, as it fills its share of %s", peer.alias, INBOX)
                rest = (time.monotonic() - started) / _TIME_FOR_COUNTING
                usage.counts_again_at = started + rest if usage.used >= share else -inf
            if usage.used >= share:
                raise RateLimited(
                    f"your mail fills its share of {share} bytes here; more is taken once the "
                    f"operator deletes some from {INBOX} or raises pod.quota_bytes"
                )
            usage.used += 3 * wrap_bytes  # A notification has the wrap, and the text twice.

    async def _count(self, peer: Peer, share: int) -> int:
        """The bytes of a peer's mail in the pods, on their way there, or held for their turn."""
        core = self.core
        grants = core.grants.ever(Role.PEER)
        keys = encode([grant.key for grant in grants if grant.scope == peer.alias]).decode()
        await core.db.write(lambda _: None)  # What was charged before is now stored.
        rows = await core.db.query(
            "SELECT recipient, name, size, EXISTS (SELECT 1 FROM jobs WHERE kind = 'copy-to-pod' "
            f"AND subject = recipient || ' {INBOX}' || name || '.json') "
            f"FROM mesh_received WHERE {_FROM}",
            (keys,),
        )
        kept: set[str] = set()
        for owner in {recipient for recipient, *_ in rows}:
            with suppress(NotFound):
                kept.update(await self.pods.members(core.operator, owner, INBOX))
        stored: int = sum(size for _, name, size, waits in rows if waits or path_of(name) in kept)
        [(held,)] = await core.db.query(
            f"SELECT total(length(rumor) + length(wrap)) FROM mesh_held WHERE {_FROM}", (keys,)
        )
        if stored + 2 * held < share:
            return stored + 2 * int(held)
        # Held mail would shut out the message that it waits for. It has no receipt, so it returns.
        await core.db.write(lambda tx: tx.execute(f"DELETE FROM mesh_held WHERE {_FROM}", [keys]))
        return stored
