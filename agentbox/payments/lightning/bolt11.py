"""Reading what a Lightning invoice asks for. The wallet that pays it checks its signature."""

import re
from collections.abc import Iterator
from hashlib import sha256

import bech32
from msgspec import Struct

from agentbox.api.payments import MAX_SATS
from agentbox.errors import Invalid
from agentbox.nostr.keys import HEX_32

MAX_LENGTH = 8000
_PREFIX = re.compile(r"ln(?:bc|tb|tbs|bcrt)(?:([0-9]{1,20})([munp]?))?")
_PICOBITCOIN = {"": 10**12, "m": 10**9, "u": 10**6, "n": 10**3, "p": 1}
_TIME_WORDS, _HASH_WORDS, _SIGNATURE_WORDS, _CHECKSUM_WORDS = 7, 52, 104, 6
_HASH, _EXPIRY = 1, 6
_DEFAULT_SECONDS, _LONGEST_SECONDS = 3600, 1 << 35


class Invoice(Struct, frozen=True):
    text: str
    msat: int
    payment_hash: str
    expires_at: int

    @property
    def sats(self) -> int:
        return whole_sats(self.msat)

    def is_paid_by(self, preimage: str) -> bool:
        if not HEX_32.fullmatch(preimage):
            return False
        return sha256(bytes.fromhex(preimage)).hexdigest() == self.payment_hash


def whole_sats(msat: int) -> int:
    """Rounded up, so that a budget never counts less than was spent."""
    return -(-msat // 1000)


def decode(text: str) -> Invoice:
    """Refuses an invoice that names no amount, since no policy can judge it."""
    text = text.strip().lower().removeprefix("lightning:")
    prefix, _, data = text[:MAX_LENGTH].rpartition("1")
    words = [bech32.CHARSET.find(character) for character in data]
    named = _PREFIX.fullmatch(prefix)
    whole = len(text) <= MAX_LENGTH and -1 not in words
    if not (named and whole and bech32.bech32_verify_checksum(prefix, words)):
        raise Invalid("That is not a BOLT 11 invoice, or it is cut short. Ask for it again.")
    if named[1] is None:
        raise Invalid("The invoice names no amount. Ask for one that does.")
    msat, fraction = divmod(int(named[1]) * _PICOBITCOIN[named[2]], 10)
    if fraction or not 0 < msat <= 1000 * MAX_SATS:
        raise Invalid("The invoice's amount cannot be paid. Ask for another.")
    fields = list(_fields(words[_TIME_WORDS : -_SIGNATURE_WORDS - _CHECKSUM_WORDS]))
    hashes = [value for kind, value in fields if kind == _HASH and len(value) == _HASH_WORDS]
    if len(hashes) != 1:  # Of two, the wallet might pay one while we look up the other.
        raise Invalid("The invoice must have exactly one payment hash. Ask for another.")
    seconds = next((_number(value) for kind, value in fields if kind == _EXPIRY), _DEFAULT_SECONDS)
    expires_at = _number(words[:_TIME_WORDS]) + min(seconds, _LONGEST_SECONDS)
    return Invoice(text, msat, f"{_number(hashes[0]) >> 4:064x}", expires_at)


def _fields(words: list[int]) -> Iterator[tuple[int, list[int]]]:
    at = 0
    while at < len(words):
        end = at + 3 + _number(words[at + 1 : at + 3])
        if end > len(words):
            raise Invalid("A field of the invoice runs past its end. Ask for another.")
        yield words[at], words[at + 3 : end]
        at = end


def _number(words: list[int]) -> int:
    number = 0
    for word in words:
        number = number << 5 | word
    return number
