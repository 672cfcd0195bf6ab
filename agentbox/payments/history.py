"""Spending day by day."""

from agentbox.api.console import DaySpent, GetSpending
from agentbox.payments import book
from agentbox.runtime.core import Core
from agentbox.times import utc


def serve_spending(core: Core) -> None:
    async def spending(_: str, asked: GetSpending) -> list[DaySpent]:
        days = range(book.today() - asked.days + 1, book.today() + 1)
        by_day = "SELECT day, sum(sats) FROM spending WHERE day >= ? GROUP BY day"
        spent = dict(await core.db.query(by_day, (days[0],)))
        return [DaySpent(utc(day * book.DAY_SECONDS)[:10], spent.get(day, 0)) for day in days]

    core.operations.serve(GetSpending, spending)
