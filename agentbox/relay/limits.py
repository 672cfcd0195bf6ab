"""Every limit of the relay. docs/limits.md lists them, and NIP-11 advertises those it can."""

from dataclasses import dataclass

MESSAGE_BYTES = 512 * 1024
EVENT_TAGS = 10_000
# Some peers date gift wraps up to two days either side of now, to hide when they were sent.
FUTURE_SECONDS = 15 * 60
WRAP_FUTURE_SECONDS = 2 * 86400 + FUTURE_SECONDS
AUTH_SKEW_SECONDS = 10 * 60
KEYS_PER_CONNECTION = 32

FILTERS = 50
RESULTS = 5000
SEARCH_WORDS = 64
QUERY_SECONDS = 10

CONNECTIONS = 10_000
PING_SECONDS = 30
UNREAD_BYTES = 8 * 1024 * 1024
STALL_SECONDS = 30
# Past either, the relay stops reading from the connection until its writes are on disk.
UNANSWERED_EVENTS = 1024
UNANSWERED_BYTES = 2 * 1024 * 1024

SYNCS = 8
SYNC_IDLE_SECONDS = 60
SYNC_RECORDS_IN_ALL = 2_000_000


@dataclass(frozen=True)
class Allowance:
    """What one connection may hold."""

    subscriptions: int
    filter_bytes: int
    sync_records: int


MEMBER = Allowance(subscriptions=500, filter_bytes=4 * 1024 * 1024, sync_records=1_000_000)
GUEST = Allowance(subscriptions=50, filter_bytes=256 * 1024, sync_records=50_000)
# Members have no rate: the relay reads from them only as fast as it can answer.
GUEST_MESSAGES_PER_SECOND, GUEST_BURST = 50, 500
GUEST_WRAPS = 10
# A peer's wraps, by whatever way they come. The burst holds two of the largest artifacts.
PEER_BYTES_PER_SECOND, PEER_BURST_BYTES = 256 * 1024, 512 * 1024 * 1024
LEAST_WRAP_BYTES = 8 * 1024


def allowance(*, is_member: bool) -> Allowance:
    return MEMBER if is_member else GUEST
