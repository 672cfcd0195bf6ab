from agentbox.errors import Invalid
from agentbox.identity.did import CONTEXTS, document, pubkey_of

_DID_CORE_CONTEXT = "https://www.w3.org/ns/did/v1"


def check_document(found):
    """The key that a DID document describes, if it describes it canonically."""
    pubkey = pubkey_of(str(found.get("id")))
    if found.get("@context") not in (CONTEXTS, [_DID_CORE_CONTEXT, *CONTEXTS]):
        raise Invalid(f"a did:nostr document has the @context {CONTEXTS}")
    expected = document(pubkey)
    for member in ("type", "verificationMethod"):
        if found.get(member) != expected[member]:
            raise Invalid(f"this DID document's {member} must be {expected[member]}")
    return pubkey
