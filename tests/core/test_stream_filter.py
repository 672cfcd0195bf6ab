from hypothesis import given
from hypothesis import strategies as st

from agentbox.core.privacy import PrivacyFilter
from agentbox.core.stream_filter import StreamFilter
from tests.support.long import long

KNOWN = ["correct horse, battery", "pä$$.wört:12/34", "a1" * 32]
SHAPES = [
    "sk-" + "A1b2" * 10,
    "ghp_" + "A1b2" * 9,
    "AKIA" + "BCDF2345" * 2,
    "?secret=" + "b2" * 32,
    "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEow+/AbCd1234\n" * 20,
]
WORDS = st.text("abc XYZ.,:\n-é字", max_size=40)
CUTS = st.lists(st.integers(1, 12), min_size=1)


def streamed(text, cuts):
    privacy = PrivacyFilter()
    for secret in KNOWN:
        privacy.remember(secret)
    stream, given_out, at = StreamFilter(privacy), "", 0
    while at < len(text):
        size = cuts[at % len(cuts)]
        given_out += stream.feed(text[at : at + size])
        at += size
    return given_out + stream.finish()


@given(WORDS, st.sampled_from(KNOWN + SHAPES), WORDS, CUTS)
def test_however_it_is_cut_no_part_of_a_secret_goes_out(before, secret, after, cuts):
    assert f"{before} ".startswith(streamed(f"{before} {secret} {after}", cuts))


@given(st.lists(WORDS | st.sampled_from(["correct horse", "-----BEGIN"])).map(" ".join), CUTS)
@long
def test_text_with_no_secret_goes_out_whole(text, cuts):
    assert streamed(text, cuts) == text


def test_a_finished_sentence_is_not_held_back():
    assert StreamFilter(PrivacyFilter()).feed("The tide turns at six.") == "The tide turns at six."
