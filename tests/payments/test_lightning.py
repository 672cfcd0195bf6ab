import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nostr_sdk as sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api import payments as api
from agentbox.api.governance import DecideApproval
from agentbox.errors import Invalid
from agentbox.identity.did import did
from agentbox.nostr import nip47
from agentbox.nostr.keys import SecretKey
from agentbox.payments.lightning import bolt11, nwc
from tests.mesh.support import enrol
from tests.payments.lightning import Fault, Network, encode_invoice, l402_seller, words
from tests.payments.support import audit, buy, held, look_up_now, receipts, spending, spent
from tests.relay.test_link import free_port
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import node


def paying(market, behaviour):
    """Make the wallet treat pay_invoice so, and be sound otherwise."""
    market.wallet.behave = lambda method, act: behaviour(act) if method == "pay_invoice" else act()


def fail(code):
    raise Fault(code)


@pytest.mark.parametrize("encryption", ["nip44_v2 nip04", None])
def test_an_l402_challenge_is_paid_by_its_invoice_and_fees_count(market, network, encryption):
    payer = network.wallet(market.box, fee_msat=1500, encryption=encryption)
    result = buy(market.box, market.url)
    assert (result.text, result.receipt.scheme) == ("the goods", "l402")
    assert (result.receipt.amount_sats, result.receipt.fee_sats, spent(market.box)) == (21, 2, 23)
    assert payer.msat == 1_000_000 - 22_500


def test_a_retry_and_a_later_call_reuse_the_proof_and_a_second_402_pays_nothing(market):
    market.shop.hiccups = [402, 500]
    assert [buy(market.box, market.url, "k1").status for _ in range(3)] == [500, 402, 200]
    later = buy(market.box.restart(), market.url, "k2")
    assert (later.text, later.receipt) == ("the goods", None)
    assert (market.wallet.calls, spent(market.box)) == (["pay_invoice"], 21)


@long
def test_overlapping_payments_each_get_their_own_preimage_within_the_budget(start_box, network):
    with l402_seller(network) as shop, ThreadPoolExecutor(30) as pool:
        box = start_box(spending(shop.url, daily_budget_sats=220))
        payer = network.wallet(box)
        results = list(pool.map(lambda n: buy(box, f"{shop.url}/{n}"), range(30)))
    assert sum(result.text == "the goods" for result in results) == 10
    assert (payer.msat, spent(box)) == (790_000, 210)


@pytest.mark.parametrize(
    ("invoice", "reason"),
    [
        (lambda network: network.invoice(100_001), "exceeds-per-call-cap"),
        (lambda network: network.invoice(None), "invalid-invoice"),
        (lambda network: network.invoice(1000, age=601), "invalid-invoice"),
        (lambda network: "lnbc10n1placeholder", "invalid-invoice"),
    ],
    ids=["dearer than advertised", "no amount", "expired", "garbled"],
)
def test_the_invoice_is_judged_and_not_the_advertised_price(market, network, invoice, reason):
    market.shop.issue = lambda: invoice(network)
    assert buy(market.box, market.url).receipt.reason == reason
    assert market.wallet.calls == []


def test_one_invoice_is_never_paid_or_counted_twice(market, network):
    invoice = network.invoice(5000)
    market.shop.issue = lambda: invoice
    assert buy(market.box, market.url).ok
    assert buy(market.box, f"{market.url}/b").receipt.reason == "invoice-already-used"
    assert spent(market.box) == 5


def test_an_approval_holds_for_the_sellers_next_invoice_of_that_amount(market, network):
    market.shop.issue = lambda: network.invoice(60_000)
    market.box.call(DecideApproval(buy(market.box, market.url, "k1").receipt.approval, "approve"))
    assert buy(market.box, market.url, "k1").text == "the goods"


def test_without_a_wallet_l402_is_declined_with_the_cure(start_box, network):
    with l402_seller(network) as shop:
        receipt = buy(start_box(spending(shop.url)), shop.url).receipt
    assert (receipt.outcome, receipt.reason) == ("denied", "rail-not-available")
    assert "agentbox wallet connect" in receipt.message


@pytest.mark.parametrize("code", ["INSUFFICIENT_BALANCE", "PAYMENT_FAILED"])
def test_a_certain_failure_gives_the_budget_back(market, code):
    paying(market, lambda act: fail(code))
    receipt = buy(market.box, market.url).receipt
    assert (receipt.outcome, spent(market.box)) == ("failed", 0)
    assert code in receipt.message


def test_an_error_from_a_wallet_that_did_pay_is_a_payment(market):
    paying(market, lambda act: act() and fail("PAYMENT_FAILED"))
    assert buy(market.box, market.url).text == "the goods"
    assert spent(market.box) == 21


def test_a_wrong_preimage_is_no_proof(market):
    market.wallet.behave = lambda method, act: act() | {"preimage": "00" * 32}
    assert buy(market.box, market.url).receipt.outcome == "pending"
    assert (len(market.shop.requests), spent(market.box)) == (1, 31)


@long
def test_a_timeout_holds_the_budget_across_a_restart_until_a_lookup_settles_it(market, monkeypatch):
    monkeypatch.setattr(nwc, "PAY_SECONDS", 2)
    market.wallet.behave = lambda m, act: act() and None if m == "pay_invoice" else fail("INTERNAL")
    assert buy(market.box, market.url, "k1").receipt.reason == "outcome-unknown"
    assert buy(market.box.restart(), market.url, "k1").receipt.outcome == "pending"
    assert market.box.call(api.GetBudget()).held_sats == 31

    market.wallet.behave = lambda method, act: act()
    market.box.restart()
    eventually(lambda: look_up_now(market.box) or receipts(market.box)[0].outcome == "paid")
    assert buy(market.box, market.url, "k1").text == "the goods"
    assert (market.wallet.calls.count("pay_invoice"), spent(market.box)) == (1, 21)


def test_a_payment_that_the_wallet_does_not_know_fails_only_once_it_cannot_arrive(
    market, network, skip_ahead
):
    paying(market, lambda act: {})
    assert buy(market.box, market.url, "k1").receipt.outcome == "pending"
    skip_ahead(20 * 86400)
    assert buy(market.box, market.url, "k1").receipt.outcome == "pending"
    skip_ahead(2 * 86400)
    network.wallet(market.box)
    assert buy(market.box, market.url, "k1").receipt.outcome == "pending"

    market.box.cli("wallet", "connect", stdin=market.wallet.uri)
    eventually(lambda: look_up_now(market.box) or receipts(market.box)[0].outcome == "failed")
    assert spent(market.box) == 0


def test_a_top_up_moves_sats_from_wallet_to_wallet_and_onto_the_ledger_once(
    start_box, seller, network
):
    buyer = start_box(spending())
    enrol(seller=seller, buyer=buyer)
    payer, payee = network.wallet(buyer, fee_msat=1000), network.wallet(seller, sats=0)
    for _ in range(2):
        assert "Paid 40 sats + 1 fee" in buyer.cli("wallet", "top-up", "seller", 40, "--key", "t1")

    assert (payer.msat, payee.msat, spent(buyer)) == (959_000, 40_000, 41)
    assert buy(buyer, f"{seller.url}/maps").ok
    assert audit(seller) == {"lightning": -40, did(buyer.operator.pubkey): 28, "sales": 12}


def test_a_deposit_is_credited_only_when_settled_even_while_the_box_is_down(seller, network):
    network.wallet(seller)
    alice = SecretKey.generate()
    bill = seller.http("POST", "/v1/pay/deposit", alice, '{"amount_sats": 30}').json()
    status = f"/v1/pay/deposit/{bill['payment_hash']}"
    assert (seller.http("GET", status, alice).json()["credited"], held(seller, alice)) == (False, 0)
    assert seller.http("GET", status, SecretKey.generate()).status_code == 404

    seller.stop()
    network.wallet().pay_invoice(bill["invoice"])
    look_up_now(seller.start())
    eventually(lambda: held(seller, alice))
    assert seller.http("GET", status, alice).json()["credited"]
    assert audit(seller.restart()) == {"lightning": -30, did(alice.pubkey): 30}


def test_a_reward_by_invoice_is_paid_once_and_only_for_the_agreed_amount(market, box, network):
    worker = network.wallet(box, sats=0)

    def reward(invoice):
        payer, payee = market.box.operator.pubkey, box.operator.pubkey
        return market.box.call(api.PayReward("decision", payer, payee, 30, invoice))

    assert reward(box.call(api.MakeInvoice(31)).invoice).reason == "amount-mismatch"
    invoice = box.call(api.MakeInvoice(30)).invoice
    assert reward(invoice) == reward(invoice)
    assert (worker.msat, spent(market.box)) == (30_000, 30)


def test_a_wallet_on_the_private_relay_is_refused_by_name_until_both_keys_are_admitted(box):
    home = Network(box.relay).wallet()
    assert home.start().startswith("auth-required")
    assert "relay.wallet_keys" in box.cli("wallet", "connect", stdin=f"\ufeff{home.uri}\r\n")
    assert home.key in json.dumps(box.cli_json("relay", "refusals"))

    assert home.start() is None
    assert "1000 sats" in box.cli("wallet", "status")
    assert home.client.secret_key().to_hex() not in box.home.config.read_text()


@pytest.mark.parametrize("broken", ["relay=wss://r", "secret=71", "relay=https://r&secret={s}", ""])
def test_a_broken_connection_is_refused_without_repeating_it(broken):
    key = SecretKey.generate()
    with pytest.raises(Invalid) as refusal:
        nip47.parse_connection(f"nostr+walletconnect://{key.pubkey}?{broken.format(s='a1' * 32)}")
    assert "a1a1" not in str(refusal.value)


async def test_nostr_sdks_client_and_the_box_both_work_against_the_simulator(box):
    """On nostr-sdk's relay, since its NWC client gives up at any NIP-42 challenge."""
    relay = sdk.LocalRelay(sdk.RelayBuilder().addr("127.0.0.1").port(free_port()))
    await relay.run()
    network = Network(str(await relay.url()))
    simulated = network.wallet(box, fee_msat=7)
    client = sdk.Nwc(sdk.NostrWalletConnectUri.parse(simulated.uri))
    asked = sdk.MakeInvoiceRequest(amount=5000, description="x", description_hash=None, expiry=60)
    assert bolt11.decode((await client.make_invoice(asked)).invoice).sats == 5

    invoice = bolt11.decode(network.invoice(9000))
    paid = await client.pay_invoice(
        sdk.PayInvoiceRequest(id=None, invoice=invoice.text, amount=None)
    )
    lookup = sdk.LookupInvoiceRequest(payment_hash=invoice.payment_hash, invoice=None)
    assert invoice.is_paid_by(paid.preimage)
    assert (await client.lookup_invoice(lookup)).state == sdk.TransactionState.SETTLED
    assert await client.get_balance() == 1_000_000 - 9007
    assert box.call(api.GetWallet()).balance_sats == 990
    relay.shutdown()


def test_invoices_read_the_same_here_and_in_npms_bolt11():
    amounts = [1, 999, 1000, 21_000, 100_000, 10**8, 10**11, 123_456_789_000]
    ours = [encode_invoice(msat, os.urandom(32), seconds=77) for msat in amounts]
    seen = json.loads(node(Path(__file__).with_name("invoices.mjs"), stdin=json.dumps(ours)))

    assert len({each["payee"] for each in seen[: len(ours)]}) == 1
    assert [each["msat"] for each in seen] == amounts * 2
    for each in seen:
        read = bolt11.decode(f" LIGHTNING:{each['text'].upper()}\n")
        assert (read.msat, read.payment_hash, read.expires_at) == (
            each["msat"],
            each["hash"],
            each["expires"],
        )


def test_an_invoice_with_two_payment_hashes_is_refused():
    with pytest.raises(Invalid, match="exactly one"):
        bolt11.decode(encode_invoice(1000, bytes(32), more=[(1, words(b"\1" * 32))]))


@given(st.integers(1, 10**15), st.binary(min_size=32, max_size=32), st.data())
def test_an_invoice_gives_back_its_facts_and_no_changed_letter_passes(msat, digest, data):
    invoice = bolt11.decode(text := encode_invoice(msat, digest))
    assert (invoice.msat, invoice.payment_hash) == (msat, digest.hex())
    at = data.draw(st.integers(0, len(text) - 1))
    letter = data.draw(st.sampled_from("qpz01m").filter(lambda letter: letter != text[at]))
    with pytest.raises(Invalid):
        bolt11.decode(text[:at] + letter + text[at + 1 :])
