"""Pending payments and open deposits are looked up by jobs, which are safe to drop."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import msgspec
import pytest

from agentbox.api.access import CreateToken, RevokeToken
from agentbox.api.jobs import DropJob
from agentbox.api.payments import PayFetch
from agentbox.api.system import ListActivity
from agentbox.errors import Forbidden, Unauthorized
from agentbox.nostr.keys import SecretKey
from agentbox.payments import jobs
from agentbox.storage.migrate import migrate
from tests.payments.lightning import Fault
from tests.payments.support import buy, held, look_up_now, look_ups, receipts, spent
from tests.support.box import eventually


@pytest.fixture(autouse=True)
def only_when_told(monkeypatch):
    """No look-up comes due unless the test says so."""
    monkeypatch.setattr(jobs, "SHORTEST_WAIT_SECONDS", 600)


def pay_and_fail(method, act):
    if method == "pay_invoice":
        act()
    raise Fault("INTERNAL")


def be_sound(_, act):
    return act()


def open_deposit(box, key):
    return box.http("POST", "/v1/pay/deposit", key, '{"amount_sats": 30}').json()


def test_a_payment_that_settles_leaves_no_job(market):
    assert buy(market.box, market.url).ok
    assert look_ups(market.box) == []


def test_a_pending_payment_is_looked_up_at_its_time_until_it_settles(market, skip_ahead):
    market.wallet.behave = pay_and_fail
    buy(market.box, market.url)
    (first,) = look_ups(market.box)
    assert (first.kind, first.state) == ("look-up-payment", "scheduled")
    skip_ahead(601)
    eventually(lambda: look_ups(market.box)[0].id != first.id)

    market.wallet.behave = be_sound
    look_up_now(market.box)
    eventually(lambda: not look_ups(market.box))
    assert receipts(market.box)[0].outcome == "paid"


def test_a_payment_whose_job_is_dropped_holds_its_budget_and_its_key_pays_once(market):
    market.wallet.behave = pay_and_fail
    buy(market.box, market.url, "k1")
    market.box.call(DropJob(look_ups(market.box)[0].id))
    assert "no longer looks it up" in receipts(market.box)[0].message
    assert (buy(market.box, market.url, "k1").receipt.outcome, spent(market.box)) == ("pending", 31)

    market.wallet.behave = be_sound
    assert buy(market.box, market.url, "k1").text == "the goods"
    assert (market.wallet.calls.count("pay_invoice"), spent(market.box)) == (1, 21)


def test_a_payment_whose_call_is_cut_off_is_looked_up_and_holds_up_no_other(market):
    box, token = market.box, market.box.call(CreateToken("assistant"))
    market.wallet.behave = lambda _, act: act() and None
    with ThreadPoolExecutor() as pool:
        cut_off = pool.submit(box.call, PayFetch(market.url), token.token)
        eventually(lambda: market.wallet.msat < 1_000_000)
        box.call(RevokeToken(token.id))
        assert isinstance(cut_off.exception(), Forbidden | Unauthorized)
        market.wallet.behave = be_sound
        other = pool.submit(buy, box, f"{market.url}/other")
        look_up_now(box)
        assert other.result().ok
    assert [receipt.outcome for receipt in receipts(box)] == ["paid", "paid"]


def test_a_deposit_whose_job_is_dropped_is_reported_and_can_be_claimed(box, network, caplog):
    network.wallet(box)
    alice = SecretKey.generate()
    deposit = open_deposit(box, alice)
    network.wallet().pay_invoice(deposit["invoice"])
    box.call(DropJob(look_ups(box)[0].id))

    path = f"/v1/pay/deposit/{deposit['payment_hash']}"
    assert path in caplog.text
    logged = [event["payload"] for event in box.call(ListActivity()).events]
    about_it = [each for each in logged if deposit["payment_hash"] in each["object_urn"]]
    assert [each["outcome"] for each in about_it] == ["error"]
    assert [box.http("GET", path, alice).json()["balance_sats"] for _ in range(2)] == [30, 30]


def test_a_deposit_outlasts_a_wallet_that_is_down_and_its_job_shows_why(box, network):
    wallet = network.wallet(box)
    alice = SecretKey.generate()
    network.wallet().pay_invoice(open_deposit(box, alice)["invoice"])
    wallet.behave = pay_and_fail
    look_up_now(box)
    assert "INTERNAL" in eventually(lambda: look_ups(box)[0].error)

    wallet.behave = be_sound
    eventually(lambda: not look_ups(box))
    assert held(box, alice) == 30


def test_an_unpaid_deposit_is_looked_up_until_its_invoice_has_expired(box, network, skip_ahead):
    network.wallet(box)
    alice = SecretKey.generate()
    open_deposit(box, alice)
    (first,) = look_ups(box)
    look_up_now(box)
    eventually(lambda: look_ups(box)[0].id != first.id)
    skip_ahead(3600)
    eventually(lambda: not look_ups(box))
    assert held(box, alice) == 0


def test_what_format_1_left_open_gets_a_job(tmp_path):
    payments = [
        ("pending", {"wallet": "w"}),
        ("pending", {"sales_url": "u"}),
        ("pending", {}),
        ("paid", {"wallet": "w"}),
        ("pending-approval", {"sales_url": "u"}),
    ]
    with closing(apsw.Connection(str(tmp_path / "old.db"))) as db:
        migrate(db, to=1)
        for outcome, record in payments:
            row = outcome, msgspec.json.encode(record)
            db.execute("INSERT INTO payments VALUES (NULL, '', '', ?, '', NULL, NULL, ?)", row)
        for state in ("open", "credited"):
            db.execute("INSERT INTO deposits VALUES (?1, '', '', '', '', 1, 0, 0, ?1)", (state,))
        migrate(db)
        rows = db.execute("SELECT kind, subject, lane, payload FROM jobs ORDER BY id").fetchall()
    owed = [jobs.LookUpPayment(1), jobs.LookUpPayment(2), jobs.LookUpDeposit("open")]
    assert rows == [(job.kind, job.subject, job.lane, msgspec.json.encode(job)) for job in owed]
