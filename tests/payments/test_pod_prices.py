import os

import pytest

from agentbox.api.pod import CreateMandate
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from agentbox.payments import debits
from tests.payments.support import agreeing, buy, fund, held, spent, verdict

ANYONE = "acl:agentClass <http://xmlns.com/foaf/0.1/Agent>"


def put(seller, path, body, media_type="text/plain"):
    headers = {"Content-Type": media_type}
    return seller.http("PUT", seller.pod + path, seller.operator, body, headers)


def price(seller, sats, who=ANYONE, modes="acl:Read", kind="acl:PaymentCondition"):
    acl = f"""@prefix acl: <http://www.w3.org/ns/auth/acl#> .
    <#owner> a acl:Authorization; acl:agent <{did(seller.operator.pubkey)}>;
        acl:accessTo <./>; acl:default <./>; acl:mode acl:Read, acl:Write, acl:Control .
    <#buyers> a acl:Authorization; {who}; acl:accessTo <./>; acl:default <./>; acl:mode {modes};
        acl:condition [ a {kind}; acl:costSats {sats} ] ."""
    return put(seller, "shop/.acl", acl, "text/turtle")


@pytest.fixture
def report(seller):
    put(seller, "shop/report.txt", "the report")
    assert price(seller, 7).is_success
    return f"{seller.pod}shop/report.txt"


def test_a_pod_resource_is_sold_at_the_price_in_its_acl(buyer, seller, report):
    assert seller.http("GET", report).json()["cost_sats"] == 7
    assert seller.http("GET", report, buyer.agent()).status_code == 402
    assert seller.http("GET", report, seller.operator).text == "the report"
    assert buy(buyer, report).text == "the report"
    assert (spent(buyer), held(seller, buyer.agent())) == (7, 493)
    listed = seller.http("GET", "/.well-known/x402.json").json()["routes"][-1]
    assert (seller.url + listed["path"], listed["price_sats"]) == (f"{seller.pod}shop/", 7)


def test_what_is_missing_from_a_priced_container_is_refunded(buyer, seller, report):
    result = buy(buyer, f"{report}.missing")
    assert (result.status, result.receipt.reason, spent(buyer)) == (404, "refunded", 0)


def test_a_price_buys_only_the_modes_and_only_for_those_that_its_rule_names(buyer, seller, report):
    alice = fund(seller, SecretKey.generate(), 50)
    assert agreeing(seller, alice, report, 7, method="DELETE").status_code == 403
    assert agreeing(seller, alice, f"{seller.pod}shop/.acl", 7).status_code == 403
    price(seller, 7, who=f"acl:agent <{did(alice.pubkey)}>")

    refused = buy(buyer, report)
    assert (refused.status, refused.receipt.outcome, spent(buyer)) == (403, "failed", 0)
    assert agreeing(seller, alice, report, 7).text == "the report"


def test_a_buyer_who_may_read_for_free_pays_nothing(buyer, seller, report):
    seller.call(CreateMandate(agent=buyer.agent().pubkey, container="/shop/"))
    result = buy(buyer, report)
    assert (result.text, result.receipt.reason) == ("the report", "not-charged")
    assert (spent(buyer), held(seller, buyer.agent())) == (0, 500)


def test_a_priced_write_happens_once_for_one_key(buyer, seller, report):
    price(seller, 3, modes="acl:Append")
    post = {"method": "POST", "text": "an advert", "headers": {"Content-Type": "text/plain"}}
    first, again = (buy(buyer, f"{seller.pod}shop/", "k1", **post) for _ in range(2))
    assert (first.status, again.headers["location"]) == (201, first.headers["location"])
    assert seller.http("GET", first.headers["location"], seller.operator).text == "an advert"
    assert held(seller, buyer.agent()) == 497


def test_a_large_file_can_be_had_again_until_it_changes(buyer, seller, report):
    put(seller, "shop/film", film := os.urandom(2_000_000), "video/mp4")
    url = f"{seller.pod}shop/film"
    assert buy(buyer, url, "k1").content == buy(buyer, url, "k1").content == film
    put(seller, "shop/film", os.urandom(2_000_000), "video/mp4")
    assert (buy(buyer, url, "k1").status, held(seller, buyer.agent())) == (410, 493)


def test_an_answer_too_large_for_the_buyer_is_not_charged(buyer, seller, report, monkeypatch):
    monkeypatch.setattr(debits, "MAX_ANSWER_BYTES", 1_000_000)
    put(seller, "shop/film", bytes(2_000_000), "video/mp4")
    result = buy(buyer, f"{seller.pod}shop/film")
    assert (result.status, result.receipt.reason, spent(buyer)) == (413, "refunded", 0)


def test_a_price_outlasts_a_grant_and_a_restart(seller, report):
    alice = fund(seller, SecretKey.generate(), 50)
    seller.call(CreateMandate(agent=SecretKey.generate().pubkey, container="/shop/"))
    assert seller.restart().http("GET", report).status_code == 402
    assert verdict(agreeing(seller, alice, report, 7)) == "paid"


def test_a_bad_price_is_refused_and_another_condition_grants_nothing(seller, report):
    for bad in ("-1", "1.5", '"many"', "1, 2"):
        assert price(seller, bad).status_code == 422
    assert seller.http("GET", report).status_code == 402
    price(seller, 0, kind="acl:MoonCondition")
    assert seller.http("GET", report).status_code == 401
