"""Buying under the spend policy, and the ledger of those who buy from this box."""

from base64 import b64decode
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from agentbox.api.operation import Key, Operation, Route
from agentbox.identity.rights import Right

MAX_SATS = 21 * 10**14
KEY_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._:-]{0,159}"

Sats = Annotated[int, Meta(ge=1, le=MAX_SATS)]
Memo = Annotated[str, Meta(max_length=500)]
Account = Annotated[str, Meta(description="A key, a peer's alias, or alias/agent.")]
PaymentKey = Annotated[
    str,
    Meta(
        pattern=f"^{KEY_PATTERN}$(?!\\n)",
        description="Your name for this one payment, such as a UUID. Repeat it on every retry.",
    ),
]
Wait = Annotated[
    int, Meta(ge=0, le=600, description="How long to wait for the operator, if approval is needed.")
]
Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
Outcome = Literal["paid", "denied", "failed", "pending-approval", "pending"]


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One attempt to pay. `denied` and `failed` cost nothing; `pending` holds its budget."""

    urn: str
    activity: str
    owner_did: str
    agent: Annotated[str | None, Meta(description="The payer's name; null for the operator.")]
    purpose: Literal["fetch", "top-up", "reward"]
    origin: Annotated[str, Meta(description="The seller's origin, or a reward's payee.")]
    memo: str
    scheme: str
    amount_sats: int
    fee_sats: int
    outcome: Outcome
    key: str
    idempotency_key: Annotated[
        str, Meta(description="What the seller knows: the key, with ~2, ~3… after a failure.")
    ]
    created_at: int
    reason: str | None = None
    message: str = ""
    approval: Annotated[str | None, Meta(description="The code of the request for approval.")] = (
        None
    )
    seller_receipt: dict[str, Any] | None = None
    invoice: str | None = None
    preimage: str | None = None

    @property
    def settled(self) -> bool:
        return self.outcome in ("paid", "denied", "failed")


class Fetched(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The seller's answer, or the box's own 402 with `error` and `message` if it did not buy."""

    url: str
    status: int
    headers: Annotated[dict[str, str], Meta(description="Their names are in lowercase.")]
    text: Annotated[str | None, Meta(description="The body, if it is UTF-8.")] = None
    base64: Annotated[str | None, Meta(description="Any other body.")] = None
    receipt: Annotated[Receipt | None, Meta(description="Absent if no payment was asked.")] = None

    @property
    def ok(self) -> bool:
        return self.status < 400

    @property
    def content(self) -> bytes:
        return b64decode(self.base64) if self.base64 else (self.text or "").encode()

    def json(self) -> Any:
        return msgspec.json.decode(self.content)


class PayFetch(Operation[Fetched]):
    """Make an HTTP request, and pay for it under the operator's spend policy if it costs money.

    Give each purchase a new `key`. If the call breaks off, or its receipt says pending or
    pending-approval, call again with the SAME key: that never pays twice, and a new key does.
    """

    route = Route("POST", "/v1/pay/fetch", Right.ACT)
    url: Annotated[str, Meta(max_length=4000)]
    method: Method = "GET"
    headers: Annotated[dict[str, str], Meta(max_length=100)] = field(default_factory=dict)
    text: Annotated[str | None, Meta(description="The request's body.")] = None
    base64: Annotated[str | None, Meta(description="A body that is not text.")] = None
    key: PaymentKey | None = None
    wait_seconds: Wait = 20


class TopUp(Operation[Receipt]):
    """Pay into the caller's account on another box's ledger by Lightning, under the policy."""

    route = Route("POST", "/v1/pay/top-ups", Right.ACT)
    seller: Annotated[str, Meta(max_length=2000, description="A peer's alias, or a box's URL.")]
    sats: Sats
    key: PaymentKey
    wait_seconds: Wait = 20


class PayReward(Operation[Receipt]):
    """Pay a key once, under the policy: by its invoice, or else as a credit on this ledger."""

    route = Route("POST", "/v1/pay/rewards", Right.OPERATE)
    key: PaymentKey
    payer: Annotated[Key, Meta(description="The operator or agent whose budget it comes from.")]
    payee: Key
    sats: Sats
    invoice: str | None = None
    memo: Memo = ""
    wait_seconds: Wait = 0


class ListReceipts(Operation[list[Receipt]]):
    """The newest attempts to pay. An agent sees only its own."""

    route = Route("GET", "/v1/pay/receipts", Right.OBSERVE)
    agent: str | None = None
    key: str | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 50
    offset: Annotated[int, Meta(ge=0, le=2**53)] = 0


class GetReceipt(Operation[Receipt]):
    """One receipt, by its URN. An agent sees only its own."""

    route = Route("GET", "/v1/pay/receipts/{urn}", Right.OBSERVE)
    urn: str


class Allowance(Struct):
    agent: Annotated[str | None, Meta(description="Null for the operator.")]
    did: str
    daily_budget_sats: int
    spent_sats: int
    left_sats: int
    by_origin: dict[str, int]
    removed: Annotated[bool, Meta(description="An agent that has since been removed.")] = False


class Budget(Struct):
    enabled: bool
    day: Annotated[str, Meta(description="Today, in UTC.")]
    max_sats_per_call: int
    approval_threshold_sats: int
    allow_origins: list[str]
    daily_budget_sats: int
    spent_sats: Annotated[int, Meta(description="With fees, and with what is held.")]
    held_sats: Annotated[int, Meta(description="For payments whose outcome is not yet known.")]
    left_sats: int
    payers: list[Allowance]


class GetBudget(Operation[Budget]):
    """The spend policy, who spent what today and where, and what is left."""

    route = Route("GET", "/v1/pay/budget", Right.OBSERVE)


class Balance(Struct):
    account: Annotated[str, Meta(description="A DID, or one of the box's own accounts.")]
    balance_sats: int
    credit_limit_sats: int


class ListBalances(Operation[list[Balance]]):
    """Every account on this box's ledger. The balances add up to zero."""

    route = Route("GET", "/v1/ledger/accounts", Right.OPERATE)


class GetBalance(Operation[Balance]):
    """What a key holds on this box's ledger."""

    route = Route("GET", "/v1/ledger/accounts/{key}", Right.OPERATE)
    key: Account


class CreditAccount(Operation[Balance]):
    """Add to what a key may spend here. A negative amount takes a credit back."""

    route = Route("POST", "/v1/ledger/accounts/{key}/credits", Right.OPERATE)
    key: Account
    sats: Annotated[int, Meta(ge=-MAX_SATS, le=MAX_SATS)]
    memo: Memo = ""
    reference: Annotated[
        PaymentKey | None, Meta(description="A credit that repeats its reference is made once.")
    ] = None


class SetCreditLimit(Operation[Balance]):
    """Let a key's balance fall so far below zero. A peer's agents share their operator's."""

    route = Route("PUT", "/v1/ledger/accounts/{key}/limit", Right.OPERATE)
    key: Account
    sats: Annotated[int, Meta(ge=0, le=MAX_SATS)]


class Entry(Struct):
    """Sats that left one account and entered another."""

    seq: int
    at: int
    kind: Literal["credit", "deposit", "reward", "sale", "refund"]
    source: str
    target: str
    sats: int
    memo: str


class ListEntries(Operation[list[Entry]]):
    """The newest entries on this box's ledger, of one key or of all."""

    route = Route("GET", "/v1/ledger/entries", Right.OPERATE)
    key: Account | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 50
    before: Annotated[int, Meta(ge=1, le=2**53, description="An entry's `seq`.")] = 2**53


class WalletStatus(Struct):
    wallet: Annotated[str, Meta(description="The wallet service's hex key.")]
    client: Annotated[str, Meta(description="The hex key with which the box talks to it.")]
    relays: list[str]
    balance_sats: Annotated[int | None, Meta(description="Null if the wallet will not say.")]


class GetWallet(Operation[WalletStatus]):
    """Reach the Lightning wallet, and give its balance."""

    route = Route("GET", "/v1/pay/wallet", Right.OPERATE)


class IssuedInvoice(Struct):
    invoice: str
    payment_hash: str
    amount_sats: int
    expires_at: int


class MakeInvoice(Operation[IssuedInvoice]):
    """Ask the box's wallet for a Lightning invoice."""

    route = Route("POST", "/v1/pay/invoices", Right.ACT, status=201)
    sats: Sats
    memo: Memo = ""
    seconds: Annotated[int, Meta(ge=60, le=30 * 86400)] = 86400
