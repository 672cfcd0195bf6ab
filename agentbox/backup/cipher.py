"""A stream encrypted under a password: scrypt, then libsodium's secretstream in fixed chunks."""

import io
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from agentbox.errors import Invalid
from agentbox.nostr.nip49 import stretch

MAGIC = b"agentbox-encrypted-1\n"
CHUNK_BYTES = 1024 * 1024
_SALT_BYTES = 16
_LOG_N = 18
_MORE = sodium.crypto_secretstream_xchacha20poly1305_TAG_MESSAGE
_LAST = sodium.crypto_secretstream_xchacha20poly1305_TAG_FINAL


@contextmanager
def encrypting(file: BinaryIO, password: str) -> Iterator[BinaryIO]:
    writer = _Writer(file, password)
    yield writer  # type: ignore[misc]
    writer.push(_LAST)


def decrypting(file: BinaryIO, password: str) -> BinaryIO:
    """Reads what follows `MAGIC`. A changed, dropped or missing chunk raises `Invalid`."""
    return io.BufferedReader(_Reader(file, password))


class _Writer(io.RawIOBase):
    def __init__(self, file: BinaryIO, password: str) -> None:
        self._file = file
        self._pending = bytearray()
        self._state = sodium.crypto_secretstream_xchacha20poly1305_state()
        salt = secrets.token_bytes(_SALT_BYTES)
        key = stretch(password, salt, _LOG_N)
        header = sodium.crypto_secretstream_xchacha20poly1305_init_push(self._state, key)
        file.write(MAGIC + salt + header)

    def write(self, data: Any) -> int:
        self._pending += data
        while len(self._pending) >= CHUNK_BYTES:
            self.push(_MORE)
        return len(data)

    def push(self, tag: int) -> None:
        chunk = bytes(self._pending[:CHUNK_BYTES])
        del self._pending[:CHUNK_BYTES]
        push = sodium.crypto_secretstream_xchacha20poly1305_push
        self._file.write(push(self._state, chunk, tag=tag))


class _Reader(io.RawIOBase):
    def __init__(self, file: BinaryIO, password: str) -> None:
        self._chunks = _chunks(file, password)
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (count := self._ready.readinto(buffer)):
            self._ready = io.BytesIO(next(self._chunks, b""))
            return self._ready.readinto(buffer)
        return count


def _chunks(file: BinaryIO, password: str) -> Iterator[bytes]:
    state = sodium.crypto_secretstream_xchacha20poly1305_state()
    tag = _MORE
    problem = "That password does not open this backup, or the file is damaged."
    try:
        key = stretch(password, file.read(_SALT_BYTES), _LOG_N)
        header = file.read(sodium.crypto_secretstream_xchacha20poly1305_HEADERBYTES)
        sodium.crypto_secretstream_xchacha20poly1305_init_pull(state, header, key)
        while tag != _LAST:
            sealed = file.read(CHUNK_BYTES + sodium.crypto_secretstream_xchacha20poly1305_ABYTES)
            chunk, tag = sodium.crypto_secretstream_xchacha20poly1305_pull(state, sealed)
            problem = "The backup is damaged or cut short. Copy it again."
            yield chunk
    except CryptoError:
        raise Invalid(problem) from None
