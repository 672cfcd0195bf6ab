"""The encryption of a NIP-17 file, a piece at a time: AES-GCM, with its tag after the last byte."""

import secrets
from collections.abc import AsyncIterable, AsyncIterator
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from agentbox.errors import Invalid

ALGORITHM = "aes-gcm"
TAG_BYTES = 16


class FileCipher:
    def __init__(self, key: str, nonce: str) -> None:
        """Both are hex."""
        self.key, self.nonce = key, nonce
        try:
            self._cipher = Cipher(
                algorithms.AES(bytes.fromhex(key)), modes.GCM(bytes.fromhex(nonce))
            )
        except ValueError:
            raise Invalid("its message has no usable decryption-key and decryption-nonce") from None

    @classmethod
    def generate(cls) -> Self:
        """With a nonce of 16 bytes, as Amethyst and 0xchat make it."""
        return cls(secrets.token_hex(32), secrets.token_hex(16))

    async def encrypt(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        encryptor = self._cipher.encryptor()
        async for chunk in chunks:
            yield encryptor.update(chunk)
        yield encryptor.finalize() + encryptor.tag

    async def decrypt(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        """What it gives is unproven until it has ended without an error."""
        decryptor = self._cipher.decryptor()
        tail = b""
        async for chunk in chunks:
            pending = tail + chunk
            tail = pending[-TAG_BYTES:]
            yield decryptor.update(memoryview(pending)[:-TAG_BYTES])
        try:
            decryptor.finalize_with_tag(tail)
        except (InvalidTag, ValueError):
            raise Invalid("it is damaged, or was encrypted with another key") from None
