"""NIP-04 encryption. It is deprecated, and only wallets and apps that know nothing newer get it."""

import secrets
from base64 import b64decode, b64encode

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from agentbox.errors import Invalid

_PADDING = PKCS7(algorithms.AES.block_size)


def encrypt(plaintext: bytes, shared_x: bytes) -> str:
    iv = secrets.token_bytes(16)
    padder = _PADDING.padder()
    encryptor = Cipher(algorithms.AES(shared_x), modes.CBC(iv)).encryptor()
    ciphertext = encryptor.update(padder.update(plaintext) + padder.finalize())
    return f"{b64encode(ciphertext).decode()}?iv={b64encode(iv).decode()}"


def decrypt(payload: str, shared_x: bytes) -> bytes:
    ciphertext, _, iv = payload.partition("?iv=")
    try:
        decryptor = Cipher(algorithms.AES(shared_x), modes.CBC(b64decode(iv))).decryptor()
        padded = decryptor.update(b64decode(ciphertext)) + decryptor.finalize()
        unpadder = _PADDING.unpadder()
        return unpadder.update(padded) + unpadder.finalize()
    except ValueError:
        raise Invalid("the payload is damaged, or is encrypted to another key") from None
