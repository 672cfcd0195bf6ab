import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.nostr import wire
from agentbox.nostr.event import sign
from agentbox.nostr.filter import decode_filter
from agentbox.nostr.keys import SecretKey

KEY = SecretKey(b"\x07" * 32)
NOTE = sign(KEY, 1, "", [["t", "a", "b"], ["T", "c"], ["e"], []], created_at=100)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def matches(fields, event=NOTE):
    return decode_filter(json.dumps(fields)).matches(event)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, True),
        ({"since": 100, "until": 100}, True),
        ({"since": 101}, False),
        ({"until": 99}, False),
        ({"kinds": []}, False),
        ({"kinds": None, "#t": None, "search": " "}, True),
        ({"#t": ["a", "z"], "#T": ["c"]}, True),
        ({"#t": ["b"]}, False),
        ({"#t": ["c"]}, False),
        ({"ids": [NOTE.id], "authors": [KEY.pubkey], "limit": 0}, True),
    ],
)
def test_every_condition_must_hold_and_only_a_tags_first_value_counts(fields, expected):
    assert matches(fields) is expected


@pytest.mark.parametrize(
    ("content", "query", "expected"),
    [
        ("Un Café, s'il vous plaît!", "CAFE plait", True),
        ("cafe\u0301", "café", True),
        ("Straße", "STRASSE", True),
        ("tide pools", "pool", False),
        ("tide pools", "tide language:en include:spam", True),
        ("see https://example.org/x", "https://example.org", True),
        ("東京タワーに行きました", "東京", True),
        ("東京タワーに行きました", "京都", False),
        ("猫が好き", "猫", True),
        ("Привет, МИР", "мир", True),
        ("नमस्ते दुनिया", "दुनिया", True),
        ("anything", '"*" (', False),
    ],
)
def test_a_search_finds_words_whatever_their_case_and_accents(content, query, expected):
    assert matches({"search": query}, sign(KEY, 1, content)) is expected


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"author": []}, "author"),
        ({"#tag": ["a"]}, "#tag"),
        ({"ids": ["abc"]}, "ids"),
        ({"authors": [KEY.pubkey.upper()]}, "authors"),
        ({"#p": [" " * 64]}, "#p"),
        ({"kinds": 1}, "kinds"),
        ({"limit": -1}, "limit"),
        ({"since": "yesterday"}, "since"),
    ],
)
def test_a_bad_filter_is_refused_by_the_name_of_its_field(fields, named):
    with pytest.raises(Invalid, match=named):
        decode_filter(json.dumps(fields))


@given(st.dictionaries(st.sampled_from(["ids", "kinds", "#t", "until", "search", ""]), JSON) | JSON)
def test_any_json_is_a_filter_or_is_refused(value):
    try:
        assert matches(value) in (True, False)
    except Invalid as error:
        assert "filter" in str(error)


@given(st.sampled_from(["EVENT", "REQ", "AUTH", "NEG-OPEN", "NEG-MSG", "X"]), st.lists(JSON))
def test_any_message_is_read_or_gets_an_answer(verb, rest):
    text = json.dumps([verb, *rest]).encode()
    try:
        assert wire.decode_message(text).__struct_config__.tag == verb
    except Invalid:
        assert wire.rejection(text, "why")[-1] == "why"
