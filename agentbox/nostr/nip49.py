"""NIP-49: a secret key encrypted under a password, as `ncryptsec1…`."""

import secrets
import unicodedata

from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from nacl.exceptions import CryptoError
from nacl.secret import Aead

from agentbox.errors import Invalid
from agentbox.nostr import nip19
from agentbox.nostr.keys import SecretKey

_VERSION, _LENGTH = 2, 91
_LOG_N = 18  # 256 MiB, which a phone can still spare to import the key.
_MAX_LOG_N = 22  # 4 GiB, the most that the NIP lists.
_STORED_UNENCRYPTED = b"\x00"


def encrypt(key: SecretKey, password: str) -> str:
    salt = secrets.token_bytes(16)
    nonce = secrets.token_bytes(24)
    sealed = Aead(stretch(password, salt, _LOG_N)).encrypt(key.secret, _STORED_UNENCRYPTED, nonce)
    head = bytes([_VERSION, _LOG_N]) + salt + nonce + _STORED_UNENCRYPTED
    return nip19.encode("ncryptsec", head + sealed.ciphertext)


def decrypt(ncryptsec: str, password: str) -> SecretKey:
    data = nip19.decode("ncryptsec", ncryptsec)
    if len(data) != _LENGTH or data[0] != _VERSION or not 1 <= data[1] <= _MAX_LOG_N:
        raise Invalid("That ncryptsec is of an unknown version or strength. Export it again.")
    log_n, salt, nonce, handling, sealed = data[1], data[2:18], data[18:42], data[42:43], data[43:]
    try:
        return SecretKey(Aead(stretch(password, salt, log_n)).decrypt(sealed, handling, nonce))
    except CryptoError:
        raise Invalid("That password does not open this key. Check it and try again.") from None


def stretch(password: str, salt: bytes, log_n: int) -> bytes:
    """The same key for a password, however its accents were typed."""
    normal = unicodedata.normalize("NFKC", password).encode()
    return Scrypt(salt, length=32, n=2**log_n, r=8, p=1).derive(normal)
