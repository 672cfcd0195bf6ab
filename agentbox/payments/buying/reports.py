"""Who spent what and where, and what is left."""

from urllib.parse import quote

from agentbox.api import payments as api
from agentbox.api.console import DaySpent, GetSpending
from agentbox.config.payments import ANY_ORIGIN
from agentbox.core.core import Core, Part
from agentbox.errors import Forbidden, NotFound
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.identity.urn import Urn
from agentbox.jobs.job import DAY_SECONDS
from agentbox.mesh.peers import Peers
from agentbox.payments.buying import spend_policy, store
from agentbox.payments.buying.receipts import payer_named, receipt_of
from agentbox.payments.buying.spending import Spending
from agentbox.times import utc


class Reports(Part):
    def __init__(self, core: Core, peers: Peers, spending: Spending) -> None:
        self._core, self._peers, self._spending = core, peers, spending

    @api.ListReceipts.handler
    async def _list(self, caller: str, asked: api.ListReceipts) -> list[api.Receipt]:
        payer = payer_named(self._core, self._peers, asked.agent)
        if not self._oversees(caller):
            if payer not in (None, caller):
                raise Forbidden("An agent sees only its own receipts. Leave the agent out.")
            payer = caller
        found = await self._core.db.read(
            lambda db: store.page(db, payer, asked.key, asked.limit, asked.offset)
        )
        return [receipt_of(self._core, payment) for payment in found]

    @api.GetReceipt.handler
    async def _get(self, caller: str, asked: api.GetReceipt) -> api.Receipt:
        payment = store.named(self._core.db.reader, Urn.parse(asked.urn.strip()))
        if payment and (payment.payer == caller or self._oversees(caller)):
            return receipt_of(self._core, payment)
        raise NotFound("You have no such receipt. Its URN changes with its outcome; list them.")

    @api.GetBudget.handler
    async def _budget(self, caller: str, _: api.GetBudget) -> api.Budget:
        core = self._core
        rules = self._spending.policy
        day = store.today()
        spending = store.spending(core.db.reader, day)
        spent = sum(sum(by_origin.values()) for by_origin in spending.values())
        left = max(0, rules.daily_budget_sats - spent)
        pending = store.unsettled(core.db.reader, "pending")
        origins = spend_policy.named_origins(rules, self._spending.peer_origins)
        origins -= set(rules.deny_origins)

        def allowance(key: str) -> api.Allowance:
            agent = core.name_ever_given(key)
            budget = rules.budget_of(agent)
            by_origin = spending.get(key, {})
            own = sum(by_origin.values())
            removed = not self._peers.is_own(key)
            own_left = 0 if removed else max(0, min(left, budget - own))
            return api.Allowance(agent, did(key), budget, own, own_left, by_origin, removed)

        everyone = dict.fromkeys([*self._peers.own_keys(), *spending])
        return api.Budget(
            enabled=rules.enabled,
            day=utc(day * DAY_SECONDS)[:10],
            max_sats_per_call=rules.max_sats_per_call,
            approval_threshold_sats=rules.approval_threshold_sats,
            allow_origins=sorted(origins | ({ANY_ORIGIN} & set(rules.allow_origins))),
            daily_budget_sats=rules.daily_budget_sats,
            spent_sats=spent,
            held_sats=sum(p.counted for p in pending if p.day == day),
            left_sats=left,
            payers=[allowance(key) for key in (everyone if self._oversees(caller) else [caller])],
        )

    def _oversees(self, caller: str) -> bool:
        return self._core.grants.allows(caller, Right.COMMAND)

    @GetSpending.handler
    async def _by_day(self, caller: str, asked: GetSpending) -> list[DaySpent]:
        days = range(store.today() - asked.days + 1, store.today() + 1)
        by_day = "SELECT day, sum(sats) FROM spending WHERE day >= ? GROUP BY day"
        spent = dict(await self._core.db.query(by_day, (days[0],)))
        return [DaySpent(utc(day * DAY_SECONDS)[:10], spent.get(day, 0)) for day in days]

    def resolve_urn(self, urn: Urn) -> str | None:
        known = urn.kind == "receipt" and store.named(self._core.db.reader, urn)
        return api.GetReceipt.route.path.format(urn=quote(str(urn), safe="")) if known else None
