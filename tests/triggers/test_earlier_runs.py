from agentbox.api.triggers import AddTrigger, GetTrigger, RunTrigger
from tests.support.box import eventually


def test_a_trigger_keeps_its_last_ten_runs(box):
    trigger = box.call(AddTrigger("assistant", "Stretch", every="2h", plain=True))
    for _ in range(11):
        box.call(RunTrigger(trigger.id))
        eventually(lambda: box.call(GetTrigger(trigger.id)).state == "waiting")
    found = box.call(GetTrigger(trigger.id))
    assert [run.text for run in (found.last_run, *found.earlier_runs)] == ["Reminder: Stretch"] * 10
