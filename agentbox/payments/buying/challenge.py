"""What kind of payment an HTTP answer asks for. Pure; it never raises; unknown means refuse."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentbox.api.payments import MAX_SATS

MAX_CHALLENGE_BYTES = 65536
LEDGER: Literal["agentbox-ledger"] = "agentbox-ledger"
# A parameter, or a word on its own, which is a scheme if it follows a comma (RFC 9110, 11.6.1).
_PART = re.compile(r'(,\s*+)?([^\s,="]++)(\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^\s,"]*+)))?')
_TOKEN = re.compile(r"[!-~]+")

Reason = Literal[
    "body-too-large", "amount-mismatch", "invalid-amount", "unsupported-version", "l402-malformed"
]
Object = dict[str, Any]


class LedgerOffer(Struct, frozen=True):
    amount: int
    pay_to: str | None
    sales_endpoint: str | None
    """Only a seller who names this debits no more than the buyer agrees to."""


class L402Offer(Struct, frozen=True):
    macaroon: str
    invoice: str


class X402Offer(Struct, frozen=True):
    version: int
    accepts: list[Object]

    @property
    def price(self) -> str:
        """The first entry's, in the smallest unit of its asset."""
        first = self.accepts[0]
        amount = first.get("maxAmountRequired" if self.version == 1 else "amount")
        return f"{amount!s:.40} units of {first.get('asset')!s:.70} on {first['network']:.40}"


class Challenge(Struct, frozen=True):
    scheme: Literal["agentbox-ledger", "x402", "l402", "unknown"]
    offer: LedgerOffer | L402Offer | X402Offer | None = None
    reason: Reason | None = None
    auth_scheme: str = "L402"
    """What the proof of an L402 payment must be called: older sellers know only LSAT."""


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Challenge:
    """The first offer that the box can pay, or else why the first one cannot be paid."""
    found: list[Challenge | None] = []
    if len(body) > MAX_CHALLENGE_BYTES:
        found.append(Challenge("unknown", reason="body-too-large"))
    elif status == 402:
        fields = _object(body)
        found += _ledger(headers, fields), _x402_header(headers), _x402(fields, version=1)
    if status in (401, 402):
        found += _l402(headers)
    challenges = [challenge for challenge in found if challenge]
    payable = [each for each in challenges if isinstance(each.offer, LedgerOffer | L402Offer)]
    return (payable or challenges or [Challenge("unknown")])[0]


def whole_amount(value: object) -> int | None:
    """JSON has one kind of number, so 12.0 is twelve."""
    if isinstance(value, int | float) and _is_number(value) and 0 < value <= MAX_SATS:
        return int(value) if value == int(value) else None
    return None


def _ledger(headers: Mapping[str, str], body: Object) -> Challenge | None:
    entry = next((entry for entry in _accepts(body) if entry.get("scheme") == LEDGER), {})
    amounts = [entry.get("amount")] if entry else []
    if _text(body, "deposit_endpoint") is not None and "sats" in _header(headers, "x-pay-currency"):
        amounts.append(body.get("cost_sats"))
    elif not entry and body.get("unit") == "sat" and _text(body, "deposit"):
        amounts.append(body.get("cost"))  # A pod's own form.
    if not amounts:
        return None
    if len(set(filter(_is_number, amounts))) > 1:
        return Challenge("unknown", reason="amount-mismatch")
    stated = [whole_amount(amount) for amount in amounts if amount is not None]
    if not stated or None in stated or entry.get("currency", "sats") != "sats":
        return Challenge("unknown", reason="invalid-amount")
    offer = LedgerOffer(stated[0] or 0, _text(entry, "pay_to"), _text(entry, "sales"))
    return Challenge(LEDGER, offer)


def _x402_header(headers: Mapping[str, str]) -> Challenge | None:
    value = next(iter(_header(headers, "payment-required")), "")
    try:
        return _x402(_object(b64decode(value[: 2 * MAX_CHALLENGE_BYTES] + "==", b"-_")), version=2)
    except ValueError:
        return None


def _x402(fields: Object, version: int) -> Challenge | None:
    """Version 1 travels in the body, and version 2 in a header."""
    entries = _accepts(fields)
    claimed = fields.get("x402Version")
    named = all(_text(e, "scheme") is not None and _text(e, "network") is not None for e in entries)
    if type(claimed) is not int or not entries or entries != fields["accepts"] or not named:
        return None
    if claimed != version:
        return Challenge("x402", reason="unsupported-version")
    return Challenge("x402", X402Offer(version, entries))


def _l402(headers: Mapping[str, str]) -> Iterator[Challenge]:
    for value in _header(headers, "www-authenticate"):
        for scheme, said in _auth_challenges(value):
            if scheme not in ("L402", "LSAT"):
                continue
            token = said.get("token") or said.get("macaroon", "")
            invoice = said.get("invoice", "")
            if _TOKEN.fullmatch(token) and invoice.lower().startswith(("lnbc", "lntb")):
                yield Challenge("l402", L402Offer(token, invoice), auth_scheme=scheme)
            else:
                yield Challenge("unknown", reason="l402-malformed")


def _auth_challenges(value: str) -> list[tuple[str, dict[str, str]]]:
    """Each scheme in one WWW-Authenticate header, with its parameters."""
    challenges: list[tuple[str, dict[str, str]]] = []
    for comma, name, assignment, quoted, bare in _PART.findall(f",{value}"):
        if assignment and challenges:
            challenges[-1][1][name.lower()] = quoted or bare
        elif comma and not assignment:
            challenges.append((name.upper(), {}))
    return challenges


def _header(headers: Mapping[str, str], wanted: str) -> list[str]:
    return [value for name, value in headers.items() if name.lower() == wanted]


def _object(text: bytes) -> Object:
    try:
        return msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=Object)
    except (ValueError, RecursionError):
        return {}


def _accepts(fields: Object) -> list[Object]:
    entries = fields.get("accepts")
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list) else []


def _text(fields: Object, name: str) -> str | None:
    return value if isinstance(value := fields.get(name), str) else None


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
