import pytest

from agentbox.api import agents, beads, memory
from agentbox.api.pod import ListContainer
from agentbox.api.slots import AddTenant, CallSlot
from agentbox.api.system import GetStatus, ListActivity
from agentbox.errors import Forbidden, Invalid, NotFound, TooLarge, Unavailable
from agentbox.nostr.keys import SecretKey
from tests.contract.support import AGENT, start_tenant


def test_a_tenant_has_its_slots_and_nothing_more(box):
    key = SecretKey.generate()
    box.cli("tenant", "add", key.pubkey, "--slots", "Pods, events")
    assert box.call(CallSlot("pods", "probe"), key).endswith(f"/tenants/{key.pubkey}/")
    others = [CallSlot("memory", "probe"), GetStatus(), ListActivity(), memory.ListMemory()]
    for call in [*others, agents.StartRun("assistant", "work"), beads.ListReadyBeads()]:
        with pytest.raises(Forbidden):
            box.call(call, key)
    for path in ("", "notes/", "tenants/", f"tenants/{key.pubkey}/.acl"):
        assert box.http("GET", box.pod + path, key).status_code == 403
    with pytest.raises(NotFound):
        box.call(CallSlot("events", "__init__"), key)
    with pytest.raises(Invalid):
        box.call(CallSlot("events", "receive", {"events": 1}), key)


def test_tenants_see_neither_each_others_data_nor_the_back_ends(start_box):
    back_end = start_box()
    one, other = (start_tenant(start_box, back_end, ["beads", "memory"]) for _ in range(2))
    theirs = [one.call(beads.CreateEpic("a")), back_end.call(beads.CreateEpic("b"))]
    one.call(memory.StoreMemory("k", 1))
    assert other.call(beads.ListReadyBeads()).count == 0
    assert back_end.call(beads.ListReadyBeads()).count == 1
    assert other.call(memory.ListMemory(owner=one.operator.pubkey)).items == []
    for bead in theirs:
        for call in (beads.GetBead(bead.id), beads.CloseBead(bead.id)):
            with pytest.raises(NotFound):
                other.call(call)


def test_a_tenant_runs_only_its_agents_and_sees_only_its_runs(start_box):
    box, key = start_box(AGENT + "[agents.private]\n"), SecretKey.generate()
    box.call(AddTenant(key.pubkey, ("orchestrator",), ("assistant",)))
    with pytest.raises(Forbidden):
        box.call(CallSlot("orchestrator", "start", {"agent": "private", "task": "work"}), key)
    run = box.call(agents.StartRun("private", "work")).task_id
    with pytest.raises(NotFound):
        box.call(CallSlot("orchestrator", "show", {"run": run}), key)


def test_a_tenants_memory_has_the_same_size_limit(box):
    key = SecretKey.generate()
    box.call(AddTenant(key.pubkey, ("memory",)))
    entry = {
        "owner": key.pubkey,
        "namespace": "n",
        "key": "k",
        "value": "x" * memory.MAX_VALUE_BYTES,
    }
    with pytest.raises(TooLarge):
        box.call(CallSlot("memory", "store", entry), key)


def test_a_repeated_event_is_kept_once(box):
    box.call(AddTenant((key := SecretKey.generate()).pubkey, ("events",)))
    call = CallSlot("events", "receive", {"events": [{"kind": "a", "payload": {}, "id": "1"}]})
    assert [box.call(call, key) for _ in range(2)] == [1, 0]


def test_removing_a_tenant_ends_its_access_at_once(start_box):
    box = start_tenant(start_box, back_end := start_box(), ["pods", "memory"])
    assert box.call(ListContainer("/notes/")) == []
    back_end.cli("tenant", "remove", box.operator.pubkey)
    for call in (ListContainer("/notes/"), memory.ListMemory()):
        with pytest.raises(Unavailable, match="revoked"):
            box.call(call)
