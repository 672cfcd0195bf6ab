import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api import governance as api
from agentbox.api.agents import AddAgent
from agentbox.errors import Invalid
from agentbox.governance import acsp
from agentbox.nostr.event import encode, sign
from agentbox.nostr.keys import SecretKey

KEY = SecretKey(b"\x03" * 32)
DEFINITION = {
    "title": "Jobs",
    "description": "",
    "schema": "dashboard",
    "layout": "kanban",
    "fields": [{"name": "n", "field_type": "int", "label": "Count"}],
    "actions": [{"id": "go", "label": "Go", "style": "primary"}],
}


def test_a_panel_is_defined_updated_and_retired_through_the_api(box):
    def publish(kind, content=None):
        event = box.call(api.PublishAcsp(kind, "jobs", content), box.agent())
        assert box.call(api.ValidateAcsp(event)).valid
        assert not box.call(api.ValidateAcsp(event | {"created_at": 1})).valid
        return [panel.state for panel in box.call(api.ListPanels()) if panel.id == "jobs"]

    assert publish(31400, DEFINITION) == [{}]
    assert publish(31401, {"n": 1, "m": 1}) == [{"n": 1, "m": 1}]
    assert publish(31404, {"n": 2}) == [{"n": 2, "m": 1}]
    assert publish(31404, {"m": 3}) == [{"n": 2, "m": 3}]
    assert publish(31401, {"n": 3}) == [{"n": 3}]
    assert publish(31405) == []


def test_an_agent_reads_no_other_agents_panels(box):
    box.call(AddAgent("other"))
    other = box.agent("other")
    assert {event["pubkey"] for event in box.call(api.ListAcsp(), other)} == {other.pubkey}
    assert len(box.call(api.ListPanels(), box.device())) == 2


@pytest.mark.parametrize(
    ("kind", "content", "tags", "reason"),
    [
        (31400, DEFINITION | {"layout": "spiral"}, (), "layout"),
        (31402, {"fields": 1, "confidence": 2}, (), "confidence"),
        (31402, {"fields": 1}, (["priority", "now"],), "priority"),
        (31403, {"action": "approve"}, (), "e tag"),
        (31405, {}, (), "no content"),
    ],
)
def test_a_malformed_event_is_not_signed(box, kind, content, tags, reason):
    with pytest.raises(Invalid, match=reason):
        box.call(api.PublishAcsp(kind, "x", content, tags))


CONTENTS = st.sampled_from([encode(DEFINITION).decode(), '{"a":1}', '{"a":2,"b":2}', "", "junk"])
EVENTS = st.builds(
    sign,
    st.just(KEY),
    st.sampled_from(acsp.KINDS),
    CONTENTS,
    st.just([["d", "x"]]),
    st.integers(1, 4),
)


@given(st.lists(EVENTS, max_size=8), st.randoms())
def test_the_fold_is_the_same_under_shuffled_and_repeated_events(events, random):
    assert acsp.panels(random.sample(events * 2, 2 * len(events))) == acsp.panels(events)
