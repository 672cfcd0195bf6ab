"""Finishing what a crash, a lost answer or a slow wallet left open."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from agentbox.background import Background, every
from agentbox.core.core import Core, Part
from agentbox.payments.buying import store
from agentbox.payments.buying.spending import Purse
from agentbox.payments.buying.store import Payment
from agentbox.payments.selling import sales
from agentbox.payments.selling.deposits import Deposits
from agentbox.payments.selling.paywall import Till

ROUND_SECONDS = 5

log = logging.getLogger(__name__)


def is_due(round_number: int, age: float) -> bool:
    """Each round for a minute, then ever less often, down to every 256th."""
    return round_number % (1 << min((int(max(age, 0)) // 60).bit_length(), 8)) == 0


class Upkeep(Part):
    def __init__(self, core: Core, purse: Purse, till: Till, deposits: Deposits) -> None:
        self._core, self._purse, self._till, self._deposits = core, purse, till, deposits
        self._rounds, self._tasks = count(), Background()
        self._asking: set[object] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        core = self._core
        await self._till.refund_unanswered()
        for name, own in self._purse.policy.agents.items():
            if own.daily_budget_sats is not None and name not in core.agents():
                log.warning("payments.consumer.agents.%s names no agent, so it limits none", name)
        async with self._tasks:
            self._tasks.start(every(ROUND_SECONDS, self._round))
            self._tasks.start(every(600, lambda: core.db.write(sales.forget_old)))
            yield

    async def _round(self) -> None:
        await self._till.refund_unanswered()
        number, now = next(self._rounds), time.time()
        for payment in store.unsettled(self._core.db.reader, "pending"):
            if (payment.sales_url or payment.wallet) and is_due(number, now - payment.created_at):
                self._ask_once(payment.seq, partial(self._look_up, payment))
        for deposit in self._deposits.waiting():
            if is_due(number, now - deposit.created_at):
                self._ask_once(deposit.payment_hash, partial(self._deposits.check, deposit))

    def _ask_once(self, name: object, ask: Callable[[], Awaitable[None]]) -> None:
        async def asking() -> None:
            try:
                await ask()
            finally:
                self._asking.remove(name)

        if name not in self._asking:
            self._asking.add(name)
            self._tasks.start(asking())

    async def _look_up(self, payment: Payment) -> None:
        async with self._purse.turn(payment):
            await self._purse.look_up(store.numbered(self._core.db.reader, payment.seq))
