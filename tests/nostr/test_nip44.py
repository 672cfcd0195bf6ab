from hashlib import sha256

import nostr_sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.nostr import nip44
from agentbox.nostr.keys import SecretKey
from tests.support.outside import vectors

raw = bytes.fromhex


@pytest.fixture
def published():
    return vectors("nip44/nip44.vectors.json")["v2"]


def test_conversation_keys_match_the_vectors(published):
    for case in published["valid"]["get_conversation_key"]:
        found = nip44.conversation_key(SecretKey(raw(case["sec1"])), case["pub2"])
        assert found.hex() == case["conversation_key"]


def test_message_keys_match_the_vectors(published):
    cases = published["valid"]["get_message_keys"]
    for case in cases["keys"]:
        found = nip44.message_keys(raw(cases["conversation_key"]), raw(case["nonce"]))
        assert found == (raw(case["chacha_key"]), raw(case["chacha_nonce"]), raw(case["hmac_key"]))


def test_padded_lengths_match_the_vectors(published):
    for length, padded in published["valid"]["calc_padded_len"]:
        assert nip44.padded_length(length) == padded


def test_payloads_match_the_vectors(published):
    for case in published["valid"]["encrypt_decrypt"]:
        key = nip44.conversation_key(
            SecretKey(raw(case["sec1"])), SecretKey(raw(case["sec2"])).pubkey
        )
        assert nip44.encrypt(case["plaintext"].encode(), key, raw(case["nonce"])) == case["payload"]
        assert nip44.decrypt(case["payload"], key).decode() == case["plaintext"]
    for case in published["valid"]["encrypt_decrypt_long_msg"]:
        text = (case["pattern"] * case["repeat"]).encode()
        payload = nip44.encrypt(text, raw(case["conversation_key"]), raw(case["nonce"]))
        assert sha256(payload.encode()).hexdigest() == case["payload_sha256"]


def test_the_invalid_vectors_are_refused(published):
    for case in published["invalid"]["get_conversation_key"]:
        with pytest.raises(Invalid):
            nip44.conversation_key(SecretKey(raw(case["sec1"])), case["pub2"])
    for case in published["invalid"]["decrypt"]:
        with pytest.raises(Invalid):
            nip44.decrypt(case["payload"], raw(case["conversation_key"]))
    with pytest.raises(Invalid):
        nip44.encrypt(b"", bytes(32))


@pytest.mark.parametrize(
    ("length", "digest"),
    [(65535, "6d8c2810d1e8"), (65536, "b7b4edb36ba9"), (65537, "eeb7c7c53738")],
)
def test_the_length_prefix_grows_at_65536_bytes(length, digest):
    """NIP-44, Extended length prefix test vectors."""
    key = nip44.conversation_key(SecretKey((1).to_bytes(32)), SecretKey((2).to_bytes(32)).pubkey)
    payload = nip44.encrypt(b"a" * length, key, (1).to_bytes(32))
    assert sha256(payload.encode()).hexdigest().startswith(digest)
    assert nip44.decrypt(payload, key) == b"a" * length


@given(st.text(min_size=1))
def test_nostr_sdk_reads_what_we_encrypt(text):
    ours, theirs = SecretKey.generate(), nostr_sdk.Keys.generate()
    payload = nip44.encrypt(
        text.encode(), nip44.conversation_key(ours, theirs.public_key().to_hex())
    )
    sender = nostr_sdk.PublicKey.parse(ours.pubkey)
    assert nostr_sdk.nip44_decrypt(theirs.secret_key(), sender, payload) == text
