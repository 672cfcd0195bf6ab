"""A budget is a ceiling, fees included, and a key pays once, whatever the wallet reports."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbox.api import payments as api
from agentbox.nostr.keys import SecretKey
from tests.mesh.support import enrol
from tests.payments.lightning import Fault, l402_seller
from tests.payments.support import buy, receipts, spending, spent
from tests.support.long import THOROUGH

DAY = 86400
UNSURE = ["pending", "expired", "no state", "NOT_FOUND", "INTERNAL", "RATE_LIMITED"]


class SlowRoutes:
    """Keeps a wallet's payments on their way until `land`. Meanwhile it answers as it is told.

    A word in capitals is an error's code. Any other is a state, or for `answer` an empty result.
    """

    def __init__(self, wallet, answer="INTERNAL", shows="pending"):
        self.answer, self.shows = answer, shows
        self.in_flight, self.failed = [], set()
        self._wallet = wallet
        self._pay, self._look_up = wallet.pay_invoice, wallet.lookup_invoice
        wallet.pay_invoice, wallet.lookup_invoice = self.pay, self.look_up

    def pay(self, invoice):
        if self.answer == "at once":
            return self._pay(invoice)
        self.in_flight.append(invoice)
        if self.answer.isupper():
            raise Fault(self.answer)
        return {}

    def look_up(self, payment_hash):
        if payment_hash in self.failed:
            return {"state": "failed"}
        if payment_hash not in map(self._hash, list(self.in_flight)):
            return self._look_up(payment_hash)
        if self.shows.isupper():
            raise Fault(self.shows)
        return {} if self.shows == "no state" else {"state": self.shows}

    def land(self, *, paid=True):
        for invoice in list(self.in_flight):
            if paid:
                self._pay(invoice)
            else:
                self.failed.add(self._hash(invoice))
            self.in_flight.remove(invoice)

    def _hash(self, invoice):
        return self._wallet.network.invoices[invoice]["payment_hash"]


@pytest.fixture(autouse=True)
def morning(skip_ahead):
    """No test here meets midnight unless it means to."""
    skip_ahead(DAY - time.time() % DAY + 3600)


def at_once(count, act):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(act, range(count)))


def taken(wallet):
    return 100_000 - wallet.msat // 1000


@pytest.mark.parametrize("purpose", ["fetch", "reward", "top-up"])
def test_twenty_payments_at_once_with_large_fees_stay_within_the_budget(
    start_box, seller, network, purpose
):
    with l402_seller(network, 10_000) as shop:
        box = start_box(spending(shop.url, "*"))
        enrol(seller=seller, buyer=box)
        network.wallet(seller)
        wallet = network.wallet(box, sats=100_000, fee_msat=200_000)
        keys = box.operator.pubkey, SecretKey.generate().pubkey
        pay = {
            "fetch": lambda n: buy(box, f"{shop.url}/{n}").receipt,
            "reward": lambda n: box.call(api.PayReward(f"k{n}", *keys, 10, shop.issue())),
            "top-up": lambda n: box.call(api.TopUp("seller", 10, f"k{n}")),
        }
        reasons = [receipt.reason for receipt in at_once(20, pay[purpose])]
    assert (taken(wallet), spent(box)) == (840, 840)
    assert reasons.count("daily-budget-exceeded") == 16


def test_an_agents_budget_covers_fees_too(start_box, network):
    with l402_seller(network, 10_000) as shop:
        box = start_box(spending(shop.url, daily_budget_sats=50_000, agent_daily_budget_sats=500))
        wallet = network.wallet(box, sats=100_000, fee_msat=200_000)
        at_once(10, lambda n: buy(box, f"{shop.url}/{n}"))
    assert taken(wallet) == 420


def test_a_payment_needs_room_for_the_fee_that_wallets_allow_themselves(start_box, network):
    with l402_seller(network) as shop:
        box = start_box(spending(shop.url, daily_budget_sats=100))
        wallet = network.wallet(box, sats=100_000, fee_msat=10_000)
        shop.issue = lambda: network.invoice(40_000)
        assert buy(box, f"{shop.url}/a").ok
        shop.issue = lambda: network.invoice(41_000)
        assert "51 sats with its possible fee" in buy(box, f"{shop.url}/b").receipt.message
    assert taken(wallet) == 50


@pytest.mark.parametrize("earlier_payments", [0, 1])
def test_only_one_payment_meets_a_fee_that_is_over_the_whole_budget(market, earlier_payments):
    for _ in range(earlier_payments):
        assert buy(market.box, market.url).ok
    market.wallet.msat, market.wallet.fee_msat = 10**8, 1_200_000
    results = at_once(20, lambda n: buy(market.box, f"{market.url}/{n}"))
    assert (sum(result.ok for result in results), taken(market.wallet)) == (1, 1221)


@pytest.mark.parametrize(
    ("budget", "earlier_fee", "overlapping"),
    [
        (50_000, "none", 1),
        (50_000, "not reported", 1),
        (50_000, "of another wallet", 1),
        (50_000, 0, 6),
        (1000, 0, 1),
        (2000, 0, 3),
        (2000, 900, 2),
    ],
)
def test_payments_overlap_only_if_the_fees_that_the_wallet_reported_leave_room(
    start_box, network, skip_ahead, budget, earlier_fee, overlapping
):
    with l402_seller(network) as shop:
        box = start_box(spending(shop.url, daily_budget_sats=budget))
        wallet = network.wallet(box, fee_msat=900_000 if earlier_fee == 900 else 0)
        if earlier_fee == "not reported":
            wallet.behave = lambda _, act: act() | {"fees_paid": None}
        if earlier_fee != "none":
            assert buy(box, f"{shop.url}/yesterday").ok
        skip_ahead(DAY)
        routes = SlowRoutes(network.wallet(box) if earlier_fee == "of another wallet" else wallet)
        reasons = [got.receipt.reason for got in at_once(6, lambda n: buy(box, f"{shop.url}/{n}"))]
    assert len(routes.in_flight) == overlapping
    assert reasons.count("fees-unknown") == 6 - overlapping


@pytest.mark.parametrize(
    ("silent_in", "fee"), [(["pay_invoice"], 3), (["pay_invoice", "lookup_invoice"], 10)]
)
def test_a_fee_that_is_not_reported_is_looked_up_or_counted_as_reserved(market, silent_in, fee):
    market.wallet.fee_msat = 3000
    market.wallet.behave = lambda m, act: act() | ({"fees_paid": None} if m in silent_in else {})
    assert (buy(market.box, market.url).receipt.fee_sats, spent(market.box)) == (fee, 21 + fee)


@pytest.mark.parametrize("shows", UNSURE)
def test_a_payment_on_its_way_is_not_made_again_whatever_the_wallet_calls_it(
    market, skip_ahead, shows
):
    routes = SlowRoutes(market.wallet, shows=shows)
    assert buy(market.box, market.url, "k1").receipt.outcome == "pending"
    skip_ahead(14 * DAY)
    assert buy(market.box.restart(), market.url, "k1").receipt.outcome == "pending"
    routes.land()
    assert buy(market.box, market.url, "k1").text == "the goods"
    assert market.wallet.calls.count("pay_invoice") == 1


@pytest.mark.parametrize(("shows", "payments"), [("expired", 2), ("NOT_FOUND", 2), ("pending", 1)])
def test_after_three_weeks_only_the_wallets_word_keeps_a_payment_open(
    market, skip_ahead, shows, payments
):
    SlowRoutes(market.wallet, shows=shows)
    buy(market.box, market.url, "k1")
    skip_ahead(21 * DAY + 60)
    buy(market.box, market.url, "k1")
    assert market.wallet.calls.count("pay_invoice") == payments


def test_a_payment_that_was_called_failed_and_then_arrived_is_not_made_again(market):
    routes = SlowRoutes(market.wallet, shows="failed")
    assert buy(market.box, market.url, "k1").receipt.outcome == "failed"
    routes.shows = "pending"
    assert buy(market.box, market.url, "k1").receipt.outcome == "pending"
    routes.land()
    assert buy(market.box, market.url, "k1").text == "the goods"
    assert (market.wallet.calls.count("pay_invoice"), spent(market.box)) == (1, 21)


@pytest.mark.parametrize("seed", range(8 if THOROUGH else 3))
def test_no_wallet_makes_a_key_pay_twice_or_the_books_wrong(start_box, network, skip_ahead, seed):
    chance, budget = random.Random(seed), 1000
    fee = chance.choice([0, 3, 10, 60, 200, 450])
    with l402_seller(network) as shop:
        box = start_box(spending(shop.url, daily_budget_sats=budget))
        wallet = network.wallet(box, sats=100_000, fee_msat=1000 * fee)
        routes = SlowRoutes(wallet)

        def buy_some(numbers):
            at_once(len(numbers), lambda n: buy(box, f"{shop.url}/{numbers[n]}", f"k{numbers[n]}"))

        for _ in range(8):
            routes.answer = chance.choice(["at once", "empty", "INTERNAL", "OTHER", "TIMEOUT"])
            routes.shows = chance.choice(UNSURE)
            buy_some(chance.choices(range(8), k=5))
            skip_ahead(chance.choice([0, 1500]))
            if chance.random() < 0.5:
                routes.land(paid=chance.random() < 0.7)
            if chance.random() < 0.2:
                box.restart()
        routes.land()
        routes.answer = "at once"
        for _ in range(2):
            buy_some(range(8))

    settled = [bill for bill in network.invoices.values() if bill["payer"] is wallet]
    paths = {payment_hash: path for path, payment_hash in shop.tokens.values()}
    bought = sorted(paths[bill["payment_hash"]] for bill in settled)
    assert bought and len(bought) == len(set(bought))
    assert bought == sorted(f"/{r.key[1:]}" for r in receipts(box) if r.outcome == "paid")
    assert spent(box) == taken(wallet) <= budget
