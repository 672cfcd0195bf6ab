import pytest

from agentbox.api import beads as api
from agentbox.errors import Conflict, Invalid, NotFound, Unprocessable
from tests.contract.support import agent_token


@pytest.fixture(params=["local", "box"])
def box(request, box_with):
    return box_with("beads", request.param)


def ready(box, parent=None):
    return [bead.title for bead in box.call(api.ListReadyBeads(parent)).beads]


def test_a_bead_is_created_claimed_by_one_actor_and_closed(box):
    epic = box.call(api.CreateEpic("ship", tags={"area": "docs"}))
    child = box.call(api.CreateChild(epic.id, "write", priority=0))
    assert epic.id.startswith("urn:agentbox:bead:")
    assert (epic.type, epic.status, epic.priority, epic.parent_id) == ("epic", "open", 1, None)
    assert (child.type, child.parent_id) == ("child", epic.id)
    assert box.call(api.GetBead(epic.id)).tags == {"area": "docs"}

    for _ in range(2):
        claimed = box.call(api.ClaimBead(child.id, "ann"))
        assert (claimed.status, claimed.actor) == ("claimed", "ann")
    path, body = api.ClaimBead(child.id, "bob").to_http()
    refusal = box.http("POST", path, box.operator, body)
    assert (refusal.status_code, refusal.json()["error"]) == (409, "already-claimed")

    closed = box.call(api.CloseBead(child.id, "won't fix"))
    assert (closed.status, closed.tags["outcome"]) == ("closed", "won't fix")


def test_a_bead_is_ready_once_its_blockers_close_and_a_cycle_is_refused(box):
    epic = box.call(api.CreateEpic("ship")).id
    first, second = (box.call(api.CreateChild(epic, title)).id for title in ("first", "second"))
    box.call(api.CreateChild(epic, "taken", actor="ann"))
    for _ in range(2):
        link = box.call(api.AddDependency(second, first))
        assert (link.child_id, link.blocker_id, link.type) == (second, first, "blocks")
    with pytest.raises(Conflict, match="cycle"):
        box.call(api.AddDependency(first, second))
    assert ready(box, epic) == ["first"]
    box.call(api.CloseBead(first))
    assert ready(box, epic) == ["second"]


def test_bad_input_gets_a_typed_error(box):
    with pytest.raises(NotFound):
        box.call(api.GetBead(f"urn:agentbox:bead:{'a' * 64}:sha256-12-{'0' * 12}"))
    for bad in ({"title": ""}, {"title": "x" * 100_000}, {"title": "x", "priority": 99}):
        with pytest.raises(Invalid):
            box.call(api.CreateEpic(**bad))
    assert ready(box) == []


def test_an_agents_bead_with_a_secret_is_refused(box):
    token = agent_token(box)
    with pytest.raises(Unprocessable, match="privacy filter"):
        box.call(api.CreateEpic("ship", tags={"key": box.operator.secret.hex()}), token)
    box.call(api.CreateEpic("ship"), token)
    assert ready(box) == ["ship"]
