"""The record of what models use. Whatever asks a model calls `check` before, and records after."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from agentbox.agents.turns.request import TurnRequest
from agentbox.agents.usage.budget import Budget, OverBudget, Spent, spent_budget
from agentbox.agents.usage.charge import Charge
from agentbox.api.usage import ListUsage, UsageRow
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core, Part
from agentbox.governance.alerts import Alerts
from agentbox.identity.rights import Role
from agentbox.storage.database import Transaction
from agentbox.times import utc

_ADD = """
INSERT INTO usage (day, agent, turn, model, attended,
    input_tokens, cached_tokens, output_tokens, cost_usd, counted_usd)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET
    input_tokens = input_tokens + excluded.input_tokens,
    cached_tokens = cached_tokens + excluded.cached_tokens,
    output_tokens = output_tokens + excluded.output_tokens,
    cost_usd = coalesce(cost_usd + excluded.cost_usd, cost_usd, excluded.cost_usd),
    counted_usd = counted_usd + excluded.counted_usd
"""
_LIST = """
SELECT agent, day, model, iif(:by_turn, turn, NULL) AS shown_turn,
    sum(input_tokens), sum(cached_tokens), sum(output_tokens), round(sum(cost_usd), 8)
FROM usage WHERE day >= :since AND agent = coalesce(:agent, agent)
GROUP BY day, agent, model, shown_turn ORDER BY day, agent, min(rowid)
"""
_NOTE_IF_NEW = """
INSERT INTO budget_notices (agent, setting, day, budget_usd) VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET day = excluded.day, budget_usd = excluded.budget_usd
WHERE (day, budget_usd) != (excluded.day, excluded.budget_usd) RETURNING 1
"""


@dataclass(frozen=True)
class Spender:
    """On whose account a model is asked."""

    name: str
    """The agent's."""
    turn: str = ""
    attended: bool = False
    """Whether a person started the turn."""


@dataclass
class Meter(Part):
    core: Core
    alerts: Alerts
    settings: Mapping[str, AgentSettings]
    _totals: dict[str, tuple[str, Spent]] = field(default_factory=dict)
    """Each agent's latest day, so that a check costs the same however much that day holds."""

    def spender(self, name: str, request: TurnRequest) -> Spender:
        is_person = request.sender == self.core.operator or self.core.grants.holds(
            request.sender, Role.DEVICE
        )
        return Spender(name, request.id, attended=is_person and request.purpose is None)

    async def check(self, spender: Spender) -> None:
        """Raises `OverBudget`, and tells the operator the first time."""
        name = spender.name
        budget = spent_budget(self.settings[name], self.spent(name), attended=spender.attended)
        if budget:
            await self.core.db.write(partial(self._tell_once, name=name, budget=budget))
            raise OverBudget(budget.explain(name))

    def record(self, spender: Spender, charge: Charge) -> asyncio.Future[object]:
        """It counts at once, and is stored before any later write, whether awaited or not."""
        self.spent(spender.name).add(charge.counted_usd, attended=spender.attended)
        key = (_day(), spender.name, spender.turn, charge.model[:200], spender.attended)
        tokens = (charge.input_tokens, charge.cached_tokens, charge.output_tokens)
        row = (*key, *tokens, charge.cost_usd, charge.counted_usd)
        return self.core.db.write(lambda tx: tx.execute(_ADD, row).fetchall())

    async def record_reply(
        self,
        spender: Spender,
        reply: bytes,
        *,
        provider: str | None,
        model: str = "unknown",
        sent_bytes: int = 0,
        billed: bool = True,
    ) -> None:
        """Record the body of a provider's successful reply, or as much of it as came.

        `model` and `sent_bytes` stand in for what it does not say. A subscription is not `billed`.
        """

        def read() -> Charge:
            from agentbox.agents.usage.prices import charge_for_reply

            return charge_for_reply(provider, model, sent_bytes, reply)

        charge = await asyncio.to_thread(read)
        await self.record(spender, charge if billed else replace(charge, cost_usd=None))

    def tokens_of(self, name: str, request: TurnRequest) -> tuple[int, int]:
        """The input and output tokens of a turn that has just ended."""
        days = (utc(request.arrived_at)[:10], _day())
        sums = self.core.db.reader.execute(
            "SELECT total(input_tokens), total(output_tokens) FROM usage "
            "WHERE day IN (?, ?) AND agent = ? AND turn = ?",
            (*days, name, request.id),
        ).get
        return int(sums[0]), int(sums[1])

    async def today(self, name: str) -> str:
        """An agent's usage in a few words, for /status."""
        rows = await self._list(self.core.operator, ListUsage(name, days=1))
        words = f"{_total(rows)} today"
        if budget := spent_budget(self.settings[name], self.spent(name), attended=False):
            words += f"; its budget of ${budget.usd:g}{budget.covers} is used up"
            if any(row.cost_usd is None for row in rows):
                words += ", since tokens with no price count too"
        return words

    async def list_in_chat(self, _request: TurnRequest, _argument: str) -> str:
        """Each agent's day and week, for /usage."""
        lines = []
        for name in sorted(self.core.agents()):
            if week := await self._list(self.core.operator, ListUsage(name, days=7)):
                lines.append(f"{name}: {await self.today(name)}. In 7 days: {_total(week)}.")
        return "\n".join(lines) or "No model was used in the last 7 days."

    @ListUsage.handler
    async def _list(self, _: str, wanted: ListUsage) -> list[UsageRow]:
        bindings = {
            "since": _day(days_ago=wanted.days - 1),
            "agent": wanted.agent and wanted.agent.strip().lower(),
            "by_turn": wanted.by_turn,
        }
        return [UsageRow(*row) for row in await self.core.db.query(_LIST, bindings)]

    def spent(self, name: str) -> Spent:
        today = _day()
        if name not in self._totals or self._totals[name][0] != today:
            sums = self.core.db.reader.execute(
                "SELECT total(counted_usd), total(counted_usd) FILTER (WHERE NOT attended) "
                "FROM usage WHERE (day, agent) = (?, ?)",
                (today, name),
            ).get
            self._totals[name] = today, Spent(*sums)
        return self._totals[name][1]

    def _tell_once(self, tx: Transaction, name: str, budget: Budget) -> None:
        if tx.execute(_NOTE_IF_NEW, (name, budget.setting, _day(), budget.usd)).get:
            self.alerts.tell(tx, self.core.agent_key(name), budget.explain(name), reason="budget")


def _total(rows: list[UsageRow]) -> str:
    tokens = sum(row.input_tokens + row.output_tokens for row in rows)
    cost = sum(row.cost_usd or 0 for row in rows)
    return f"{tokens:,} tokens and ${cost:,.2f}"


def _day(days_ago: int = 0) -> str:
    return utc(time.time() - days_ago * 86400)[:10]
