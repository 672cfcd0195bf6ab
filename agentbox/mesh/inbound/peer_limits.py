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
from agentbox.mesh.inbound.archive import INBOX
from agentbox.mesh.peers import Peers
from agentbox.relay.store.filter_sql import as_json
from agentbox.storage.database import Transaction

SHARES_IN_A_QUOTA = 10
# Counting lists the inboxes, so a peer whose share is full may cause it only this part of the time.
_TIME_FOR_COUNTING = 0.05
_FROM = "sender IN (SELECT value FROM json_each(?))"

log = logging.getLogger(__name__)


@dataclass
class _Account:
    used: float = inf
    """Never less than the truth, which is counted only when this reaches the share."""
    counts_again_at: float = -inf
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Shares:
    def __init__(self, core: Core, pods: Pods, peers: Peers) -> None:
        self._core, self._pods, self._peers = core, pods, peers
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)

    async def charge(self, peer: Peer, wrap_bytes: int) -> None:
        """A refusal gives no receipt, so the peer keeps its mail and offers it again."""
        shares = max(SHARES_IN_A_QUOTA, 2 * len(self._peers.all()))
        share, account = self._core.settings.pod.quota_bytes // shares, self._accounts[peer.alias]
        async with account.lock:
            if account.used >= share and (started := time.monotonic()) > account.counts_again_at:
                account.used = await self._count(peer, share)
                if account.used >= share and account.counts_again_at == -inf:
                    log.warning("%s's mail waits, as it fills its share of %s", peer.alias, INBOX)
                rest = (time.monotonic() - started) / _TIME_FOR_COUNTING
                account.counts_again_at = started + rest if account.used >= share else -inf
            if account.used >= share:
                raise RateLimited(
                    f"your mail fills its share of {share} bytes here; more is taken once the "
                    f"operator deletes some from {INBOX} or raises pod.quota_bytes"
                )
            account.used += 3 * wrap_bytes  # A notification has the wrap, and the text twice.

    async def _count(self, peer: Peer, share: int) -> int:
        """The bytes of a peer's mail that are filed, on their way there, or held for their turn."""
        core = self._core
        keys = as_json([g.key for g in core.grants.ever(Role.PEER) if g.scope == peer.alias])

        def drop_held(tx: Transaction) -> None:
            tx.execute(f"DELETE FROM mesh_held WHERE {_FROM}", (keys,))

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
                kept.update(await self._pods.members(core.operator, owner, INBOX))
        filed: int = sum(
            size for _, name, size, waits in rows if waits or f"{INBOX}{name}.json" in kept
        )
        [(held,)] = await core.db.query(
            f"SELECT total(length(rumor) + length(wrap)) FROM mesh_held WHERE {_FROM}", (keys,)
        )
        if filed + 2 * held < share:
            return filed + 2 * int(held)
        # Held mail would shut out the message that it waits for. It has no receipt, so it returns.
        await core.db.write(drop_held)
        return filed
