"""What the relay keeps. Events that carry their own expiry go by NIP-40, in `store/`."""

from agentbox.core.core import Core
from agentbox.core.kept import Kept, Pruning
from agentbox.nostr import kinds

# Work records, and the labels that judge them. Their addressable kinds stay like any others.
EVIDENCE_KINDS = (*range(8640, 8656), 8657, 1985)
_LASTING = ",".join(map(str, (*EVIDENCE_KINDS, kinds.DELETION, kinds.VANISH)))
_PAST_RETENTION = f"""
    arrived_at < :before AND address IS NULL AND kind NOT IN ({_LASTING})
    AND (kind != {kinds.GIFT_WRAP} OR delivered_at < :before)
"""


def kept(core: Core) -> list[Kept]:
    events = Kept(
        name="relay",
        worth="stored",
        holds="Nostr events, and phones' encrypted messages",
        tables=(
            "relay_state",
            "relay_events",
            "relay_terms",
            "relay_search",
            "relay_tombstones",
            "relay_moderation",
        ),
        free=_free_events,
        days=core.settings.relay.retention_days or None,
        advice="relay.retention_days does it daily",
    )
    return [events]


async def _free_events(pruning: Pruning) -> None:
    await pruning.rows("relay_events", _PAST_RETENTION)
