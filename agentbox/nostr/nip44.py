"""NIP-44, version 2: encrypted payloads."""

import hmac
import secrets
from base64 import b64decode, b64encode

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from agentbox.errors import Invalid
from agentbox.nostr.keys import Signer

_VERSION = b"\x02"
_SMALLEST_PAYLOAD = 99


def conversation_key(key: Signer, pubkey: str) -> bytes:
    return hmac.digest(b"nip44-v2", key.shared_x(pubkey), "sha256")


def message_keys(conversation: bytes, nonce: bytes) -> tuple[bytes, bytes, bytes]:
    """The ChaCha20 key, the ChaCha20 nonce and the HMAC key."""
    keys = HKDFExpand(SHA256(), 76, nonce).derive(conversation)
    return keys[:32], keys[32:44], keys[44:]


def padded_length(length: int) -> int:
    chunk = max(32, (1 << (length - 1).bit_length()) // 8)
    return -(-length // chunk) * chunk


def encrypt(plaintext: bytes, conversation: bytes, nonce: bytes | None = None) -> str:
    if not plaintext:
        raise Invalid("NIP-44 cannot encrypt an empty message")
    nonce = nonce or secrets.token_bytes(32)
    key, chacha_nonce, mac_key = message_keys(conversation, nonce)
    ciphertext = _chacha20(key, chacha_nonce, _pad(plaintext))
    mac = hmac.digest(mac_key, nonce + ciphertext, "sha256")
    return b64encode(_VERSION + nonce + ciphertext + mac).decode()


def decrypt(payload: str, conversation: bytes) -> bytes:
    if payload.startswith("#"):
        raise Invalid("the encryption version is not supported")
    try:
        data = b64decode(payload, validate=True)
    except ValueError:
        raise Invalid("the encrypted payload is not base64") from None
    if len(data) < _SMALLEST_PAYLOAD:
        raise Invalid("the encrypted payload is too short")
    if data[:1] != _VERSION:
        raise Invalid("the encryption version is not supported")
    nonce, ciphertext, mac = data[1:33], data[33:-32], data[-32:]
    key, chacha_nonce, mac_key = message_keys(conversation, nonce)
    if not hmac.compare_digest(mac, hmac.digest(mac_key, nonce + ciphertext, "sha256")):
        raise Invalid("the payload is damaged, or is encrypted to another key")
    return _unpad(_chacha20(key, chacha_nonce, ciphertext))


def _chacha20(key: bytes, nonce: bytes, data: bytes) -> bytes:
    counter = bytes(4)
    return Cipher(algorithms.ChaCha20(key, counter + nonce), None).encryptor().update(data)


def _length_prefix(length: int) -> bytes:
    return length.to_bytes(2 if length < 65536 else 6)


def _pad(plaintext: bytes) -> bytes:
    return _length_prefix(len(plaintext)) + plaintext.ljust(padded_length(len(plaintext)), b"\0")


def _unpad(padded: bytes) -> bytes:
    start = 2 if any(padded[:2]) else 6
    length = int.from_bytes(padded[:start])
    canonical = padded[:start] == _length_prefix(length)
    if not length or not canonical or len(padded) != start + padded_length(length):
        raise Invalid("the decrypted payload is wrongly padded")
    return padded[start : start + length]
