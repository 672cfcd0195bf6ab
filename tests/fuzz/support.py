"""Values that break careless code, and ways to put them into sound input."""

import itertools
import json
import os

from hypothesis import settings
from hypothesis import strategies as st

from tests.support.long import THOROUGH

EFFORT = int(os.environ.get("AGENTBOX_FUZZ_EFFORT", 10 if THOROUGH else 1))
STRIDE = 1 if THOROUGH else 7
"""A quick run tries one of so many inputs."""


def examples(count):
    return settings(max_examples=count * EFFORT // 3)


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


TEXTS = ["", " ", "a\0b", "\ud800", "a\r\nb", "²", "İ\ufeff", "../..", "'\"{}%s*[\\", "9" * 5000]
NUMBERS = [-1, 0, 2**31, 2**53 + 1, 2**63 - 1, 2**64 - 1, -(2**63), 10**400, 1e308]
SHAPES = [None, [], [[]], {}, nested(150), nested(700), {"a": 10**30}, {"\0": "\0"}]
NASTY = [*TEXTS, *NUMBERS, *SHAPES]

values = st.one_of(st.integers(0, len(NASTY) - 1).map(NASTY.__getitem__), st.text(max_size=20))


def places(value, path=()):
    """The path to each part of some JSON."""
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def each_spoilt(*sound, stride=1):
    """These JSON values, with each part in turn replaced by each nasty value, and left out.

    Nothing is made up, so no value can be an address.
    """

    def every():
        for value in sound:
            for path in places(value):
                yield from (replaced(value, path, new) for new in NASTY)
                yield without(value, path)

    return itertools.islice(every(), 0, None, stride)


def without(value, path):
    if not path:
        return None
    copy = value.copy()
    if path[1:]:
        copy[path[0]] = without(value[path[0]], path[1:])
    else:
        del copy[path[0]]
    return copy


def spoilt(*sound):
    """One of these JSON values, with one part replaced."""
    spots = [(value, path) for value in sound for path in places(value)]
    return st.builds(lambda spot, new: replaced(*spot, new), st.sampled_from(spots), values)


@st.composite
def spliced(draw, *sound, pieces=()):
    """One of these byte strings, with a few stretches replaced."""
    data = draw(st.sampled_from(sound))
    texts = [text.encode(errors="surrogatepass") for text in TEXTS]
    fillers = st.binary(max_size=4) | st.sampled_from([*texts, *pieces])
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(fillers) + data[at + draw(st.sampled_from([0, 1, 2, 8])) :]
    return data


def spoilt_tags(tags):
    """Tags that an event can hold, with one value replaced."""
    texts = st.sampled_from([text for text in TEXTS if text != "\ud800"] + [*map(str, NUMBERS)])
    spots = st.sampled_from([path for path in places(tags) if len(path) == 2])
    return st.just(tags) | st.builds(lambda at, text: replaced(tags, at, text), spots, texts)
