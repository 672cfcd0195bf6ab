"""Whatever is lost or killed during a purchase, it is paid once and the books agree."""

import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import apsw
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from agentbox.api import payments as api
from agentbox.errors import Unavailable
from agentbox.identity.did import did
from tests.payments.support import (
    audit,
    buy,
    forward,
    fund,
    held,
    look_up_now,
    receipts,
    selling,
    spending,
    spent,
    wired,
)
from tests.support.box import BoxProcess, ThreadedBox, eventually
from tests.support.http_server import serving
from tests.support.long import THOROUGH, long

PRICE = 12
STEPS = ("ask", "asked", "pay", "serve", "paid", "close", "closed")


class World:
    """Two boxes, the wire between them, and one accident that waits for its step."""

    def __init__(self, stack, kind, **limits):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.wire, self.numbers = stack.enter_context(wired()), count()
        self.step, self.accident, self.broken = None, None, threading.Event()
        self.upstream = stack.enter_context(serving(self._serve))
        self.seller = kind(folder / "s", self.wire.public + selling(self.upstream.url, maps=PRICE))
        self.buyer = kind(folder / "b", spending(self.wire.url, **limits))
        for box in (self.seller, self.buyer):
            stack.callback(box.start().stop)
        self.wire.port, self.wire.passes = self.seller.port, self._passes
        self.agent = self.buyer.agent()

    def buy(self, key, path=""):
        return buy(self.buyer, f"{self.wire.url}/maps{path}", key)

    def buy_with_accident(self, key, step, accident, path=""):
        """From that step on nothing gets through, until the call has ended."""
        self.step, self.accident = step, accident
        try:
            with suppress(Unavailable):
                self.buy(key, path)
            return self.broken.is_set()
        finally:
            self.step = None
            self.broken.clear()

    def _passes(self, step):
        if step == self.step and not self.broken.is_set():
            self.broken.set()
            self.accident()
        # A buyer closes a key only when it has lost the answer.
        return not (self.broken.is_set() or (step == "paid" and self.step in ("close", "closed")))

    def _serve(self, request):
        self._passes("serve")
        return 500 if request.path == "/broken" else 200, next(self.numbers)

    def deliver_late(self):
        """What the wire held back arrives after all."""
        while self.wire.dropped:
            forward(self.seller.port, *self.wire.dropped.pop(0))


@pytest.fixture(scope="module")
def world():
    with ExitStack() as stack:
        world = World(stack, BoxProcess)
        fund(world.seller, world.agent, 1000)
        yield world


def accidents():
    """Each kill starts a process, so most of them are long."""
    for victim in ("reply", "buyer", "seller"):
        for step in STEPS:
            is_quick = victim == "reply" or step in ("serve", "paid")
            yield pytest.param(victim, step, marks=[] if is_quick else long)


@pytest.mark.parametrize(("victim", "step"), list(accidents()))
def test_a_purchase_that_is_cut_off_at_any_step_is_paid_exactly_once(world, victim, step):
    seller, buyer, key = world.seller, world.buyer, f"{victim}-{step}"
    before, box = held(seller, world.agent), getattr(world, victim, None)
    assert world.buy_with_accident(key, step, box.kill if box else lambda: None)
    if box:
        box.process.wait()
        box.start()

    result = eventually(lambda: (result := world.buy(key)).receipt.settled and result)
    world.deliver_late()
    assert (result.status, world.buy(key).text) == (200, result.text)
    assert held(seller, world.agent) == before - PRICE
    assert [r.outcome for r in buyer.call(api.ListReceipts(key=key))].count("paid") == 1
    assert spent(buyer) == audit(seller)["sales"] == 1000 - held(seller, world.agent)


def test_a_lost_answer_is_fetched_again_within_the_same_call(start_box, upstream, wire):
    seller = start_box(wire.public + selling(upstream.url, maps=PRICE))
    buyer, lost = start_box(spending(wire.url)), ["paid"]
    wire.port, wire.passes = seller.port, lambda step: not (step in lost and lost.pop())
    fund(seller, buyer.agent(), 100)
    assert buy(buyer, f"{wire.url}/maps").json()["answer"] == 1
    assert (lost, spent(buyer), held(seller, buyer.agent())) == ([], PRICE, 88)


def test_a_price_raised_after_the_challenge_is_not_paid(start_box, upstream, wire):
    seller = start_box(wire.public + selling(upstream.url, maps=PRICE))
    buyer = start_box(spending(wire.url))
    fund(seller, buyer.agent(), 100)
    seller.home.config.write_text(wire.public + selling(upstream.url, maps=40))
    wire.port, wire.passes = seller.port, lambda step: step != "pay" or seller.restart()
    assert buy(buyer, f"{wire.url}/maps").receipt.reason == "price-changed"
    assert (spent(buyer), held(seller, buyer.agent())) == (0, 100)


def test_a_seller_that_takes_no_signature_holds_no_budget(start_box, seller, wire):
    wire.port, buyer = seller.port, start_box(spending(wire.url))
    receipt = buy(buyer, f"{wire.url}/maps").receipt
    assert (receipt.outcome, spent(buyer)) == ("failed", 0)
    assert "public_urls" in receipt.message


class Purchases(RuleBasedStateMachine):
    """A crash is played by going back to the database as it was at that moment."""

    BUDGET = 5 * PRICE
    keys = st.sampled_from("abcdefgh")

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.world = World(self.stack, ThreadedBox, daily_budget_sats=self.BUDGET)
        self.credited, self.answers = 0, {}
        self.credit(3 * PRICE)

    @rule(sats=st.integers(1, 40))
    def credit(self, sats):
        fund(self.world.seller, self.world.agent, sats)
        self.credited += sats

    @rule(key=keys)
    def buy(self, key):
        if (result := self.world.buy(key, _path(key))).ok:
            assert self.answers.setdefault(key, result.text) == result.text

    @rule(key=keys, step=st.sampled_from(STEPS), victim=st.sampled_from(["", "buyer", "seller"]))
    def buy_with_accident(self, key, step, victim):
        box = getattr(self.world, victim, None)
        with closing(apsw.Connection(":memory:")) as moment:
            accident = (lambda: _copy(box, moment, back=False)) if box else lambda: None
            if self.world.buy_with_accident(key, step, accident, _path(key)) and box:
                box.stop()
                _copy(box, moment, back=True)
                box.start()

    @rule()
    def deliver_late(self):
        self.world.deliver_late()

    @invariant()
    def no_satoshi_appears_or_vanishes_and_the_budget_covers_all_that_was_taken(self):
        books = audit(self.world.seller)
        sold = books.get("sales", 0)
        assert books[did(self.world.agent.pubkey)] == self.credited - sold >= 0
        assert sold <= spent(self.world.buyer) <= self.BUDGET
        standing = [r.key for r in receipts(self.world.buyer) if r.outcome in ("paid", "pending")]
        assert len(standing) == len(set(standing))

    def teardown(self):
        with self.stack:
            buyer = self.world.buyer.restart()
            look_up_now(buyer)
            eventually(lambda: all(receipt.settled for receipt in receipts(buyer)))
            self.world.deliver_late()
            paid = [r.amount_sats for r in receipts(buyer) if r.outcome == "paid"]
            assert sum(paid) == spent(buyer) == audit(self.world.seller).get("sales", 0)


def _path(key):
    return "/broken" if key == "h" else f"/{key}"


def _copy(box, moment, *, back):
    with closing(apsw.Connection(str(box.home.database))) as disk:
        disk.set_busy_timeout(5000)
        source, target = (moment, disk) if back else (disk, moment)
        with target.backup("main", source, "main") as backup:
            backup.step()
        if back:  # A crash at that moment would not have left a later stamp.
            disk.execute("UPDATE stamp SET commits = commits + 1000000")


TestPurchases = Purchases.TestCase
TestPurchases.settings = settings(max_examples=6 if THOROUGH else 2, stateful_step_count=20)
