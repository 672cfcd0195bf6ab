"""Who spent what and where, and what is left."""

from urllib.parse import quote

from agentbox.api import payments as api
from agentbox.config.payments import ANY_ORIGIN
from agentbox.errors import Forbidden, NotFound
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.identity.urn import Urn
from agentbox.mesh.peers import Peers
from agentbox.payments import book, policy
from agentbox.payments.history import serve_spending
from agentbox.payments.purse import Purse
from agentbox.runtime.core import Core
from agentbox.times import utc


class Reports:
    def __init__(self, core: Core, peers: Peers, purse: Purse) -> None:
        self._core, self._peers, self._purse = core, peers, purse
        core.operations.serve(api.ListReceipts, self._list)
        core.operations.serve(api.GetReceipt, self._get)
        core.operations.serve(api.GetBudget, self._budget)
        serve_spending(core)
        core.places["receipt"].append(self._place)

    async def _list(self, caller: str, asked: api.ListReceipts) -> list[api.Receipt]:
        payer = self._peers.resolve(asked.agent) if asked.agent else None
        if not self._oversees(caller):
            if payer not in (None, caller):
                raise Forbidden("An agent sees only its own receipts. Leave the agent out.")
            payer = caller
        found = await self._core.db.read(
            lambda db: book.page(db, payer, asked.key, asked.limit, asked.offset)
        )
        return [payment.receipt for payment in found]

    async def _get(self, caller: str, asked: api.GetReceipt) -> api.Receipt:
        payment = book.named(self._core.db.reader, Urn.parse(asked.urn.strip()))
        if payment and (payment.payer == caller or self._oversees(caller)):
            return payment.receipt
        raise NotFound("You have no such receipt. Its URN changes with its outcome; list them.")

    async def _budget(self, caller: str, _: api.GetBudget) -> api.Budget:
        core, rules, day = self._core, self._purse.policy, book.today()
        spending = book.spending(core.db.reader, day)
        spent = sum(sum(by_origin.values()) for by_origin in spending.values())
        left = max(0, rules.daily_budget_sats - spent)
        pending = book.unsettled(core.db.reader, "pending")
        origins = policy.named_origins(rules, self._purse.peer_origins) - set(rules.deny_origins)

        def allowance(key: str) -> api.Allowance:
            agent, by_origin = core.agent_name(key), spending.get(key, {})
            budget, own = rules.budget_of(agent), sum(by_origin.values())
            own_left = max(0, min(left, budget - own))
            return api.Allowance(agent, did(key), budget, own, own_left, by_origin)

        everyone = dict.fromkeys([*self._peers.own_keys(), *spending])
        return api.Budget(
            enabled=rules.enabled,
            day=utc(day * book.DAY_SECONDS)[:10],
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

    def _place(self, urn: Urn) -> str | None:
        known = book.named(self._core.db.reader, urn)
        return api.GetReceipt.route.path.format(urn=quote(str(urn), safe="")) if known else None
