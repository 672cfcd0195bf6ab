import pytest

from agentbox.api import agents as api
from tests.support.box import eventually


@pytest.fixture(params=["local", "box"])
def box(request, box_with):
    return box_with("orchestrator", request.param)


def test_a_turn_gives_the_programs_answer_or_why_there_is_none(box):
    answer = box.call(api.Chat("assistant", "say hello"))
    assert answer.ok and answer.text.endswith("heard hello")
    failed = box.call(api.Chat("assistant", "crash"))
    assert not failed.ok and "3" in failed.text


def test_a_run_is_listed_followed_and_stopped(box):
    run = box.call(api.StartRun("assistant", "hang")).task_id
    eventually(lambda: "working" in box.call(api.GetRun(run)).log_tail)
    assert [each.task_id for each in box.call(api.ListRuns()).active_tasks] == [run]
    assert box.call(api.StopRun(run)).status == "stopped"
    assert getattr(box, "server", box).call(api.ListRuns()).count == 0
    stream = box.http("GET", f"/v1/tasks/{run}/logs/stream", box.operator).text
    assert stream.count("working") == 1 and "stopped" in stream
