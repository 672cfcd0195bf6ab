"""How the parts of a box sign and decrypt as its keys, without ever holding a secret."""

from collections.abc import Callable

from agentbox.errors import NotFound
from agentbox.identity.keystore import KeyStore
from agentbox.nostr.keys import SecretKey, Signer
from agentbox.nostr.nip19 import npub


class Signers:
    def __init__(self, keys: KeyStore, protect: Callable[[str], None]) -> None:
        """`protect` is given each secret, so that the privacy filter can stop it."""
        self._keys = keys
        self._protect = protect
        self._by_pubkey: dict[str, Signer] = {}
        self.operator = self._add(keys.operator)
        self.mirror = self._add(keys.operator.derive_subkey("agentbox-mirror-v1"))
        """Sends copies of conversations to the operator's devices."""
        for key in keys.load_agents():
            self._add(key)

    def of(self, pubkey: str) -> Signer:
        if pubkey not in self._by_pubkey:
            raise NotFound(f"This box holds no secret for {npub(pubkey)}.")
        return self._by_pubkey[pubkey]

    def for_new_agent(self, name: str) -> Signer:
        """A name that an agent has had before gets that agent's key."""
        return self._add(self._keys.agent(name))

    def _add(self, key: SecretKey) -> Signer:
        self._protect(key.secret.hex())
        return self._by_pubkey.setdefault(key.pubkey, Signer(key.secret))
