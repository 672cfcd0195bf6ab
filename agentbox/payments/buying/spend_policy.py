"""The spend policy. Each rule has a name and a reason, and the first refusal wins."""

from collections.abc import Collection

from msgspec import Struct

from agentbox.config.payments import ANY_ORIGIN, ConsumerSettings

# NIP-47 lets no client cap a routing fee. Alby Hub caps it at 10 sats or 1%, whichever is more.
LEAST_FEE_RESERVE_SATS = 10
FEE_HEADROOM_SATS = 500


class Denial(Struct, frozen=True):
    reason: str
    message: str


class Spend(Struct, frozen=True, kw_only=True):
    sats: int
    held: int
    """The most that it can turn out to cost."""
    agent: str | None
    spent_by_box: int
    spent_by_payer: int
    open_fees_of_box: int
    """How many Lightning payments would have a fee that is not known yet, this one included."""
    open_fees_of_payer: int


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


def within_cap(policy: ConsumerSettings, spend: Spend) -> Denial | None:
    if spend.sats <= policy.max_sats_per_call:
        return None
    return Denial(
        "exceeds-per-call-cap",
        f"It costs {spend.sats} sats, and payments.consumer.max_sats_per_call is "
        f"{policy.max_sats_per_call}. Only the operator can raise that.",
    )


def within_budgets(policy: ConsumerSettings, spend: Spend) -> Denial | None:
    budgets = (
        ("daily-budget-exceeded", "the box", policy.daily_budget_sats, spend.spent_by_box),
        ("agent-budget-exceeded", spend.agent, policy.budget_of(spend.agent), spend.spent_by_payer),
    )
    fees = " with its possible fee" if spend.held > spend.sats else ""
    for reason, whose, budget, spent in budgets:
        if spent + spend.held > budget:
            return Denial(
                reason,
                f"It needs {spend.held} sats{fees}, and {whose} has {max(0, budget - spent)} of "
                f"its {budget} left today. Wait for midnight UTC, or have the budget raised.",
            )
    return None


def leaves_room_for_fees(policy: ConsumerSettings, spend: Spend) -> Denial | None:
    """A wallet may take more than was reserved, so near a limit only one fee may be unknown."""
    budgets = (
        (policy.daily_budget_sats - spend.spent_by_box, spend.open_fees_of_box),
        (policy.budget_of(spend.agent) - spend.spent_by_payer, spend.open_fees_of_payer),
    )
    for left, open_fees in budgets:
        if open_fees > 1 and left - spend.held < (open_fees - 1) * FEE_HEADROOM_SATS:
            return Denial(
                "fees-unknown",
                "A pending Lightning payment's fee may yet use up the budget. Call again when "
                "`agentbox receipts` shows its outcome or after midnight UTC, or have the budget "
                "raised.",
            )
    return None


def needs_approval(policy: ConsumerSettings, spend: Spend) -> bool:
    return spend.sats > policy.approval_threshold_sats
