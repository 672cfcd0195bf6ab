"""did:nostr, its document, and keys as people type them."""

from collections.abc import Sequence
from typing import Any

from agentbox.errors import Invalid
from agentbox.nostr import nip19
from agentbox.nostr.keys import HEX_32

PREFIX = "did:nostr:"
CONTEXTS = ["https://www.w3.org/ns/cid/v1", "https://w3id.org/nostr/context"]
_MULTIKEY_PREFIX = "fe70102"  # Base 16, a secp256k1 public key, even y.


def did(pubkey: str) -> str:
    return PREFIX + pubkey


def pubkey_of(identity: str) -> str:
    """The key in a DID from the wire, where only the canonical spelling is valid."""
    pubkey = identity.removeprefix(PREFIX)
    if pubkey == identity or not HEX_32.fullmatch(pubkey):
        raise Invalid(f"{identity!r:.90} is not did:nostr: and 64 lowercase hex digits")
    return pubkey


def parse_key(text: str) -> str:
    """The hex of a public key typed as hex, npub, nprofile or DID, in any letter case."""
    key = text.strip().lower().removeprefix(PREFIX).removeprefix("nostr:")
    if key.startswith(("nsec1", "ncryptsec1")):
        raise Invalid("That is a secret key; keep it to yourself. Give its npub instead.")
    if key.startswith("npub1"):
        key = nip19.decode("npub", key).hex()
    elif key.startswith("nprofile1"):
        key = nip19.nprofile_pubkey(key).hex()
    if not HEX_32.fullmatch(key):
        raise Invalid("That is not a public key. Give an npub, a did:nostr or 64 hex digits.")
    return key


def document(
    pubkey: str, *, relays: Sequence[str] = (), pod: str | None = None, aliases: Sequence[str] = ()
) -> dict[str, Any]:
    identity = did(pubkey)
    services = [(f"relay{n}", "Relay", url) for n, url in enumerate(relays, start=1)]
    services += [("pod", "SolidStorage", pod)] if pod else []
    members = {
        "@context": CONTEXTS,
        "id": identity,
        "type": "DIDNostr",
        "alsoKnownAs": list(aliases),
        "verificationMethod": [
            {
                "id": f"{identity}#key1",
                "type": "Multikey",
                "controller": identity,
                "publicKeyMultibase": _MULTIKEY_PREFIX + pubkey,
            }
        ],
        "authentication": ["#key1"],
        "assertionMethod": ["#key1"],
        "service": [
            {"id": f"{identity}#{name}", "type": kind, "serviceEndpoint": url}
            for name, kind, url in services
        ],
    }
    return {name: value for name, value in members.items() if value}
