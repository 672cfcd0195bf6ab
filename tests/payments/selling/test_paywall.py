import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api import payments as api
from agentbox.api.agents import AddAgent
from agentbox.api.mesh import RemovePeer
from agentbox.config.payments import SaleRoute
from agentbox.errors import AgentboxError, Conflict
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from agentbox.payments.selling import proxy, sales
from agentbox.storage.connection import opened
from tests.mesh.support import enrol
from tests.payments.support import (
    agreeing,
    audit,
    buy,
    forward,
    fund,
    held,
    selling,
    spending,
    verdict,
)
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.outside import vectors


@pytest.fixture
def alice(seller):
    return fund(seller, SecretKey.generate(), 100)


def test_the_challenge_keeps_the_legacy_fields_byte_for_byte(start_box, upstream):
    legacy = vectors("pay402/b2-legacy-bytes.json")
    seller = start_box(selling(upstream.url, maps=100))
    answer = seller.http("GET", "/maps", fund(seller, SecretKey.generate(), 30))

    before_accepts = json.dumps(legacy["body"], separators=(",", ":"))[:-1]
    assert answer.status_code == 402
    assert answer.text.startswith(before_accepts + ',"accepts":[{"scheme":"agentbox-ledger"')
    assert {name: answer.headers[name] for name in legacy["headers"]} == legacy["headers"]
    assert answer.json()["accepts"][0]["pay_to"] == did(seller.operator.pubkey)


def test_a_request_that_does_not_agree_to_the_price_gets_the_402(seller, alice, upstream):
    answers = [seller.http("GET", "/maps"), seller.http("GET", "/maps", alice)]
    answers += [agreeing(seller, alice, "/maps", price) for price in (11, 13, 0, -12, "12.0", "")]
    assert {answer.status_code for answer in answers} == {402}
    assert '["price","12"]' in answers[1].json()["message"]
    assert (held(seller, alice), upstream.requests) == (100, [])


def test_a_repeated_key_gets_the_same_answer_and_is_debited_once(seller, alice, upstream):
    first = agreeing(seller, alice, "/maps", 12, "k1", "POST", b"order")
    again = agreeing(seller.restart(), alice, "/maps", 12, "k1", "POST", b"order")
    other = agreeing(seller, alice, "/maps", 12, "k1", "POST", b"another order")

    assert (first.headers["X-Cost"], first.headers["X-Balance"]) == ("12", "88")
    assert (again.content, again.headers["X-Cost"], verdict(again)) == (first.content, "0", "paid")
    assert (other.status_code, len(upstream.requests), held(seller, alice)) == (409, 1, 88)


def test_one_buyers_key_opens_nothing_to_another(seller, alice):
    agreeing(seller, alice, "/maps", 12, "k1")
    stranger = SecretKey.generate()
    assert agreeing(seller, stranger, "/maps", 12, "k1").status_code == 402
    assert seller.http("GET", "/v1/pay/sales/k1", stranger).status_code == 404
    assert seller.http("GET", "/v1/pay/sales/k1", alice).json()["outcome"] == "paid"


def test_a_closed_key_can_no_longer_pay(seller, alice):
    assert verdict(seller.http("POST", "/v1/pay/sales/k1/close", alice)) == "void"
    late = agreeing(seller.restart(), alice, "/maps", 12, "k1")
    assert (late.status_code, verdict(late), held(seller, alice)) == (409, "void", 100)


def test_a_key_that_is_being_served_is_neither_served_again_nor_voided(start_box):
    release = threading.Event()
    with serving(lambda _: (200, release.wait(20))) as slow, ThreadPoolExecutor() as pool:
        seller = start_box(selling(slow.url, maps=12))
        alice = fund(seller, SecretKey.generate(), 100)
        first = pool.submit(agreeing, seller, alice, "/maps", 12, "k1")
        eventually(lambda: slow.requests)
        assert agreeing(seller, alice, "/maps", 12, "k1").status_code == 409
        assert verdict(seller.http("POST", "/v1/pay/sales/k1/close", alice)) == "pending"
        release.set()
        assert (verdict(first.result()), held(seller, alice)) == ("paid", 88)


def test_concurrent_purchases_never_overdraw_an_account(seller, alice):
    with ThreadPoolExecutor(30) as pool:
        answers = list(pool.map(lambda _: agreeing(seller, alice, "/maps", 12), range(30)))
    assert sum(answer.is_success for answer in answers) == 8
    assert audit(seller)[did(alice.pubkey)] == 4


@pytest.mark.parametrize("status", [301, 307, 402, 404, 500])
def test_a_handler_that_delivers_nothing_refunds(seller, alice, status):
    answer = agreeing(seller, alice, f"/maps/status/{status}", 12)
    assert (answer.status_code, verdict(answer), held(seller, alice)) == (status, "refunded", 100)
    assert [entry.kind for entry in seller.call(api.ListEntries(alice.pubkey))] == [
        "refund",
        "sale",
        "credit",
    ]


def test_an_upstream_that_is_down_refunds_and_keeps_its_address_to_itself(seller, alice, upstream):
    upstream.shutdown()
    upstream.server_close()
    answer = agreeing(seller, alice, "/maps", 12)
    assert (answer.status_code, verdict(answer), held(seller, alice)) == (502, "refunded", 100)
    assert str(upstream.server_port) not in answer.text


def test_a_body_that_was_not_signed_is_not_forwarded_or_charged(seller, alice, upstream):
    signed = agreeing(seller, alice, "/maps", 11, "k0", "POST", b"a").request.headers
    swapped = seller.http("POST", "/maps", None, b"b", {"Authorization": signed["Authorization"]})
    assert (swapped.status_code, held(seller, alice), upstream.requests) == (401, 100, [])


def test_the_upstream_sees_who_buys_and_none_of_their_credentials(seller, alice, upstream):
    secrets = {"Cookie": "a=1", "X-Api-Key": "2", "Proxy-Authorization": "3", "DPoP": "4"}
    forged = {"X-Buyer": "did:nostr:someone", "X-Original-URL": "/admin", "Accept": "text/csv"}
    agreeing(seller, alice, "/maps", 12, headers=secrets | forged)
    seen = upstream.requests[0].headers
    assert set(seen) == {"Host", "Accept", "Accept-Encoding", "User-Agent", "X-Buyer"}
    assert (seen["X-Buyer"], seen["Accept"]) == (did(alice.pubkey), "text/csv")


def test_an_upstream_cannot_forge_a_receipt_set_cookies_or_reveal_its_address(start_box):
    def respond(_):
        forged = {"X-Pay-Receipt": "forged", "X-Cost": "1", "Set-Cookie": "a=1"}
        return 303, b"", forged | {"Location": f"{service.url}/api/jobs/7"}

    with serving(respond) as service:
        seller = start_box(selling(f"{service.url}/api", maps=12))
        answer = agreeing(seller, fund(seller, SecretKey.generate(), 12), "/maps/jobs", 12)
    assert (verdict(answer), answer.headers["X-Cost"]) == ("paid", "12")
    assert answer.headers["Location"] == f"{seller.url}/maps/jobs/7"
    assert "Set-Cookie" not in answer.headers


def test_a_path_cannot_escape_its_route_or_reach_a_dearer_one(start_box, upstream):
    dear = {"open/premium": 50}
    seller = start_box(
        selling(f"{upstream.url}/api", open=0) + selling(f"{upstream.url}/api/premium", **dear)
    )
    escapes = ["../x", "%2e%2e/x", ".%2E/x", "..%2fx", "..;/x", "..%5cx", "%252e%252e/x", "a%00"]
    for rest in [*escapes, "/premium", "./premium", "a/../premium", ";/premium"]:
        assert forward(seller.port, "GET", f"/open/{rest}")[0].status in (400, 404), rest
    for rest in ["premium", "%70remium/a", "PREMIUM", "premium;a", "premium."]:
        assert forward(seller.port, "GET", f"/open/{rest}")[0].status == 402, rest
    assert forward(seller.port, "GET", "/opened")[0].status == 404
    assert upstream.requests == []

    forward(seller.port, "GET", "/open/caf%C3%A9/a%20b/?q=..%2F&r=a%26b")
    assert upstream.requests[0].path == "/api/caf%C3%A9/a%20b/?q=../&r=a%26b"


@given(st.lists(st.sampled_from(["/", ".", "%2e", "%2F", "%25", "2e", "a", ";", "\\", "@", "%20"])))
def test_no_spelling_of_a_path_resolves_outside_its_upstream(pieces):
    routes = [SaleRoute("/shop", "http://127.0.0.1:9/inside", 1)]
    try:
        _, url = proxy.resolve(routes, "/shop/" + "".join(pieces))
    except AgentboxError:
        return
    assert url.startswith("http://127.0.0.1:9/inside/")
    assert ".." not in unquote(unquote(url)).replace("\\", "/").replace(";", "/").split("/")


def test_a_caller_sees_only_its_own_balance(seller, alice):
    bob = fund(seller, SecretKey.generate(), 7)
    book = seller.http("GET", "/.well-known/webledgers/webledgers.json", bob).json()
    assert book["entries"] == [{"type": "Entry", "url": did(bob.pubkey), "amount": "7"}]
    assert seller.http("GET", "/v1/pay/balance", alice).json()["balance_sats"] == 100
    assert seller.http("GET", "/pay/.balance", bob).json()["balance"] == 7
    assert seller.http("GET", "/.well-known/webledgers/webledgers.json").status_code == 401
    assert seller.http("GET", f"/v1/ledger/accounts/{alice.pubkey}", bob).status_code == 403


def test_a_claimed_amount_is_never_credited(seller, alice):
    for claim in ({"amount_sats": 5}, {"amount_sats": 5, "txo_uri": "txo:tbtc4:ab:0"}, [], None):
        assert seller.http("POST", "/v1/pay/deposit", alice, json.dumps(claim)).is_error
    assert held(seller, alice) == 100


def test_a_peers_agents_share_its_credit_limit_until_it_is_removed(start_box, seller):
    buyer = start_box(spending())
    buyer.call(AddAgent("scout"))
    enrol(seller=seller, buyer=buyer)
    seller.call(api.SetCreditLimit("buyer", 30))

    agents = ("assistant", "scout", None)
    assert [buy(buyer, f"{seller.url}/maps", agent=a).ok for a in agents] == [True, True, False]
    assert audit(seller) == {did(buyer.operator.pubkey): -24, "sales": 24}
    seller.call(RemovePeer("buyer"))
    assert seller.call(api.GetBalance(buyer.operator.pubkey)).credit_limit_sats == 0


def test_a_credit_with_a_reference_is_made_once_and_only_a_balance_can_be_taken_back(seller, alice):
    for _ in range(2):
        seller.call(api.CreditAccount(alice.pubkey, 5, reference="invoice-7"))
    for bad in ({"sats": 6, "reference": "invoice-7"}, {"sats": -106}):
        with pytest.raises(Conflict):
            seller.call(api.CreditAccount(alice.pubkey, **bad))
    assert seller.call(api.CreditAccount(alice.pubkey, -105)).balance_sats == 0


def test_an_answer_that_is_no_longer_kept_is_neither_remade_nor_charged_again(
    seller, alice, upstream, skip_ahead, monkeypatch
):
    monkeypatch.setattr(sales, "KEPT_BYTES", 250)
    for key in ("k1", "k2", "k3", "k4"):
        agreeing(seller, alice, "/maps", 12, key)
    assert [agreeing(seller, alice, "/maps", 12, k).status_code for k in ("k1", "k4")] == [410, 200]
    skip_ahead(86401)
    assert agreeing(seller.restart(), alice, "/maps", 12, "k4").status_code == 410
    assert (held(seller, alice), len(upstream.requests)) == (52, 4)


def test_a_kept_answer_whose_end_was_zeroed_is_not_served(seller, alice):
    agreeing(seller, alice, "/maps", 12, "k1")
    seller.stop()
    with opened(seller.home.database) as db:
        record = db.execute("SELECT record FROM deliveries").get
        db.execute("UPDATE deliveries SET record = ?", (record[:-10] + bytes(10),))
    again = agreeing(seller.start(), alice, "/maps", 12, "k1")
    assert (again.json()["error"], held(seller, alice)) == ("damaged", 88)


def test_the_catalogue_lists_the_priced_routes_without_their_upstreams(seller, upstream):
    answer = seller.http("GET", "/.well-known/x402.json")
    prices = {route["path"]: route["price_sats"] for route in answer.json()["routes"]}
    assert prices == {"/maps": 12, "/dear": 60, "/luxury": 101}
    assert upstream.url not in answer.text
