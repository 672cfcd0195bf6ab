"""NIP-59 gift wraps: a rumor, in a seal signed by its author, in a wrap signed by nobody."""

import secrets
import time
from collections.abc import Iterable

import msgspec

from agentbox.errors import Invalid
from agentbox.nostr import nip44
from agentbox.nostr.event import Event, Rumor, decode, encode, sign, verify
from agentbox.nostr.keys import SecretKey, Signer
from agentbox.nostr.kinds import GIFT_WRAP, SEAL

BACKDATE_SECONDS = 2 * 86400

_decode_rumor = msgspec.json.Decoder(Rumor).decode


def wrap(rumor: Rumor, author: Signer, recipient: str, tags: Iterable[list[str]] = ()) -> Event:
    seal = _enclose(rumor, author, recipient, SEAL, [])
    return _enclose(seal, SecretKey.generate(), recipient, GIFT_WRAP, [["p", recipient], *tags])


def unwrap(gift: Event, key: Signer) -> Rumor:
    """The rumor in a verified wrap, with its author proven and its id computed here."""
    seal = decode(_open(gift, key))
    if seal.kind != SEAL:
        raise Invalid(f"the gift wrap holds kind {seal.kind}, not a seal")
    verify(seal)
    plaintext = _open(seal, key)
    try:
        rumor = _decode_rumor(plaintext)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the seal holds no message: {error}") from None
    if rumor.pubkey != seal.pubkey:
        raise Invalid("the message names an author other than the key that sealed it")
    return msgspec.structs.replace(rumor, id=rumor.digest().hex())


def _enclose(inner: Rumor, key: Signer, recipient: str, kind: int, tags: list[list[str]]) -> Event:
    content = nip44.encrypt(encode(inner), nip44.conversation_key(key, recipient))
    return sign(key, kind, content, tags, int(time.time()) - secrets.randbelow(BACKDATE_SECONDS))


def _open(outer: Event, key: Signer) -> bytes:
    return nip44.decrypt(outer.content, nip44.conversation_key(key, outer.pubkey))
