"""The steps that the box takes by itself are jobs."""

from contextlib import closing

import apsw
import pytest

from agentbox.api import work as api
from agentbox.api.agents import AddAgent, ListRuns, PauseAgent, ResumeAgent
from agentbox.api.jobs import DropJob, ListJobs, RetryJob
from agentbox.api.payments import GetBalance
from agentbox.config.agents import AgentSettings
from agentbox.storage.migrate import MIGRATIONS
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import QUICK_CHECK, hand_in, manual, scripted, until

SLEEP = "import time; open('started', 'w'); time.sleep(100)"


def jobs(box, kind="task-step"):
    return [job for job in box.call(ListJobs()) if job.kind == kind]


def unpaid_task(box):
    task = hand_in(box, manual(box, "poet"), reward_sats=7)
    box.call(api.DecideTask(task, "accept"))
    until(box, task, waiting="task retry")
    return task


@pytest.mark.parametrize("command", ["job", "task"])
def test_a_failed_step_shows_in_both_lists_and_either_retry_mends_it(start_box, command):
    box = start_box(QUICK_CHECK)
    task = unpaid_task(box)
    (job,) = jobs(box)
    assert job.state == "failed" and f"pay {task}" in job.subject
    assert job.error in until(box, task).waiting_for[-1]

    box.cli("config", "set", "payments.consumer.enabled", "true")
    box.restart().call(RetryJob(job.id) if command == "job" else api.RetryTask(task))
    assert until(box, task, step="settlement").waiting_for == []
    assert (jobs(box), box.call(GetBalance(key=box.agent("poet").pubkey)).balance_sats) == ([], 7)


def test_dropping_a_workers_job_stops_its_turn_until_the_task_is_retried(box):
    scripted(box, "coder", SLEEP)
    task = box.call(api.PostTask("Poem", offer=True)).id
    (first,) = eventually(lambda: box.call(ListRuns()).active_tasks)
    box.call(DropJob(jobs(box)[0].id))
    eventually(lambda: not box.call(ListRuns()).count and not list(box.home.workspaces.glob("*@*")))
    until(box, task, "assigned", waiting="dropped")

    box.call(api.RetryTask(task))
    assert eventually(lambda: box.call(ListRuns()).active_tasks)[0].task_id != first.task_id


def test_no_turn_of_a_lost_workspace_runs_after_a_restart(box):
    scripted(box, "coder", SLEEP)
    task = box.call(api.PostTask("Poem", offer=True)).id
    eventually(lambda: list(box.home.workspaces.glob("*/started")))
    (lost,) = box.call(ListRuns()).active_tasks
    box.restart()

    assert box.http("GET", f"/v1/tasks/{lost.task_id}", box.operator).json()["status"] == "stopped"
    assert len(eventually(lambda: jobs(box, "turn"))) == 1
    assert until(box, task).status == "assigned"


@long
def test_waiting_steps_are_taken_once_their_agent_gets_a_runtime_or_is_resumed(box):
    manual(box, "coder")
    task = box.call(api.PostTask("Poem", workers=("coder",))).id
    assert jobs(box) == []
    box.call(AddAgent("coder", AgentSettings(command=("touch", "poem"))))
    until(box, task, "completed")

    box.call(PauseAgent("coder"))
    assert box.call(api.DecideTask(task, "rework")).attempt == 1
    until(box, task, "assigned")
    box.call(ResumeAgent("coder"))
    assert until(box, task, "completed").attempt == 2


def test_the_open_steps_of_storage_format_1_become_the_same_jobs(start_box):
    def stored(db):
        columns = "subject, lane, failed, error, payload, due_at > unixepoch() + 9"
        return db.execute(f"SELECT {columns} FROM jobs WHERE kind = 'task-step'").fetchall()

    box = start_box(QUICK_CHECK)
    unpaid_task(box)
    task = box.call(api.PostTask("Ranked later", workers=("poet", "assistant"))).id
    box.call(api.PlaceBid(task), box.agent())
    box.stop()
    with closing(apsw.Connection(str(box.home.database))) as db:
        expected = stored(db)
        db.execute("DELETE FROM jobs")
        db.execute((MIGRATIONS[1] / "work_steps.sql").read_text())
        assert len(expected) == 3 and sorted(stored(db)) == sorted(expected)
