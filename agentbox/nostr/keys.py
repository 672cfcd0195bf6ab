"""BIP-340 signatures and ECDH. The only module that touches libsecp256k1."""

import hmac
import re
import secrets
from functools import lru_cache
from typing import Self

from btclib_secp256k1 import ecdh, ssa, xonly

from agentbox.errors import Invalid

HEX_32 = re.compile(r"[0-9a-f]{64}")


class Signer:
    """Signs and decrypts as a key, and gives out only its public half."""

    __slots__ = ("_secret", "_signer", "pubkey")

    def __init__(self, secret: bytes) -> None:
        try:
            self._signer = ssa.Signer(secret)
        except ValueError:
            raise Invalid(
                "A secret key is 32 bytes, above zero and below the curve order."
            ) from None
        self._secret = secret
        self.pubkey: str = self._signer.pubkey()[0].hex()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(pubkey={self.pubkey!r})"

    def sign(self, digest: bytes) -> str:
        return self._signer.sign(digest).hex()

    def shared_x(self, pubkey: str) -> bytes:
        """The bare x coordinate of the ECDH point; most libraries give a hash of it instead."""
        try:
            return ecdh.shared_point(b"\x02" + bytes.fromhex(pubkey), self._secret)[1:]
        except ValueError:
            raise Invalid(f"{pubkey!r:.70} is not a public key on the curve.") from None

    def derive_secret(self, tag: str) -> bytes:
        """HMAC-SHA-256 of the tag under the root's bytes as stored, with no BIP-340 negation."""
        return hmac.digest(self._secret, tag.encode(), "sha256")

    def derive_subkey(self, tag: str) -> Self:
        return type(self)(self.derive_secret(tag))


class SecretKey(Signer):
    """For what makes, stores or exports keys. Everything else takes a `Signer`."""

    __slots__ = ()

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @property
    def secret(self) -> bytes:
        return self._secret


def verify_signature(digest: bytes, pubkey: str, sig: str) -> bool:
    """Nostr spells keys and signatures in lowercase hex, so any other spelling fails."""
    try:
        signature = bytes.fromhex(sig)
        return signature.hex() == sig and ssa.verify(digest, _point(pubkey), signature)
    except ValueError:
        return False


@lru_cache(maxsize=4096)
def _point(pubkey: str) -> bytes:
    """Finding a key's y takes a tenth of a verification, and most authors sign more than once."""
    if not HEX_32.fullmatch(pubkey):
        raise ValueError
    return xonly.to_pubkey(bytes.fromhex(pubkey), compressed=False)
