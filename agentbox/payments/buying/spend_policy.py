"""The spend policy. Each rule has a name and a reason, and the first refusal wins."""

from collections.abc import Collection
from math import inf

from msgspec import Struct

from agentbox.config.payments import ANY_ORIGIN, ConsumerSettings

# NIP-47 lets no client cap a routing fee. Alby Hub caps it at 10 sats or 1%, whichever is more.
LEAST_FEE_RESERVE_SATS = 10
FEE_HEADROOM_SATS = 500


class Denial(Struct, frozen=True):
    reason: str
    message: str


class Budget(Struct, frozen=True):
    """The box's or the payer's, as it stands today."""

    owner: str
    denial_reason: str
    limit: int
    spent: int
    unknown_fees: int
    """How many Lightning payments would have a fee that is not known yet, this one included."""


def fee_reserve(sats: int, highest_today: int) -> int:
    return max(LEAST_FEE_RESERVE_SATS, -(-sats // 100), highest_today)


def named_origins(policy: ConsumerSettings, peers: Collection[str]) -> set[str]:
    """The sellers that the operator chose one by one. Only they may have private addresses."""
    listed = set(policy.allow_origins) - {ANY_ORIGIN}
    with_peers = not policy.allow_origins or ANY_ORIGIN in policy.allow_origins
    return listed.union(peers if with_peers else ())


def switched_on(policy: ConsumerSettings) -> Denial | None:
    if policy.enabled:
        return None
    return Denial(
        "consumer-payments-disabled",
        "This box pays for nothing. Its operator can run "
        "`agentbox config set payments.consumer.enabled true`.",
    )


def origin_allowed(policy: ConsumerSettings, origin: str, peers: Collection[str]) -> Denial | None:
    if origin in policy.deny_origins:
        return Denial("origin-denied", f"{origin} is in payments.consumer.deny_origins.")
    if ANY_ORIGIN in policy.allow_origins or origin in named_origins(policy, peers):
        return None
    cure = "" if policy.allow_origins else "enrol it with `agentbox peer add`, or "
    return Denial(
        "origin-not-allowed",
        f"{origin} is not an allowed seller. The operator can {cure}"
        "list it in payments.consumer.allow_origins.",
    )


def within_cap(policy: ConsumerSettings, sats: int) -> Denial | None:
    if sats <= policy.max_sats_per_call:
        return None
    return Denial(
        "exceeds-per-call-cap",
        f"It costs {sats} sats, and payments.consumer.max_sats_per_call is "
        f"{policy.max_sats_per_call}. Only the operator can raise that.",
    )


def within_budgets(budgets: list[Budget], sats: int, held: int) -> Denial | None:
    """`held` is what the payment reserves, which may be more than its price."""
    fees = " with its possible fee" if held > sats else ""
    for budget in budgets:
        if (left := budget.limit - budget.spent) < held:
            return Denial(
                budget.denial_reason,
                f"It needs {held} sats{fees}, and {budget.owner} has {max(0, left)} of its "
                f"{budget.limit} left today. Wait for midnight UTC, or have the budget raised.",
            )
    return None


def leaves_room_for_fees(budgets: list[Budget], held: int, reported: list[int]) -> Denial | None:
    """Only one fee may be unknown at a time, unless those that the wallet `reported` leave room."""
    headroom = max(FEE_HEADROOM_SATS, *reported) if reported else inf
    for budget in budgets:
        spare = budget.limit - budget.spent - held
        if budget.unknown_fees > 1 and spare < budget.unknown_fees * headroom:
            return Denial(
                "fees-unknown",
                "A pending Lightning payment's fee may yet use up the budget. Call again when "
                "`agentbox receipts` shows its outcome, or after midnight UTC.",
            )
    return None
