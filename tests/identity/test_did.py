import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.identity import did
from agentbox.nostr import nip19
from tests.identity.support import check_document
from tests.support.outside import vectors

KEYS = st.binary(min_size=32, max_size=32).map(bytes.hex)


def test_the_document_vectors_pass():
    for case in vectors("mesh/did-doc-conformance.json")["vectors"]:
        found = case["document"]
        if not case["valid"]:
            with pytest.raises(Invalid):
                check_document(found)
        elif case["shape"] != "complete":
            relays = [service["serviceEndpoint"] for service in found.get("service", [])]
            key = check_document(found)
            assert did.document(key, relays=relays, aliases=found.get("alsoKnownAs", [])) == found
        else:
            assert did.did(check_document(found)) == found["id"]


def test_the_forums_extra_context_is_accepted():
    found = did.document("a" * 64) | {"@context": ["https://www.w3.org/ns/did/v1", *did.CONTEXTS]}
    assert check_document(found) == "a" * 64


@given(KEYS, st.sampled_from([str.lower, str.upper]), st.sampled_from(["{}", " {} ", "{}\r\n"]))
def test_a_key_is_read_in_any_form_case_and_spacing(key, case, spacing):
    npub = nip19.npub(key)
    for form in (key, npub, f"nostr:{npub}", did.did(key), nip19.nprofile(key, ["wss://a/"])):
        assert did.parse_key(spacing.format(case(form))) == key


def test_a_secret_key_given_as_a_public_one_is_refused_and_not_repeated():
    nsec = nip19.encode("nsec", b"\x01" * 32)
    with pytest.raises(Invalid, match="secret key") as refusal:
        did.parse_key(nsec)
    assert nsec not in str(refusal.value)


@given(KEYS, st.integers(5, 62))
def test_an_npub_with_a_typo_is_refused(key, at):
    npub = nip19.npub(key)
    with pytest.raises(Invalid, match="mistyped"):
        did.parse_key(npub[:at] + ("q" if npub[at] != "q" else "p") + npub[at + 1 :])


def test_a_did_on_the_wire_has_one_spelling():
    for other in ("did:nostr:" + "A" * 64, "a" * 64, f"did:nostr:{nip19.npub('a' * 64)}"):
        with pytest.raises(Invalid):
            did.pubkey_of(other)
