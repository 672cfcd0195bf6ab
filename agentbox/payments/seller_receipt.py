"""The seller's signed receipt: what became of one of a buyer's keys."""

from base64 import b64decode, b64encode
from typing import Literal, get_args

from msgspec import Struct

from agentbox.identity.did import did
from agentbox.nostr.event import Event, decode, encode, sign, verify
from agentbox.nostr.keys import Signer

KIND = 8402
HEADER = "X-Pay-Receipt"
SALES_PATH = "/v1/pay/sales"

Outcome = Literal["pending", "paid", "refunded", "void"]


class Sale(Struct, frozen=True):
    buyer: str
    key: str
    outcome: Outcome
    at: int
    request: str = ""
    account: str = ""
    """The buyer's own, or its operator's."""
    sats: int = 0
    delivery: int | None = None


def sign_receipt(seller: Signer, sale: Sale) -> Event:
    tags = [["p", sale.buyer], ["idempotency", sale.key], ["outcome", sale.outcome]]
    if sale.account:
        tags += [["price", str(sale.sats)], ["account", did(sale.account)]]
        tags += [["request", sale.request]]
    return sign(seller, KIND, "", tags, sale.at)


def to_header(receipt: Event) -> str:
    return b64encode(encode(receipt)).decode()


def from_header(value: str, seller: str | None, buyer: str, key: str) -> Event | None:
    """The receipt in a header, if the seller really signed it about this key."""
    try:
        verify(receipt := decode(b64decode(value)))
    except ValueError:
        return None
    about = receipt.kind, receipt.pubkey, receipt.value("p"), receipt.value("idempotency")
    known = receipt.value("outcome") in get_args(Outcome)
    return receipt if known and about == (KIND, seller, buyer, key) else None
