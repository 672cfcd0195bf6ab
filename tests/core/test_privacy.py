import hashlib

import nostr_sdk
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.core.privacy import MASK, PrivacyFilter
from agentbox.errors import Unprocessable

RANDOM = "Qm7Zk2Lx9Pw4Vb8Nc3Rt6Yh1Jd5Fg0SaE7uW"
HEX = hashlib.sha256(b"a key").hexdigest()
NSEC = nostr_sdk.Keys.parse(HEX).secret_key().to_bech32()
PEM = (
    ec.generate_private_key(ec.SECP256R1())
    .private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    .decode()
)
SECRETS = [
    (NSEC, NSEC[10:]),
    (NSEC.upper(), NSEC.upper()[10:]),
    (f"nostr+walletconnect://{'a' * 64}?relay=wss%3A%2F%2Fr.example&secret={HEX}", HEX),
    (PEM, PEM.splitlines()[2]),
    (repr(PEM), PEM.splitlines()[2]),
    *((prefix + RANDOM, RANDOM) for prefix in ("sk-", "sk-ant-api03-", "ghp_", "hf_", "glpat-")),
    (f"abx_{RANDOM}-_34567", RANDOM),
    ("AKIA" + "Q2W3E4R5T6Y7UIOP", "Q2W3E4R5T6Y7UIOP"),
]


@pytest.mark.parametrize(("text", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_masked_in_records_and_refused_in_writes(text, secret):
    privacy = PrivacyFilter()
    masked = privacy.mask(f"before ({text}) after")
    assert secret not in masked
    assert masked.startswith("before (") and masked.endswith(") after")
    for content in (text, text.encode()):
        with pytest.raises(Unprocessable, match="refused this note") as refusal:
            privacy.check(content, "this note")
        assert secret not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:hunter2@db/x", f"postgres://app:{MASK}@db/x"),
        ('{"password": "correct-horse"}', f'{{"password": "{MASK}"}}'),
        ("API_KEY=abc123def456", f"API_KEY={MASK}"),
        (f"Authorization: Bearer {RANDOM}", f"Authorization: Bearer {MASK}"),
    ],
)
def test_what_may_be_an_example_is_masked_but_not_refused(text, masked):
    PrivacyFilter().check(text, "this note")
    assert PrivacyFilter().mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        f"did:nostr:{HEX} signed {HEX}",
        "token = response.json()['token']; password = getpass2.prompt()",
        "branch sk-learn-2-upgrade-and-fix-all-the-broken-imports",
        "task-0123456789abcdef0123456789abcdef0123",
        "AKIAIOSFODNN7EXAMPLE and ghp_" + "x" * 36,
        "http://localhost:8484/pods/x and mail me@example.org",
        "a file starts with -----BEGIN PRIVATE KEY----- (PKCS 8)",
    ],
)
def test_ordinary_text_passes_unchanged(text):
    PrivacyFilter().check(text, "this note")
    assert PrivacyFilter().mask(text) == text


def test_a_remembered_secret_is_caught_in_any_letter_case():
    privacy = PrivacyFilter()
    privacy.remember(HEX)
    assert privacy.mask(f"İ {HEX.upper()}!") == f"İ {MASK}!"
    with pytest.raises(Unprocessable, match="this box's secrets"):
        privacy.check(HEX, "this message")


@settings(derandomize=True, max_examples=200)
@given(st.text(), st.text())
def test_no_surrounding_text_hides_a_nostr_key(before, after):
    assert NSEC[5:] not in PrivacyFilter().mask(before + NSEC + after)


def test_a_watched_folders_secrets_are_known_from_their_storing_to_their_removal(tmp_path):
    privacy, secret = PrivacyFilter(), "pässword of the day"
    privacy.watch(folder := tmp_path / "secrets")
    assert privacy.mask(secret) == secret

    folder.mkdir()
    (folder / "KEY").write_text(secret, encoding="utf-8")
    assert privacy.mask(secret) == "[SECRET]"
    assert privacy.find(b"\xff" + secret.encode()) == "one of this box's secrets"

    (folder / "KEY").unlink()
    assert privacy.find(secret) is None
