import json
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from agentbox.payments.buying.challenge import L402Offer, LedgerOffer, classify
from agentbox.payments.buying.store import Payment
from tests.support.outside import vectors

SATS = {"X-Pay-Currency": "sats"}
EVM = {"scheme": "exact", "network": "eip155:8453", "asset": "0xa0"}


def read(body=None, headers=None, status=402):
    return classify(status, headers or {}, b"" if body is None else json.dumps(body).encode())


@pytest.mark.parametrize(
    ("name", "scheme", "reason"),
    [
        ("agentbox-ledger-legacy", "agentbox-ledger", None),
        ("agentbox-ledger-enriched", "agentbox-ledger", None),
        ("b2-legacy-bytes", "agentbox-ledger", None),
        ("agentbox-ledger-mismatch", "unknown", "amount-mismatch"),
        ("x402-v1", "x402", None),
        ("x402-v2", "x402", "unsupported-version"),
        ("l402-standard", "l402", None),
        ("l402-lsat", "l402", None),
        ("l402-status-401", "l402", None),
        ("l402-bad-invoice", "unknown", "l402-malformed"),
        ("unknown-plain", "unknown", None),
    ],
)
def test_the_published_vectors_classify_as_published(name, scheme, reason):
    vector = vectors(f"pay402/{name}.json")
    found = read(**vector)
    assert (found.scheme, found.reason) == (scheme, reason)
    if scheme == "unknown" or reason:
        assert found.offer is None
    elif scheme == "agentbox-ledger":
        assert found.offer.amount == 100
    elif scheme == "x402":
        assert (found.offer.version, found.offer.accepts) == (1, vector["body"]["accepts"])
    else:
        said = f'macaroon="{found.offer.macaroon}", invoice="{found.offer.invoice}"'
        assert vector["headers"]["WWW-Authenticate"].endswith(said)


def test_a_body_of_64_kib_is_read_and_one_byte_more_is_not():
    body = b'{"cost_sats":5,"deposit_endpoint":"/d"}'.ljust(65536)
    assert classify(402, SATS, body).offer.amount == 5
    assert classify(402, SATS, body + b" ").reason == "body-too-large"


@pytest.mark.parametrize("amount", [-1, 0, 1.5, None, "5", True, 1e300, 10**30, [5]])
def test_an_amount_that_is_not_a_positive_whole_number_is_refused(amount):
    legacy = read({"cost_sats": amount, "deposit_endpoint": "/d"}, SATS)
    enriched = read({"accepts": [{"scheme": "agentbox-ledger", "amount": amount}]})
    assert legacy.reason == enriched.reason == "invalid-amount"


def test_an_entry_alone_and_a_pods_own_402_give_their_amount():
    entry = {"scheme": "agentbox-ledger", "amount": 5.0, "pay_to": "did:x", "deposit": "/d"}
    assert read({"accepts": [entry]}).offer == LedgerOffer(5, "did:x", None)
    pod = {"error": "Payment Required", "cost": 3, "unit": "sat", "deposit": "/pay/.deposit"}
    assert read(pod).offer.amount == 3
    assert read(pod, status=200).scheme == "unknown"


def test_x402_names_its_price_in_the_body_in_version_1_and_in_a_header_in_version_2():
    v1 = read({"x402Version": 1, "accepts": [EVM | {"maxAmountRequired": "700"}]})
    header = json.dumps({"x402Version": 2, "accepts": [EVM | {"amount": "900"}]}).encode()
    v2 = read(headers={"PAYMENT-REQUIRED": b64encode(header).decode()})
    assert (v1.offer.price[:4], v2.offer.price[:4], v2.offer.version) == ("700 ", "900 ", 2)


@pytest.mark.parametrize(
    "challenge",
    [
        'L402 version="0", token="dG9r==", invoice="lnbc1a"',
        'lsat Macaroon=dG9r==,INVOICE = lnbc1a, extra="a, token=b"',
        'L402 token="old" token="dG9r==" invoice="lnbc1a"',
    ],
)
def test_l402_is_read_in_each_of_its_spellings_and_beside_other_challenges(challenge):
    headers = CIMultiDict([("www-authenticate", "Basic"), ("WWW-Authenticate", challenge)])
    assert read(headers=headers, status=401).offer == L402Offer("dG9r==", "lnbc1a")


_words = st.sampled_from(
    [
        "accepts",
        "scheme",
        "agentbox-ledger",
        "amount",
        "cost_sats",
        "deposit_endpoint",
        "x402Version",
        "network",
        "unit",
        "sat",
        "deposit",
        "cost",
        "currency",
    ]
)
_json = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | _words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_words, inner, max_size=5),
)
_headers = st.dictionaries(
    st.sampled_from(["X-Pay-Currency", "WWW-Authenticate", "Payment-Required"]),
    st.text() | st.just("sats") | st.text().map("L402 ".__add__),
)


@given(
    st.sampled_from([200, 401, 402]), _headers, _json.map(json.dumps).map(str.encode) | st.binary()
)
def test_the_classifier_never_raises_and_offers_only_whole_amounts(status, headers, body):
    found = classify(status, headers, body)
    assert not (found.offer and found.reason)
    if isinstance(found.offer, LedgerOffer):
        assert (status, type(found.offer.amount)) == (402, int)
        assert found.offer.amount > 0


def test_receipts_and_activities_are_named_as_the_ecosystem_names_them():
    known = dict.fromkeys(Payment.__struct_fields__) | {"owner_did": "did:nostr:" + "ab" * 32}
    facts = {"origin": "https://maps.example", "amount_sats": 12, "idempotency_key": "k1"}
    payment = Payment(**known | facts | {"outcome": "paid"})
    assert payment.mint("receipt", scheme="agentbox-ledger").local == "sha256-12-77733f00ae30"
    assert payment.mint("activity", type="pay-agentbox-ledger").local == "sha256-12-4113100877fa"
