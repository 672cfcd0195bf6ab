import random
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.nostr.negentropy import Records, advance, initiate, respond

SIZES = st.sampled_from([0, 1, 31, 32, 200, 1500])


def records(pairs):
    return Records(sorted(pairs, key=lambda pair: -pair[0]))


def made_up(rng, count, seconds):
    """Ids share long prefixes, so that bounds need several bytes."""
    ids = ((bytes(rng.randrange(4)) + rng.randbytes(32))[:32] for _ in range(count))
    return {(rng.randrange(seconds), id) for id in ids}


@settings(max_examples=60)
@given(SIZES, SIZES, SIZES, st.sampled_from([1, 50, 2**33]), st.sampled_from([4096, 60_000]))
def test_the_client_learns_exactly_the_difference(shared, ours, theirs, seconds, limit):
    rng = random.Random(1)
    shared, ours, theirs = (made_up(rng, count, seconds) for count in (shared, ours, theirs))
    client, server = records(shared | ours), records(shared | theirs)

    message, have, need = initiate(client), set(), set()
    while message is not None:
        reply = respond(server, message, limit)
        assert max(len(message), len(reply)) <= limit
        step = advance(client, reply, limit)
        message, have, need = step.message, have.union(step.have), need.union(step.need)

    assert (have, need) == ({id for _, id in ours}, {id for _, id in theirs})


def test_a_fingerprint_is_the_hash_of_the_little_endian_sum_and_the_count():
    ids = [random.Random(n).randbytes(32) for n in range(200)]
    total = sum(int.from_bytes(id, "little") for id in ids[3:133]) % 2**256

    expected = sha256(total.to_bytes(32, "little") + b"\x81\x02").digest()[:16]

    assert records(enumerate(ids)).fingerprint(3, 133) == expected


def test_a_later_version_is_answered_with_the_one_that_we_speak():
    assert respond(records([]), b"\x62anything") == b"\x61"


@pytest.mark.parametrize("message", ["", "00", "6100", "61000003", "610000027f", "61" + "ff" * 11])
def test_a_broken_message_is_refused(message):
    with pytest.raises(Invalid):
        respond(records([]), bytes.fromhex(message))


@given(st.lists(st.sampled_from([0, 1, 2, 3, 16, 32, 0x81, 0xFF]), max_size=60))
def test_any_bytes_are_answered_or_refused(tail):
    held = records((n // 9, bytes([n]) * 32) for n in range(100))
    try:
        assert respond(held, b"\x61" + bytes(tail))[0] == 0x61
    except Invalid as error:
        assert "negentropy" in str(error)
