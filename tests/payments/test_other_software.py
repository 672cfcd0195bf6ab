"""Sellers, wallets and wallet clients that are built otherwise than the box."""

import asyncio
import json
import socket
from urllib.parse import quote

import nostr_sdk as sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from agentbox.api.governance import DecideApproval
from agentbox.config.payments import WALLET_SECRET
from agentbox.identity.secrets import Secrets
from agentbox.payments.buying.challenge import L402Offer, classify
from agentbox.relay.client import RelayClient
from agentbox.relay.connection import challenge
from tests.payments.lightning import OPEN_RELAY, Fault, Network
from tests.payments.support import buy, receipts, spending, spent
from tests.relay.client import Peer
from tests.support.http_server import serving
from tests.support.long import long

X402 = {"x402Version": 1, "accepts": [{"scheme": "exact", "network": "base"}]}
OTHERS = st.lists(
    st.sampled_from(
        [
            "Basic",
            'Basic realm="shop", charset="UTF-8"',
            "Negotiate YWJj==",
            r'Bearer realm="a \", L402 token=x, invoice=lnbc1x", token="other"',
            'L402 token="t", invoice="none"',
        ]
    )
)
BODIES = [X402, {"accepts": [{"scheme": "agentbox-ledger", "amount": -1}]}, "long" * 20_000]


@given(OTHERS, OTHERS, st.sampled_from(BODIES))
def test_an_l402_offer_wins_over_whatever_cannot_be_paid(before, after, body):
    header = ", ".join([*before, 'L402 token="dG9r", invoice="lnbc1a"', *after])
    found = classify(402, {"WWW-Authenticate": header}, json.dumps(body).encode())
    assert found.offer == L402Offer("dG9r", "lnbc1a")


def test_a_seller_that_knows_only_lsat_gets_its_proof_under_that_name(start_box, network):
    invoice = network.invoice(5000)
    proof = f"LSAT bWFj:{network.invoices[invoice]['preimage']}"
    offer = {"WWW-Authenticate": f'Basic realm="x", LSAT macaroon="bWFj", invoice="{invoice}"'}

    def respond(request):
        is_paid = request.headers.get("Authorization") == proof
        return (200, b"the goods") if is_paid else (402, X402, offer)

    with serving(respond) as shop:
        box = start_box(spending(shop.url))
        network.wallet(box)
        assert buy(box, shop.url, "first").text == "the goods"
        assert buy(box.restart(), shop.url, "second").text == "the goods"
    assert spent(box) == 5


def list_first(market, relay):
    uri = market.wallet.uri.replace("?relay=", f"?relay={quote(relay, safe='')}&relay=")
    Secrets(market.box.home).set(WALLET_SECRET, uri)


def test_a_wallet_is_reached_on_its_second_relay_although_the_first_knows_it(market, start_box):
    first = start_box(OPEN_RELAY)
    info = sdk.EventBuilder(sdk.Kind(13194), "pay_invoice").sign_with_keys(market.wallet.keys)
    peer = Peer(first.relay)
    peer.publish(json.loads(info.as_json()))
    peer.socket.close()
    list_first(market, first.relay)
    assert buy(market.box, market.url).text == "the goods"
    assert (market.wallet.calls, spent(market.box)) == (["pay_invoice"], 21)


def test_a_relay_that_never_answers_does_not_hold_up_the_wallets_other_relay(market):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        list_first(market, f"ws://127.0.0.1:{mute.getsockname()[1]}")
        assert buy(market.box, market.url).text == "the goods"


def test_a_refusal_of_the_second_copy_of_a_request_does_not_hide_the_payment(market, network):
    def behave(method, act):
        if method != "pay_invoice":
            return act()
        if market.wallet.calls.count(method) == 1:
            act()
            return None  # Its answer comes too late.
        raise Fault("INSUFFICIENT_BALANCE")

    market.wallet.behave = behave
    list_first(market, f"{network.relay}?again")
    assert (buy(market.box, market.url).text, spent(market.box)) == ("the goods", 21)


@pytest.fixture
def carrier(start_box):
    """A box whose relay carries a wallet's link."""
    box = start_box()
    wallet = Network(box.relay).wallet()
    keys = json.dumps([wallet.key, wallet.client.public_key().to_hex()])
    box.home.config.write_text(f"[relay]\nwallet_keys = {keys}")
    box.restart()
    wallet.start()
    yield box, wallet
    wallet.socket.close()


def test_the_wallet_client_of_nostr_sdk_works_on_a_distant_boxs_relay(carrier):
    box, wallet = carrier

    async def distance(client):
        """Whatever the relay says first arrives after the client has begun its request."""
        first = await client.recv()
        async with connect(box.relay, proxy=None) as relay:

            async def back():
                async for message in relay:
                    await client.send(message)

            returning = asyncio.create_task(back())
            await relay.send(first)
            async for message in client:
                await relay.send(message)
            returning.cancel()

    async def balance():
        async with serve(distance, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            uri = wallet.uri.replace(f"%3A{box.port}%2F", f"%3A{port}%2F")
            return await sdk.Nwc(sdk.NostrWalletConnectUri.parse(uri)).get_balance()

    assert asyncio.run(balance()) == wallet.msat


def test_other_clients_of_that_relay_are_still_challenged(carrier, monkeypatch):
    box, _ = carrier

    async def read(filter):
        async with RelayClient(box.relay, [box.operator], private=True) as link:
            return await link.fetch([filter])

    monkeypatch.setattr(challenge, "SILENCE_SECONDS", 3600)
    assert asyncio.run(read({"kinds": [1]})) == []
    assert len(asyncio.run(read({"kinds": [13194]}))) == 1
    monkeypatch.setattr(challenge, "SILENCE_SECONDS", 0)
    silent = Peer(box.relay)
    silent.socket.close()
    assert silent.challenge


@pytest.fixture
def both_ways(network):
    """A seller whose ledger has no funds of the buyer's, and which takes L402 too."""
    invoice = network.invoice(5000)
    proof = f"L402 bWFj:{network.invoices[invoice]['preimage']}"
    ledger = {"accepts": [{"scheme": "agentbox-ledger", "amount": 5}]}
    offer = {"WWW-Authenticate": f'L402 token="bWFj", invoice="{invoice}"'}

    def respond(request):
        signature = request.headers.get("Authorization", "")
        if signature.startswith("Nostr") and request.path == "/in-doubt":
            return 500, b""
        return (200, b"the goods") if signature == proof else (402, ledger, offer)

    with serving(respond) as shop:
        yield shop


@long
def test_a_ledger_that_took_nothing_gives_way_to_l402(start_box, network, both_ways):
    box = start_box(spending(both_ways.url))
    assert buy(box, both_ways.url).receipt.reason == "insufficient-balance"  # It has no wallet.
    network.wallet(box)
    for key in ("first", "first", "second"):
        assert buy(box, both_ways.url, key).text == "the goods"
    assert sorted(each.outcome for each in receipts(box)) == ["failed", "failed", "paid"]
    assert spent(box) == 5


def test_a_ledger_payment_in_doubt_is_not_made_again_by_l402(start_box, network, both_ways):
    box = start_box(spending(both_ways.url))
    wallet = network.wallet(box)
    assert buy(box, f"{both_ways.url}/in-doubt").receipt.outcome == "pending"
    assert wallet.calls == []


@long
def test_an_l402_payment_after_a_failed_ledger_has_its_own_approval(start_box, network, both_ways):
    box = start_box(spending(both_ways.url, approval_threshold_sats=1))
    network.wallet(box)
    for scheme in ("agentbox-ledger", "l402"):
        waiting = buy(box, both_ways.url, "key").receipt
        assert (waiting.scheme, waiting.outcome) == (scheme, "pending-approval")
        box.call(DecideApproval(waiting.approval, "approve"))
    assert (buy(box, both_ways.url, "key").text, spent(box)) == ("the goods", 5)
