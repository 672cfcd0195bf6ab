from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.identity.urn import KINDS, Urn

A = "a" * 64


def test_a_content_address_ignores_the_order_of_keys():
    urn = Urn.of("activity", A, {"verb": "write", "n": 1})
    assert str(urn) == f"urn:agentbox:activity:{A}:sha256-12-9b66f86f23ee"
    assert urn.iri == f"https://urn.agentbox.dev/activity/{A}/sha256-12-9b66f86f23ee"


def test_an_unscoped_urn_has_an_iri_of_two_segments():
    assert Urn.named("skill", "tidy up/now").iri == "https://urn.agentbox.dev/skill/tidy_up_now"


@given(
    st.sampled_from(["memory", "thing", "agent"]), st.text(min_size=1), st.sampled_from([A, None])
)
def test_any_name_mints_a_urn_that_survives_both_spellings(kind, name, scope):
    urn = Urn.named(kind, name, scope)
    assert Urn.parse(str(urn)) == Urn.parse(urn.iri) == urn


@given(st.lists(st.sampled_from([*sorted(KINDS), A, A.upper(), "", "x", "é", "x\n"]), max_size=4))
def test_what_parses_prints_back_the_same(segments):
    text = "urn:agentbox:" + ":".join(segments)
    with suppress(Invalid):
        assert str(Urn.parse(text)) == text


@pytest.mark.parametrize(
    "rest",
    [
        "bead:x",
        f"bead:{A}:x",
        f"skill:{A}:x",
        f"skill:{A}:x:v1",
        "wizard:x",
        "memory:",
        "thing:AB:x",
    ],
)
def test_a_urn_outside_the_grammar_is_refused(rest):
    with pytest.raises(Invalid):
        Urn.parse(f"urn:agentbox:{rest}")


def test_a_peers_decisions_and_named_activities_are_accepted():
    assert Urn.parse(f"urn:agentbox:decision:{A}:sha256-12-0123456789ab").kind == "decision"
    assert Urn.parse(f"urn:agentbox:activity:{A}:exec-7").local == "exec-7"
