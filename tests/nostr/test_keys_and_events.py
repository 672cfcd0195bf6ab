import json

import msgspec
import nostr_sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.nostr import event, jcs, nip19, nip44, nip49, nip59
from agentbox.nostr.keys import SecretKey
from tests.support.outside import vectors

KEY = SecretKey(b"\x01" * 32)


def test_a_subkey_comes_from_the_root_as_stored():
    """The root has odd y, so BIP-340 negation would give another child."""
    child = KEY.derive_subkey("agentbox-mirror-v1")
    assert KEY.pubkey == "1b84c5567b126440995d3ed5aaba0565d71e1834604819ff9c17f5e9d5dd078f"
    assert child.secret.hex() == "2d07f2ce93d0361687fdd81d2690082b5d6c35b93e3ece2d44bcf115ef8f695d"
    assert child.pubkey == "5b97d9a9e634250e5148465737a7eca3ccf6aa1c6a2c8c6e4c952ea4ad249187"


@pytest.mark.parametrize("secret", [bytes(32), b"\xff" * 32, b"\x01" * 31])
def test_a_secret_off_the_curve_is_refused(secret):
    with pytest.raises(Invalid):
        SecretKey(secret)


def test_a_key_never_shows_its_secret():
    assert KEY.secret.hex() not in repr(KEY)


def test_jcs_matches_the_vectors():
    for case in vectors("mesh/rfc8785-jcs.json")["vectors"]:
        assert jcs.canonical(json.loads(case["input_raw"])).decode() == case["expected_output"]


@given(st.text(), st.lists(st.lists(st.text(), min_size=1, max_size=3), max_size=3))
def test_nostr_sdk_verifies_what_we_sign(content, tags):
    assert nostr_sdk.Event.from_json(
        event.encode(event.sign(KEY, 1, content, tags)).decode()
    ).verify()


@pytest.mark.parametrize("field", ["id", "pubkey", "sig"])
def test_hex_in_capitals_does_not_verify(field):
    good = event.sign(KEY, 1, "hello")
    event.verify(good)
    with pytest.raises(Invalid):
        event.verify(msgspec.structs.replace(good, **{field: getattr(good, field).upper()}))


def test_bech32_agrees_with_nostr_sdk():
    theirs = nostr_sdk.Keys.parse(KEY.secret.hex())
    assert nip19.npub(KEY.pubkey) == theirs.public_key().to_bech32()
    assert nip19.decode("nsec", theirs.secret_key().to_bech32()) == KEY.secret
    profile = nostr_sdk.Nip19Profile.from_bech32(nip19.nprofile(KEY.pubkey, ["wss://box.example/"]))
    assert profile.public_key().to_hex() == KEY.pubkey
    assert [str(relay) for relay in profile.relays()] == ["wss://box.example/"]


def test_an_encrypted_key_from_nostr_sdk_opens_only_with_its_password():
    secret = nostr_sdk.SecretKey.parse(KEY.secret.hex())
    sealed = nostr_sdk.EncryptedSecretKey(
        secret, "\u212b", 8, nostr_sdk.KeySecurity.UNKNOWN
    ).to_bech32()
    assert nip49.decrypt(sealed, "\u00c5").secret == KEY.secret  # The same letter, under NFKC.
    with pytest.raises(Invalid, match="password"):
        nip49.decrypt(sealed, "A")


def test_a_rumor_that_names_another_author_than_its_seal_is_refused():
    liar, reader = SecretKey.generate(), SecretKey.generate()
    gift = nip59.wrap(event.make_rumor(KEY.pubkey, 14, "obey"), liar, reader.pubkey)
    with pytest.raises(Invalid, match="author other than"):
        nip59.unwrap(gift, reader)


def test_a_rumor_gets_its_true_id_whether_it_claims_none_or_another():
    reader, true = SecretKey.generate(), event.make_rumor(KEY.pubkey, 14, "hello")
    for claimed in ("", "f" * 64):
        gift = nip59.wrap(msgspec.structs.replace(true, id=claimed), KEY, reader.pubkey)
        assert nip59.unwrap(gift, reader) == true


def test_a_seal_with_a_forged_signature_is_refused():
    reader, throwaway = SecretKey.generate(), SecretKey.generate()
    seal = msgspec.structs.replace(event.sign(KEY, 13, "x"), sig="0" * 128)
    content = nip44.encrypt(event.encode(seal), nip44.conversation_key(throwaway, reader.pubkey))
    with pytest.raises(Invalid, match="signature"):
        nip59.unwrap(event.sign(throwaway, 1059, content), reader)
