from hashlib import sha256

import pytest

from agentbox.errors import Invalid
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip26 import Conditions, Delegation, token_digest
from tests.support.outside import vectors


def test_the_vectors_pass():
    for case in vectors("mesh/nip26-delegation.json")["vectors"]:
        delegatee, conditions = case["delegatee_pubkey_hex"], case["conditions"]
        assert (
            token_digest(delegatee, conditions)
            == sha256(case["delegation_string"].encode()).digest()
        )
        if not case["valid"]:
            with pytest.raises(Invalid):
                Conditions.parse(conditions)
        elif "delegation_tag" in case:
            assert Delegation.from_tags([case["delegation_tag"]]).verify(delegatee).kinds == {1}
        else:
            assert 1 in Conditions.parse(conditions).kinds


def test_a_delegation_holds_for_its_key_its_kinds_and_strictly_inside_its_window():
    root, phone = SecretKey.generate(), SecretKey.generate().pubkey
    delegation = Delegation.issue(root, phone, [14, 1059], 100, 200)
    assert delegation.conditions == "kind=14&kind=1059&created_at>100&created_at<200"
    conditions = delegation.verify(phone)
    conditions.check(14, 101)
    conditions.check(1059, 199)
    for kind, at, reason in [(1, 150, "kind 1"), (14, 100, "not begun"), (14, 200, "expired")]:
        with pytest.raises(Invalid, match=reason):
            conditions.check(kind, at)
    with pytest.raises(Invalid, match="not signed"):
        delegation.verify(root.pubkey)


@pytest.mark.parametrize(
    "text", ["", "kind=", "kind=1&", "kind=-1", "kind=\u0661", "tag=x", "kind=1\n"]
)
def test_empty_and_unknown_conditions_are_refused(text):
    with pytest.raises(Invalid):
        Conditions.parse(text)
