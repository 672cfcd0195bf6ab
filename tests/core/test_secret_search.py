import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentbox.core.privacy import CERTAIN, PrivacyFilter

QUICK = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
SHORTEST = [
    "nsec1" + "q" * 58,
    "?SECRET=" + "a" * 64,
    "xprv" + "1" * 100,
    "-----BEGIN PRIVATE KEY-----" + " a" * 20,
    "sk-1-" + "é" * 30,
    "rk_live_" + "a" * 20,
    *(f"{start}_1" + "語" * 35 for start in ("ghp", "gho", "ghu", "ghs", "ghr", "github_pat")),
    "glpat-1" + "-" * 19,
    "xoxb-1" + "-" * 20,
    "AIza" + "_" * 35,
    *(f"{start}_" + "a" * 34 for start in ("hf", "npm")),
    "pypi-AgE" + "-" * 50,
    *(start + "A" * 16 for start in ("AKIA", "ASIA")),
    "AGE-SECRET-KEY-1" + "0" * 58,
    "abx_" + "-" * 43,
]


def test_the_shortest_secret_of_each_rule_is_found_within_noise():
    privacy, noise = PrivacyFilter(), random.Random(1).randbytes(20_000)
    found = [privacy.find(noise + f" {secret} ".encode() + noise) for secret in SHORTEST]
    assert set(found) == {rule.name for rule in CERTAIN}


@settings(QUICK, max_examples=100)
@given(
    st.text(st.sampled_from("akKsiİ\u0131\u017f\u212aß.\\ \nжΣ語\ufffd"), min_size=12),
    st.sampled_from([str, str.upper, str.lower, "\0".join]),
    st.sampled_from(["utf-8", "utf-16", "utf-32-be"]),
    st.binary(max_size=4),
)
def test_bytes_that_hold_a_known_secret_are_never_cleared(secret, spelled, codec, noise):
    privacy = PrivacyFilter()
    privacy.remember(secret)
    content = noise + spelled(secret).encode(codec).replace("\ufffd".encode(), b"\xff") + noise
    is_found = privacy.find(content.decode(errors="replace")) is not None
    assert not (is_found and privacy.clears(content))


@pytest.mark.parametrize(
    "content",
    [random.Random(2).randbytes(2 << 20), b"7,Asia,task-12,risk-free,prv,hf_1\n" * 9999],
    ids=["noise", "table"],
)
def test_ordinary_files_need_no_exact_search_even_with_thousands_of_secrets(content):
    privacy, source = PrivacyFilter(), random.Random(3)
    for _ in range(2000):
        privacy.remember(last := source.randbytes(32).hex())
    assert privacy.clears(content)
    assert privacy.find(content[:9000] + last.encode("utf-16")) == "one of this box's secrets"
