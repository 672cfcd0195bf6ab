"""A Lightning network with no money in it: wallets that speak NWC, and a seller that speaks L402.

The wallets use nostr-sdk for Nostr, so they share no protocol code with the box.
"""

import json
import os
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from hashlib import sha256
from urllib.parse import quote

import bech32
import nostr_sdk as sdk
from btclib_secp256k1 import recovery
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agentbox.config.payments import WALLET_SECRET
from agentbox.identity.secrets import Secrets
from tests.support.http_server import serving

OPEN_RELAY = '[relay]\nread = "anyone"\nwrite = "anyone"\n'


def encode_invoice(msat, payment_hash, *, seconds=600, age=0, more=()):
    """A signed BOLT 11 invoice for regtest. `more` holds further (type, words) fields."""

    def number(value, size):
        return [value >> 5 * n & 31 for n in reversed(range(size))]

    fields = [(1, words(payment_hash)), (16, words(os.urandom(32))), (13, words(b"simulated"))]
    fields += [(6, number(seconds, 4)), (5, number(1 << 14 | 1 << 8, 3)), *more]
    data = number(int(time.time()) - age, 7)
    for kind, value in fields:
        data += [kind, *number(len(value), 2), *value]
    prefix = "lnbcrt" + (f"{10 * msat}p" if msat is not None else "")
    digest = sha256(prefix.encode() + bytes(bech32.convertbits(data, 5, 8))).digest()
    signature, recovery_id = recovery.sign(digest, sha256(b"node").digest())
    return bech32.bech32_encode(prefix, data + words(signature + bytes([recovery_id])))


def words(data):
    return bech32.convertbits(data, 8, 5)


class Fault(Exception):
    pass


class Network:
    def __init__(self, relay):
        self.relay, self.invoices, self.wallets = relay, {}, []

    def invoice(self, msat, payee=None, **options):
        preimage = os.urandom(32)
        text = encode_invoice(msat, digest := sha256(preimage).digest(), **options)
        self.invoices[text] = {
            "invoice": text,
            "payment_hash": digest.hex(),
            "preimage": preimage.hex(),
            "amount": msat,
            "fees_paid": 0,
            "created_at": int(time.time()),
            "state": "pending",
            "payee": payee,
            "payer": None,
        }
        return text

    def wallet(self, box=None, **options):
        self.wallets.append(wallet := Wallet(self, **options))
        if box:
            Secrets(box.home).set(WALLET_SECRET, wallet.uri)
            wallet.start()
        return wallet


class Wallet:
    """`behave(method, act)` gives the result to send: `act()` does what a sound wallet would."""

    def __init__(self, network, sats=1000, fee_msat=0, encryption="nip44_v2 nip04"):
        self.network, self.msat, self.fee_msat = network, 1000 * sats, fee_msat
        self.keys, self.client, self.encryption = (
            sdk.Keys.generate(),
            sdk.Keys.generate(),
            encryption,
        )
        self.key, self.calls, self.socket = self.keys.public_key().to_hex(), [], None
        self.behave = lambda method, act: act()
        self.uri = (
            f"nostr+walletconnect://{self.key}?relay={quote(network.relay, safe='')}"
            f"&secret={self.client.secret_key().to_hex()}"
        )

    def start(self):
        """Gives the relay's refusal, if it refuses."""
        self.socket = connect(self.network.relay, proxy=None).__enter__()
        tags = [["encryption", self.encryption]] if self.encryption else []
        self._publish(13194, "pay_invoice make_invoice lookup_invoice get_balance", tags)
        if not (answer := self._await("OK"))[2]:
            self.socket.close()
            return answer[3]
        self.socket.send(json.dumps(["REQ", "asked", {"kinds": [23194], "#p": [self.key]}]))
        self._await("EOSE")
        threading.Thread(target=self._serve, daemon=True).start()
        return None

    def pay_invoice(self, invoice, **_):
        bill = self.network.invoices.get(invoice)
        if bill is None or bill["state"] == "settled":
            raise Fault("PAYMENT_FAILED")
        if bill["amount"] + self.fee_msat > self.msat:
            raise Fault("INSUFFICIENT_BALANCE")
        self.msat -= bill["amount"] + self.fee_msat
        bill.update(state="settled", settled_at=int(time.time()))
        bill.update(payer=self, fees_paid=self.fee_msat)
        if bill["payee"]:
            bill["payee"].msat += bill["amount"]
        return {"preimage": bill["preimage"], "fees_paid": self.fee_msat}

    def make_invoice(self, amount, expiry=None, **_):
        text = self.network.invoice(amount, self, seconds=expiry or 3600)
        return self.lookup_invoice(invoice=text)

    def lookup_invoice(self, payment_hash=None, invoice=None):
        for text, bill in list(self.network.invoices.items()):
            mine = self in (bill["payee"], bill["payer"])
            if mine and (text == invoice or bill["payment_hash"] == payment_hash):
                shown = {name: value for name, value in bill.items() if name[:4] != "paye"}
                return shown | {"type": "incoming" if bill["payee"] is self else "outgoing"}
        raise Fault("NOT_FOUND")

    def get_balance(self):
        return {"balance": self.msat}

    def _serve(self):
        try:
            while True:
                self._answer(self._await("EVENT")[2])
        except ConnectionClosed:
            pass

    def _answer(self, event):
        assert sdk.Event.from_json(json.dumps(event)).verify()
        pair = self.keys.secret_key(), sdk.PublicKey.parse(event["pubkey"])
        modern = ["encryption", "nip44_v2"] in event["tags"]
        asked = json.loads(
            (sdk.nip44_decrypt if modern else sdk.nip04_decrypt)(*pair, event["content"])
        )
        method, said = asked["method"], {"result_type": asked["method"]}
        self.calls.append(method)
        try:
            if modern and not self.encryption:
                raise Fault("UNSUPPORTED_ENCRYPTION")
            act = getattr(self, method)
            said["result"] = self.behave(method, lambda: act(**asked.get("params") or {}))
            if said["result"] is None:
                return
        except Fault as fault:
            said["error"] = {"code": str(fault), "message": "simulated"}
        text = json.dumps(said)
        sealed = (
            sdk.nip44_encrypt(*pair, text, sdk.Nip44Version.V2)
            if modern
            else sdk.nip04_encrypt(*pair, text)
        )
        self._publish(23195, sealed, [["p", event["pubkey"]], ["e", event["id"]]])

    def _publish(self, kind, content, tags):
        builder = sdk.EventBuilder(sdk.Kind(kind), content).tags([sdk.Tag.parse(t) for t in tags])
        self.socket.send(f'["EVENT",{builder.sign_with_keys(self.keys).as_json()}]')

    def _await(self, kind):
        while (message := json.loads(self.socket.recv()))[0] != kind:
            pass
        return message


@contextmanager
def l402_seller(network, msat=21_000):
    """Sells each path for an invoice, which `issue` makes. `hiccups` fail paid calls."""

    def respond(request):
        token, _, preimage = request.headers.get("Authorization", "")[5:].partition(":")
        if server.tokens.get(token) == (request.path, sha256(bytes.fromhex(preimage)).hexdigest()):
            if not server.hiccups:
                return 200, b"the goods"
            if (status := server.hiccups.pop()) != 402:
                return status, b""
        invoice, token = server.issue(), b64encode(os.urandom(40)).decode()
        server.tokens[token] = request.path, network.invoices.get(invoice, {}).get("payment_hash")
        challenge = f'L402 version="0", token="{token}", invoice="{invoice}"'
        return 402, {"price_sats": 1}, {"WWW-Authenticate": challenge}

    with serving(respond) as server:
        server.tokens, server.hiccups, server.issue = {}, [], lambda: network.invoice(msat)
        yield server
