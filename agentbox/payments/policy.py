"""The spend policy. Each rule has a name and a reason, and the first refusal wins."""

from collections.abc import Collection

from msgspec import Struct

from agentbox.config.payments import ANY_ORIGIN, ConsumerSettings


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
    for reason, whose, budget, spent in budgets:
        if spent + spend.held > budget:
            return Denial(
                reason,
                f"It needs {spend.held} sats, and {whose} has {max(0, budget - spent)} of its "
                f"{budget} left today. Wait for midnight UTC, or have the budget raised.",
            )
    return None


def needs_approval(policy: ConsumerSettings, spend: Spend) -> bool:
    return spend.sats > policy.approval_threshold_sats
