import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from nostr_sdk import Event

from agentbox.api import payments as api
from agentbox.api.access import CreateToken, RevokeToken
from agentbox.api.agents import AddAgent
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.system import ListActivity
from agentbox.client import Client, pay_fetch
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound, Unprocessable
from agentbox.identity.did import did
from tests.mesh.support import enrol
from tests.payments.support import audit, buy, fund, held, receipts, selling, spending, spent
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone


@long
def test_an_agent_buys_waits_for_the_phone_and_is_denied_and_all_books_agree(start_box, upstream):
    seller = start_box(selling(upstream.url, maps=12, dear=60, luxury=101), process=True)
    buyer = start_box(spending(), process=True)
    enrol(seller=seller, buyer=buyer)
    agent, phone = fund(seller, buyer.agent(), 500), Phone(buyer)
    token = buyer.call(CreateToken("assistant")).token

    with Client(buyer.url, token) as box, ThreadPoolExecutor() as pool:
        cheap = pay_fetch(f"{seller.url}/maps/tile?z=3", box=box)
        waiting = pool.submit(pay_fetch, f"{seller.url}/dear", box=box, wait_seconds=60)
        request = phone.told("Pay 60 sats")
        assert f"GET {seller.url}/dear" in request
        assert not waiting.done()
        assert held(seller, agent) == 488
        phone.ask(f"/approve {request.split('/approve ')[1].split()[0]}")
        dear = waiting.result()
        denied = pay_fetch(f"{seller.url}/luxury", box=box)

    assert cheap.json() == {"answer": 1, "path": "/tile?z=3"}
    assert (dear.status, dear.receipt.outcome) == (200, "paid")
    assert (denied.status, denied.json()["error"]) == (402, "exceeds-per-call-cap")
    listed = buyer.cli_json("receipts")
    assert [(r["outcome"], r["amount_sats"]) for r in listed] == [
        ("denied", 101),
        ("paid", 60),
        ("paid", 12),
    ]
    assert audit(seller) == {"credits": -500, "sales": 72, did(agent.pubkey): 428}
    budget = buyer.cli_json("budget")
    assert (budget["spent_sats"], budget["left_sats"]) == (72, 928)
    assert budget["payers"][1]["by_origin"] == {seller.url: 72}
    for receipt in listed[1:]:
        signed = Event.from_json(json.dumps(receipt["seller_receipt"]))
        assert signed.verify()
        assert signed.author().to_hex() == seller.operator.pubkey
        assert ["price", str(receipt["amount_sats"])] in receipt["seller_receipt"]["tags"]


@long
def test_200_concurrent_purchases_against_a_budget_for_50_buy_exactly_50(
    start_box, seller, upstream
):
    buyer = start_box(spending(seller.url, daily_budget_sats=50 * 12))
    agent = fund(seller, buyer.agent(), 10_000)
    with ThreadPoolExecutor(200) as pool:
        results = list(pool.map(lambda _: buy(buyer, f"{seller.url}/maps"), range(200)))

    assert sorted(r.receipt.reason or "" for r in results) == [""] * 50 + 150 * [
        "daily-budget-exceeded"
    ]
    assert len(upstream.requests) == 50
    assert spent(buyer) == 10_000 - held(seller, agent) == 600
    assert len(receipts(buyer)) == 200


def test_concurrent_calls_with_one_key_pay_once_and_all_get_that_answer(buyer, seller, upstream):
    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(lambda _: buy(buyer, f"{seller.url}/maps", "k1"), range(20)))

    assert {(result.status, result.text, result.receipt.urn) for result in results} == {
        (200, results[0].text, results[0].receipt.urn)
    }
    assert (len(upstream.requests), spent(buyer), held(seller, buyer.agent())) == (1, 12, 488)


def test_a_key_cannot_be_reused_for_another_request(buyer, seller):
    buy(buyer, f"{seller.url}/maps", "k1", method="POST", text="a")
    with pytest.raises(Conflict, match="stands for another payment"):
        buy(buyer, f"{seller.url}/maps", "k1", method="POST", text="b")
    assert spent(buyer) == 12


def test_a_box_with_no_policy_pays_nothing(start_box, seller):
    buyer = start_box()
    enrol(seller=seller, buyer=buyer)
    fund(seller, buyer.agent(), 100)
    result = buy(buyer, f"{seller.url}/maps")
    assert (result.status, result.json()["error"]) == (402, "consumer-payments-disabled")
    assert held(seller, buyer.agent()) == 100


def test_a_restored_box_pays_nothing_until_it_is_resumed(buyer, seller):
    buyer.home.hold.touch()
    payer = buyer.restart().operator.pubkey
    assert buy(buyer, f"{seller.url}/maps", "k1").receipt.reason == "on-hold"
    assert buyer.call(api.PayReward("r", payer, payer, 1)).reason == "on-hold"
    buyer.cli("resume")
    assert buy(buyer, f"{seller.url}/maps", "k1").ok


def test_what_is_free_comes_back_unchanged_with_no_receipt(buyer, seller, upstream):
    result = buy(buyer, f"{seller.url}/free/status/404", method="POST", base64="AP8=")
    assert (result.status, result.receipt, receipts(buyer)) == (404, None, [])
    assert upstream.requests[0].body == b"\x00\xff"


def test_an_agent_reaches_no_origin_that_the_operator_has_not_allowed(buyer, upstream):
    assert buy(buyer, upstream.url).receipt.reason == "origin-not-allowed"
    with pytest.raises(Forbidden, match="private network"):
        buy(buyer, upstream.url, agent=None)
    assert upstream.requests == []


def test_a_denied_origin_is_not_paid_though_it_is_a_peer(start_box, seller):
    buyer = start_box(spending(deny_origins=[f"{seller.url.upper()}/"]))
    enrol(seller=seller, buyer=buyer)
    assert buy(buyer, f"{seller.url}/maps", agent=None).receipt.reason == "origin-denied"


def test_an_agents_budget_holds_it_back_and_not_the_others(start_box, seller):
    own = "[payments.consumer.agents.assistant]\ndaily_budget_sats = 24\n"
    buyer = start_box(spending(seller.url, agent_daily_budget_sats=12) + own)
    buyer.call(AddAgent("scout"))
    for key in (buyer.agent(), buyer.agent("scout"), buyer.operator):
        fund(seller, key, 100)

    for agent, allowed in {"assistant": 2, "scout": 1, None: 3}.items():
        reasons = [buy(buyer, f"{seller.url}/maps", agent=agent).receipt.reason for _ in range(3)]
        assert reasons == [None] * allowed + ["agent-budget-exceeded"] * (3 - allowed)


def test_the_budget_survives_a_restart_and_renews_at_midnight(start_box, seller, skip_ahead):
    buyer = start_box(spending(seller.url, daily_budget_sats=12))
    fund(seller, buyer.agent(), 100)
    assert buy(buyer, f"{seller.url}/maps").ok
    assert buy(buyer.restart(), f"{seller.url}/maps").receipt.reason == "daily-budget-exceeded"
    skip_ahead(86400)
    assert buy(buyer, f"{seller.url}/maps").ok


def test_a_failed_handler_costs_neither_balance_nor_budget(buyer, seller):
    result = buy(buyer, f"{seller.url}/maps/status/500")
    assert (result.status, result.receipt.outcome, result.receipt.reason) == (
        500,
        "failed",
        "refunded",
    )
    assert (spent(buyer), held(seller, buyer.agent())) == (0, 500)


def test_a_key_that_failed_for_lack_of_funds_buys_once_they_are_there(buyer, seller):
    failed = buy(buyer, f"{seller.url}/maps", "k1", agent=None).receipt
    assert (failed.reason, spent(buyer)) == ("insufficient-balance", 0)
    fund(seller, buyer.operator, 12)
    assert buy(buyer, f"{seller.url}/maps", "k1", agent=None).receipt.idempotency_key == "k1~2"
    assert [r.outcome for r in receipts(buyer)] == ["paid", "failed"]


def test_a_pending_approval_survives_a_restart_and_is_spent_once(buyer, seller):
    waiting = buy(buyer, f"{seller.url}/dear", "k1")
    assert (waiting.status, waiting.json()["error"], spent(buyer)) == (402, "pending-approval", 0)
    assert buy(buyer.restart(), f"{seller.url}/dear", "k1").receipt == waiting.receipt
    buyer.call(DecideApproval(waiting.receipt.approval, "approve"))

    assert buy(buyer, f"{seller.url}/dear", "k2").receipt.outcome == "pending-approval"
    assert buy(buyer.restart(), f"{seller.url}/dear", "k1").ok
    assert buy(buyer, f"{seller.url}/dear", "k1").ok
    assert (spent(buyer), held(seller, buyer.agent())) == (60, 440)


def test_an_agent_cannot_approve_its_own_purchase(buyer, seller):
    waiting = buy(buyer, f"{seller.url}/dear").receipt
    with pytest.raises(Forbidden):
        buyer.call(DecideApproval(waiting.approval, "approve"), buyer.agent())


@pytest.mark.parametrize("ending", ["rejected", "expired"])
def test_a_no_or_no_answer_is_final_for_that_key(buyer, seller, skip_ahead, ending):
    waiting = buy(buyer, f"{seller.url}/dear", "k1").receipt
    if ending == "rejected":
        buyer.call(DecideApproval(waiting.approval, "reject", "too dear"))
    else:
        skip_ahead(3601)
    eventually(lambda: receipts(buyer)[0].outcome == "denied")

    assert buy(buyer, f"{seller.url}/dear", "k1").receipt.reason == f"approval-{ending}"
    assert buyer.call(ListApprovals()).count == 0


def test_a_purchase_is_denied_when_its_request_ends_with_the_token_that_made_it(buyer, seller):
    token = buyer.call(CreateToken("assistant"))
    buyer.call(api.PayFetch(f"{seller.url}/dear", key="k1", wait_seconds=0), token.token)
    buyer.call(RevokeToken(token.id))
    eventually(lambda: receipts(buyer)[0].reason == "approval-withdrawn")
    assert buy(buyer, f"{seller.url}/dear", "k1").receipt.outcome == "pending-approval"


def test_an_approval_does_not_cover_a_price_raised_since(buyer, seller, upstream):
    waiting = buy(buyer, f"{seller.url}/dear", "k1").receipt
    buyer.call(DecideApproval(waiting.approval, "approve"))
    seller.home.config.write_text(selling(upstream.url, dear=90))
    seller.restart()

    again = buy(buyer, f"{seller.url}/dear", "k1").receipt
    assert (again.outcome, again.amount_sats) == ("pending-approval", 90)
    assert again.approval != waiting.approval
    assert receipts(buyer) == [again]
    assert held(seller, buyer.agent()) == 500


def test_every_attempt_has_an_activity_and_a_name_that_resolves(buyer, seller):
    made = [buy(buyer, seller.url + p).receipt for p in ("/maps", "/dear", "/luxury")]
    made.append(buy(buyer, f"{seller.url}/maps/status/503").receipt)
    logged = {e["payload"]["activity_urn"]: e["payload"] for e in buyer.call(ListActivity()).events}

    assert [r.outcome for r in made] == ["paid", "pending-approval", "denied", "failed"]
    for receipt in made:
        assert logged[receipt.activity]["object_urn"] == receipt.urn
        place = buyer.http("GET", f"/v1/uri/{receipt.urn}", buyer.operator).headers["Location"]
        assert buyer.http("GET", place, buyer.operator).json()["key"] == receipt.key


def test_an_agent_sees_only_its_own_receipts_and_cannot_touch_the_ledger(buyer, seller):
    operators, agent = buy(buyer, f"{seller.url}/luxury", agent=None).receipt, buyer.agent()
    assert buyer.call(api.ListReceipts(), agent) == []
    assert [p.agent for p in buyer.call(api.GetBudget(), agent).payers] == ["assistant"]
    with pytest.raises(NotFound):
        buyer.call(api.GetReceipt(operators.urn), agent)
    for forbidden in (
        api.ListReceipts("operator"),
        api.CreditAccount(agent.pubkey, 1),
        api.PayReward("k", agent.pubkey, agent.pubkey, 1),
    ):
        with pytest.raises(Forbidden):
            buyer.call(forbidden, agent)


def test_an_agents_request_that_holds_a_secret_is_not_sent(buyer, seller, upstream):
    with pytest.raises(Unprocessable, match="privacy filter"):
        buy(buyer, f"{seller.url}/free", method="POST", text=buyer.operator.secret.hex())
    assert upstream.requests == []


@pytest.mark.parametrize(
    "bad",
    [
        {"url": "file:///etc/hostname"},
        {"url": "maps"},
        {"url": "http://user:password@127.0.0.1:{port}/free"},
        {"headers": {"X-A": "1\r\nX-B: 2"}},
        {"headers": {"X A": "1"}},
        {"base64": "!"},
        {"base64": "AA==", "text": "a"},
        {"key": "a/../b"},
        {"key": "k1~2"},
        {"key": "k1\n"},
        {"method": "CONNECT"},
    ],
    ids=str,
)
def test_a_malformed_request_is_refused_before_anything_is_sent(box, upstream, bad):
    url = bad.get("url", upstream.url).format(port=upstream.server_port)
    with pytest.raises(Invalid):
        buy(box, **bad | {"url": url})
    assert upstream.requests == []


def test_a_reward_is_credited_once_under_the_policy(buyer, seller):
    worker = seller.agent()
    reward = api.PayReward("decision-1", buyer.agent().pubkey, worker.pubkey, 40)
    first = buyer.call(reward)
    assert buyer.restart().call(reward) == first
    assert (first.outcome, held(buyer, worker), spent(buyer)) == ("paid", 40, 40)

    large = api.PayReward("decision-2", buyer.operator.pubkey, worker.pubkey, 70)
    buyer.call(DecideApproval(buyer.call(large).approval, "approve"))
    assert buyer.call(large).outcome == "paid"
    over = api.PayReward("decision-3", buyer.operator.pubkey, worker.pubkey, 101)
    assert buyer.call(over).reason == "exceeds-per-call-cap"
    assert audit(buyer) == {"rewards": -110, did(worker.pubkey): 110}
