from importlib.resources import files

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from agentbox.errors import Conflict
from agentbox.host import bc20
from agentbox.identity.urn import Urn

A, ADDRESS = "a" * 64, "sha256-12-9b66f86f23ee"
SCHEMA = (files("agentbox.storage") / "migrations/0001/host.sql").read_text()


def opened():
    (db := apsw.Connection(":memory:")).execute(SCHEMA)
    return bc20.Bridge(db, metrics := CollectorRegistry()), db, metrics


def test_the_contracts_example_crosses_and_is_found_by_either_name():
    bridge, db, _ = opened()
    theirs = bridge.cross(db, ours := f"urn:agentbox:activity:{A}:{ADDRESS}")
    assert theirs == "urn:visionclaw:execution:sha256-12-8f8861ab75d9"
    assert bridge.mapping(ours) == bridge.mapping(theirs)
    assert bridge.mapping(ours).owner_did == f"did:nostr:{A}"


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["activity", "thing", "memory", "bead", "agent"]),
            st.sampled_from([A, "b" * 64]),
            st.sampled_from([ADDRESS, "sha256-12-000000000000"]),
            st.sampled_from(["Tide Pool", "tide-pool", "Crab"]),
        )
    )
)
def test_whatever_has_crossed_comes_back_as_itself(crossings):
    (bridge, db, _), crossed = opened(), {}
    for *parts, slug in crossings:
        ours = str(Urn(*parts))
        theirs = bc20.to_host(ours, "ecology", slug)
        if any((one == ours) != (other == theirs) for one, other in crossed.items()):
            with pytest.raises(Conflict):
                bridge.cross(db, ours, "ecology", slug)
        else:
            crossed[ours] = bridge.cross(db, ours, "ecology", slug)
    assert {bridge.inward(theirs): theirs for theirs in crossed.values()} == crossed


def test_beads_and_agents_come_back_by_structure():
    bridge = opened()[0]
    assert bridge.inward(f"urn:visionclaw:bead:{A}:{ADDRESS}") == f"urn:agentbox:bead:{A}:{ADDRESS}"
    assert bridge.inward(f"did:nostr:{A}") == f"urn:agentbox:agent:{A}:_"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("https://example.org/", "non-canonical"),
        ("urn:agentbox:skill:sum", "unmapped-kind"),
        ("urn:agentbox:thing:lamp", "missing-scope"),
        (f"urn:agentbox:bead:{A}:plain", "malformed-local"),
        ("urn:agentbox:memory:notes.tides", "missing-args"),
        (f"urn:visionclaw:execution:{ADDRESS}", "store-miss"),
        ("urn:visionclaw:group:ops#members", "unmapped-kind"),
    ],
)
def test_a_name_outside_the_map_is_dropped_and_counted(name, reason):
    bridge, db, metrics = opened()
    assert (bridge.inward(name) if "visionclaw" in name else bridge.outward(db, name)) is None
    assert metrics.get_sample_value("agentbox_bc20_dropped_total", {"reason": reason}) == 1


def test_no_other_code_knows_the_hosts_names():
    sources = files("agentbox").rglob("*.py")
    assert [path.name for path in sources if "urn:visionclaw" in path.read_text()] == ["bc20.py"]
