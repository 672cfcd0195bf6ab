"""Sellers that are not boxes of this kind: the original ones, foreign ones, and dishonest ones."""

import json
from base64 import b64decode, b64encode

import pytest

from agentbox.api import payments as api
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from agentbox.payments import seller_receipt
from tests.mesh.support import enrol
from tests.payments.support import buy, fund, held, spending, spent
from tests.support.http_server import serving

SATS = {"X-Pay-Currency": "sats"}
CHALLENGE = {"cost_sats": 12, "deposit_endpoint": "/v1/pay/deposit"}


def signed(request):
    header = request.headers.get("Authorization", "")
    return json.loads(b64decode(header[6:])) if header.startswith("Nostr ") else None


def original(unsigned, answer=(200, b"goods", {"X-Cost": "30"})):
    return serving(lambda request: answer if signed(request) else unsigned)


@pytest.mark.parametrize("unsigned", [(401, b""), (402, CHALLENGE, SATS)], ids=["401", "402"])
def test_an_original_seller_is_signed_for_only_with_the_whole_cap_reserved(start_box, unsigned):
    with original(unsigned) as seller:
        limits = {"daily_budget_sats": 129, "approval_threshold_sats": 100}
        buyer = start_box(spending(seller.url, **limits))
        first, second = buy(buyer, seller.url, "k1"), buy(buyer, seller.url)
        repeated = buy(buyer, seller.url, "k1")

    assert (first.text, first.receipt.amount_sats, spent(buyer)) == ("goods", 30, 30)
    assert second.receipt.reason == "daily-budget-exceeded"
    assert (repeated.json()["error"], repeated.receipt) == ("not-delivered", first.receipt)
    signers = [event["pubkey"] for event in map(signed, seller.requests) if event]
    assert signers == [buyer.agent().pubkey]


def test_a_price_that_is_not_named_needs_the_approval_that_the_cap_would(start_box):
    with original((401, b"")) as seller:
        receipt = buy(start_box(spending(seller.url)), seller.url).receipt
    assert (receipt.outcome, receipt.amount_sats) == ("pending-approval", 100)


@pytest.mark.parametrize(
    ("answer", "outcome", "cost"),
    [
        ((402, CHALLENGE, SATS), "failed", 0),
        ((500, b"", {"X-Cost": "12"}), "paid", 12),
        ((502, b""), "pending", 100),
        ((200, b"", {"Content-Length": 9}), "pending", 100),
    ],
)
def test_an_original_sellers_budget_returns_only_when_failure_is_certain(
    start_box, answer, outcome, cost
):
    with original((402, CHALLENGE, SATS), answer) as seller:
        buyer = start_box(spending(seller.url))
        assert (buy(buyer, seller.url, "k1").receipt.outcome, spent(buyer)) == (outcome, cost)
        if cost:
            buy(buyer.restart(), seller.url, "k1")
    assert sum(map(bool, map(signed, seller.requests))) == 1


def test_nothing_merely_private_is_paid_for_and_no_payment_api_is_signed_for(start_box, seller):
    with original((401, b"")) as other:
        buyer = start_box(spending(seller.url, other.url, approval_threshold_sats=100))
        enrol(seller=seller, buyer=buyer)
        private = buy(buyer, seller.pod)
        own_login = buy(buyer, other.url, headers={"Authorization": "Basic eDp5"})
        withdrawal = buy(buyer, f"{other.url}/v1/%70ay/withdraw", method="POST")

    assert [(r.status, r.receipt) for r in (private, own_login)] == [(403, None), (401, None)]
    assert withdrawal.receipt.reason == "not-for-sale"
    assert not any(map(signed, other.requests))


def test_policy_applies_to_the_origin_that_asks_and_only_it_gets_the_proof(start_box, seller):
    with serving(lambda _: (302, b"", {"Location": f"{seller.url}/maps"})) as signpost:
        wary, buyer = (
            start_box(spending(signpost.url)),
            start_box(spending(signpost.url, seller.url)),
        )
        refused = buy(wary, signpost.url).receipt
        fund(seller, buyer.agent(), 12)
        bought = [buy(buyer, signpost.url, "k1") for _ in range(2)]

    assert (refused.reason, refused.origin) == ("origin-not-allowed", seller.url)
    assert [(r.status, r.receipt.origin) for r in bought] == [(200, seller.url)] * 2
    assert not any(map(signed, signpost.requests))
    assert held(seller, buyer.agent()) == 0


def test_the_callers_credentials_do_not_follow_a_redirect_elsewhere(start_box, upstream):
    with serving(lambda _: (307, b"", {"Location": upstream.url})) as signpost:
        buyer = start_box(spending(signpost.url, upstream.url))
        headers = {"Authorization": "Basic eDp5", "X-Key": "1", "Accept": "a/b", "Host": "other"}
        assert buy(buyer, signpost.url, headers=headers).ok
    assert signpost.requests[0].headers["Host"] == signpost.url.removeprefix("http://")
    seen = {name.lower() for name in upstream.requests[0].headers}
    assert seen == {"host", "accept", "accept-encoding", "user-agent"}


def test_x402_and_the_unknown_are_declined_with_a_reason(start_box):
    entry = {"scheme": "exact", "network": "eip155:8453", "amount": "900", "asset": "0xa0"}
    header = b64encode(json.dumps({"x402Version": 2, "accepts": [entry]}).encode()).decode()
    answers = {
        "/x402": (402, b"", {"PAYMENT-REQUIRED": header}),
        "/plain": (402, b"pay up"),
        "/endless": (402, bytes(200_000), {"Content-Length": 10**9}),
    }
    with serving(lambda request: answers[request.path]) as seller:
        buyer = start_box(spending(seller.url))
        x402, plain, endless = (buy(buyer, seller.url + path).json() for path in answers)

    assert (x402["error"], x402["scheme"]) == ("rail-not-available", "x402")
    assert "900 units of 0xa0 on eip155:8453" in x402["message"]
    assert plain["error"] == endless["error"] == "unrecognised-scheme"
    assert "body-too-large" in endless["message"]


@pytest.mark.parametrize("lie", ["signer", "key", "price"])
def test_a_receipt_that_is_not_the_sellers_word_on_this_purchase_settles_nothing(start_box, lie):
    owner = SecretKey.generate()
    entry = {"scheme": "agentbox-ledger", "amount": 12, "pay_to": did(owner.pubkey)}

    def respond(request):
        if not (event := signed(request)):
            return 402, {"accepts": [entry | {"sales": "/v1/pay/sales"}]}
        outcome, key = "paid" if lie == "price" else "void", "k2" if lie == "key" else "k1"
        sale = seller_receipt.Sale(event["pubkey"], key, outcome, 1, "", event["pubkey"], 1)
        signer = SecretKey.generate() if lie == "signer" else owner
        receipt = seller_receipt.sign_receipt(signer, sale)
        return 200, b"", {seller_receipt.HEADER: seller_receipt.to_header(receipt)}

    with serving(respond) as seller:
        buyer = start_box(spending(seller.url))
        assert buy(buyer, seller.url, "k1").receipt.outcome == "pending"
    assert buyer.call(api.GetBudget()).held_sats == 12


def test_a_seller_cannot_aim_a_signed_look_up_at_another_origin(start_box, upstream):
    entry = {"scheme": "agentbox-ledger", "amount": 12, "pay_to": did("ab" * 32)}
    challenge = {"accepts": [entry | {"sales": f"{upstream.url}/v1/pay/sales"}]}
    with original((402, challenge), (302, b"", {"Location": upstream.url})) as seller:
        assert buy(start_box(spending(seller.url, upstream.url)), seller.url).status == 302
    assert upstream.requests == []
