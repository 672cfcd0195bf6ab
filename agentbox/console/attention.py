"""What needs the operator now."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from agentbox.api import attention as api
from agentbox.api.jobs import ListJobs
from agentbox.api.notices import Notice
from agentbox.api.payments import GetBudget
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core, Part
from agentbox.governance.gate import Gate
from agentbox.governance.reach import reach
from agentbox.identity.rights import Right, Role
from agentbox.storage.matching import Search
from agentbox.times import utc

NEARLY_SPENT = 0.8
_JOBS = Search("jobs", "id", "concat_ws(' ', kind, subject, error)", "kind")
_NOTICES = Search("notices", "id", "agent || ' ' || text", "at, agent, reason, text, sent")
_IS_COUNTED = "(reason IN ('approval', 'a job failed', 'a task needs a decision'))"
_SPENT = """
SELECT agent, total(counted_usd), total(counted_usd) FILTER (WHERE NOT attended)
FROM usage WHERE day = ? GROUP BY agent
"""


@dataclass
class Attention(Part):
    core: Core
    gate: Gate
    settings: Mapping[str, AgentSettings]

    @api.GetAttention.handler
    async def _get(self, caller: str, _: api.GetAttention) -> api.Attention:
        core = self.core
        approvals = len(self.gate.pending())
        decisions = (await core.operations.call(caller, api.ListWaitingTasks(limit=1))).total
        failed = 0
        if core.grants.allows(caller, Right.OPERATE):
            failed = core.db.reader.execute("SELECT count(*) FROM jobs WHERE failed").get
        budgets = [*self._model_budgets(), *await self._payment_budgets(caller)]
        tight = [each for each in budgets if each.spent and each.spent >= NEARLY_SPENT * each.limit]
        spent = sum(each.spent >= each.limit for each in tight)
        on_hold = bool(core.restore_pause)
        return api.Attention(
            count=on_hold + approvals + decisions + failed + spent,
            on_hold=on_hold,
            approvals=approvals,
            decisions=decisions,
            failed_jobs=failed,
            budgets=tight,
            rules=[
                api.StandingRule(name, rule.scope, reach(rule.scope), rule.expires_at)
                for rule in core.grants.active(Role.RULE)
                if (name := core.agent_name(rule.key)) and core.grants.stand(rule.sources)
            ],
        )

    def _model_budgets(self) -> Iterator[api.TightBudget]:
        rows: list[Any] = self.core.db.reader.execute(_SPENT, (utc(time.time())[:10],)).fetchall()
        for name, usd, unattended_usd in rows:
            if name not in self.core.agents():
                continue
            settings = self.settings[name]
            if settings.daily_budget_usd is not None:
                yield api.TightBudget(name, "models", usd, settings.daily_budget_usd, "usd")
            limit = settings.unattended_budget_usd
            yield api.TightBudget(name, "unattended turns", unattended_usd, limit, "usd")

    async def _payment_budgets(self, caller: str) -> list[api.TightBudget]:
        box = await self.core.operations.call(caller, GetBudget())
        own = [
            (payer.agent, payer.spent_sats, payer.daily_budget_sats)
            for payer in box.payers
            if payer.agent and payer.daily_budget_sats < box.daily_budget_sats
        ]
        budgets = [(None, box.spent_sats, box.daily_budget_sats), *own] if box.enabled else []
        return [api.TightBudget(who, "payments", sats, most, "sats") for who, sats, most in budgets]

    @api.SearchFailedJobs.handler
    async def _jobs(self, caller: str, asked: api.SearchFailedJobs) -> api.FailedJobs:
        page = await self.core.db.read(
            lambda db: _JOBS.page(db, asked.query, asked.before, asked.limit, {"failed": 1})
        )
        ids = [id for id, _ in page.rows]
        wanted = [ListJobs(failed=True, after=id - 1, limit=1) for id in ids]
        jobs = [job for each in wanted for job in await self.core.operations.call(caller, each)]
        return api.FailedJobs([job for job in jobs if job.id in ids], page.total, page.next)

    @api.SearchNotices.handler
    async def _notices(self, _: str, asked: api.SearchNotices) -> api.Notices:
        page = await self.core.db.read(
            lambda db: _NOTICES.page(db, asked.query, asked.before, asked.limit, {_IS_COUNTED: 0})
        )
        notices = [replace(Notice(*row), sent=bool(row[-1])) for row in page.rows]
        return api.Notices(notices, page.total, page.next)
