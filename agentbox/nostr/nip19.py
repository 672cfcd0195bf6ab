"""NIP-19: keys in bech32."""

import bech32

from agentbox.errors import Invalid

MAX_LENGTH = 5000
_TLV_PUBKEY, _TLV_RELAY = 0, 1


def encode(prefix: str, data: bytes) -> str:
    return bech32.bech32_encode(prefix, bech32.convertbits(data, 8, 5) or [])


def decode(prefix: str, text: str) -> bytes:
    """The error never repeats the text, which may be a secret key."""
    # The library's own decoder stops at Bitcoin's 90 characters, which NIP-19 exceeds.
    found, _, body = text[:MAX_LENGTH].lower().rpartition("1")
    words = [bech32.CHARSET.find(character) for character in body]
    if found == prefix and -1 not in words and bech32.bech32_verify_checksum(prefix, words):
        data = bech32.convertbits(words[:-6], 5, 8, pad=False)
        if data is not None:
            return bytes(data)
    raise Invalid(f"That {prefix} is mistyped or cut short. Copy it again, whole.")


def npub(pubkey: str) -> str:
    return encode("npub", bytes.fromhex(pubkey))


def nprofile(pubkey: str, relays: list[str]) -> str:
    """A key with the relays where it is found."""
    items = [(_TLV_PUBKEY, bytes.fromhex(pubkey)), *((_TLV_RELAY, r.encode()) for r in relays)]
    return encode("nprofile", b"".join(bytes([kind, len(v)]) + v for kind, v in items))


def nprofile_pubkey(text: str) -> bytes:
    rest = decode("nprofile", text)
    while len(rest) >= 2:
        kind = rest[0]
        end = 2 + rest[1]
        if kind == _TLV_PUBKEY:
            return rest[2:end]
        rest = rest[end:]
    raise Invalid("That nprofile holds no key. Give the npub instead.")
