from hypothesis import given
from hypothesis import strategies as st

from agentbox.agents.gateway.key_mask import KeyMask

KEY = "sk-sk-0123/456789"
PARTS = st.sampled_from([KEY, KEY[:4], KEY[3:], "s", "data: ", "\n"])


@given(st.lists(PARTS), st.integers(1, 30))
def test_wherever_a_reply_is_split_only_the_key_is_taken_out(parts, size):
    reply = "".join(parts).encode()
    mask = KeyMask(KEY)
    pieces = [mask.feed(reply[at : at + size]) for at in range(0, len(reply), size)]
    assert b"".join(pieces) + mask.finish() == reply.replace(KEY.encode(), b"[SECRET]")


def test_the_key_is_found_as_json_and_urls_write_it():
    assert KeyMask(KEY).feed(rb"sk-sk-0123\/456789 sk-sk-0123%2F456789") == b"[SECRET] [SECRET]"


def test_a_word_that_stands_in_for_a_key_is_left_in_the_reply():
    assert KeyMask("none").feed(b"there is none") == b"there is none"
