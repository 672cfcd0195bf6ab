import os

import pytest

from agentbox.api.governance import DecideApproval
from agentbox.api.pod import CreateMandate
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from agentbox.payments.buying import ledger_rail
from tests.payments.support import agreeing, buy, fund, held, spent, verdict

ANYONE = "acl:agentClass <http://xmlns.com/foaf/0.1/Agent>"


def put(seller, path, body, media_type="text/plain"):
    headers = {"Content-Type": media_type}
    return seller.http("PUT", seller.pod + path, seller.operator, body, headers)


def price(seller, sats, who=ANYONE, modes="acl:Read", kind="acl:PaymentCondition", more=""):
    acl = f"""@prefix acl: <http://www.w3.org/ns/auth/acl#> .
    <#owner> a acl:Authorization; acl:agent <{did(seller.operator.pubkey)}>;
        acl:accessTo <./>; acl:default <./>; acl:mode acl:Read, acl:Write, acl:Control .
    <#buyers> a acl:Authorization; {who}; acl:accessTo <./>; acl:default <./>; acl:mode {modes};
        acl:condition [ a {kind}; acl:costSats {sats} ] . {more}"""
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


def price_for(seller, key, sats):
    """Beside a price of 7 for someone else."""
    own = f"""<#own> a acl:Authorization; acl:agent <{did(key.pubkey)}>; acl:default <./>;
        acl:mode acl:Read; acl:condition [ a acl:PaymentCondition; acl:costSats {sats} ] ."""
    assert price(seller, 7, who=f"acl:agent <{did('ab' * 32)}>", more=own).is_success


@pytest.mark.parametrize("sats", [3, 9])
def test_a_buyer_with_a_price_of_its_own_pays_that_price_once(buyer, seller, report, sats):
    price_for(seller, buyer.agent(), sats)
    assert [buy(buyer, report, "k1").text for _ in range(2)] == ["the report"] * 2
    assert (spent(buyer), held(seller, buyer.agent())) == (sats, 500 - sats)


def test_a_buyers_own_price_is_judged_by_the_policy(buyer, seller, report):
    price_for(seller, buyer.agent(), 101)
    assert buy(buyer, report).receipt.reason == "exceeds-per-call-cap"
    price_for(seller, buyer.agent(), 60)
    buyer.call(DecideApproval(buy(buyer, report, "k1").receipt.approval, "approve"))
    assert (buy(buyer, report, "k1").text, spent(buyer)) == ("the report", 60)


@pytest.mark.parametrize("path", ["/maps", "shop/report.txt", "shop/film"])
def test_no_cache_may_keep_a_402_or_what_was_bought(seller, report, path):
    put(seller, "shop/film", bytes(2_000_000), "video/mp4")
    url, sats = (path, 12) if path == "/maps" else (seller.pod + path, 7)
    alice = fund(seller, SecretKey.generate(), 50)
    answers = [
        seller.http("GET", url),
        seller.http("HEAD", url),
        seller.http("GET", url, alice),
        agreeing(seller, SecretKey.generate(), url, sats),
        agreeing(seller, alice, url, sats, "k1"),
        agreeing(seller, alice, url, sats, "k1"),
        seller.http("GET", "/v1/pay/balance", alice),
        seller.http("GET", "/.well-known/webledgers/webledgers.json", alice),
    ]
    assert [answer.status_code for answer in answers] == [402] * 4 + [200] * 4
    assert [answer.headers.get("Cache-Control") for answer in answers] == ["no-store"] * 8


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
    monkeypatch.setattr(ledger_rail, "MAX_ANSWER_BYTES", 1_000_000)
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
