"""What buying and selling keep."""

import time

from agentbox.core.kept import Kept, Pruning
from agentbox.jobs.job import DAY_SECONDS
from agentbox.payments.selling.sales import KEPT_SECONDS, VOID_SECONDS


def kept() -> list[Kept]:
    return [
        Kept(
            name="paid-answers",
            worth="working",
            holds="Sold answers, for a buyer who lost one",
            tables=("deliveries",),
            free=_free_answers,
            days=KEPT_SECONDS // DAY_SECONDS,
            takes_an_age=False,
        ),
        Kept(
            name="ledger",
            worth="evidence",
            holds="The ledger, payments and what models cost",
            tables=(
                "ledger_accounts",
                "ledger_entries",
                "sales",
                "deposits",
                "payments",
                "spending",
                "usage",
            ),
            advice="Stays, so that the books add up",
        ),
    ]


async def _free_answers(pruning: Pruning) -> None:
    await pruning.rows("deliveries", "at < :before")
    is_void = "outcome IN ('pending', 'void') AND outcome = 'void'"  # As its index spells it.
    await pruning.rows("sales", f"{is_void} AND at < :stale", stale=time.time() - VOID_SECONDS)
