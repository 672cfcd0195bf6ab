import pytest

from agentbox.api import agents, beads, memory
from agentbox.api.pod import ListContainer
from agentbox.api.slots import EVENT_LINES, DispatchEvent
from agentbox.api.system import CheckAuditChain, GetMeta
from agentbox.config.adapters import SLOTS
from tests.contract.support import config, health

CALLS = {
    "beads": [
        *(beads.CreateEpic("a"), beads.CreateChild("x", "a"), beads.AddDependency("x", "y")),
        *(beads.ClaimBead("x", "a"), beads.CloseBead("x"), beads.GetBead("x")),
        beads.ListReadyBeads(),
    ],
    "memory": [
        *(memory.StoreMemory("k", 1), memory.GetMemory("k"), memory.SearchMemory("k")),
        *(memory.ListMemory(), memory.DeleteMemory("k")),
    ],
    "pods": [ListContainer()],
    "orchestrator": [agents.StartRun("assistant", "work")],
}


def refusal(response):
    return response.status_code, response.json()["error"]


@pytest.mark.parametrize("slot", CALLS)
def test_a_slot_that_is_off_refuses_every_call(box_with, slot):
    box = box_with(slot, "off")
    for call in CALLS[slot]:
        path, body = call.to_http()
        response = box.http(call.route.method, path, box.operator, body)
        assert refusal(response) == (503, "adapter-disabled")
    if slot in ("pods", "orchestrator"):
        assert f"The {slot} slot is off" in box.call(agents.Chat("assistant", "hello")).text


def test_pods_that_are_off_store_nothing_by_their_urls(box_with):
    box = box_with("pods", "off")
    for method in ("GET", "PUT", "DELETE"):
        response = box.http(method, box.pod + "a.txt", box.operator, b"", {"Content-Type": "a/b"})
        assert refusal(response) == (503, "adapter-disabled")


def test_events_that_are_off_give_null_and_the_audit_chain_goes_on(box_with):
    box = box_with("events", "off")
    assert box.call(DispatchEvent("spawn")) is None
    assert box.http("GET", f"{EVENT_LINES}?kind=spawn", box.operator).text == ""
    assert box.call(CheckAuditChain()).checked > 0


def test_a_box_starts_with_every_slot_off(start_box):
    box = start_box(config(**(off := dict.fromkeys(SLOTS, "off"))))
    assert (health(box)["status"], health(box)["adapters"]) == ("ok", off)
    assert box.call(GetMeta()).adapter_impls == off
