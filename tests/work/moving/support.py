"""Running the commands that a task names, and waiting until a box has nothing left to do."""

import shlex
import time

from typer.testing import CliRunner

from agentbox.api import work as api
from agentbox.api.governance import ListApprovals
from agentbox.api.jobs import ListJobs
from agentbox.cli import build
from tests.support.box import eventually

DAY = 86400


def run(box, command):
    """In this process, which is quicker than the real command, and shares the test's clock."""
    program, *words = shlex.split(command)
    assert program == "agentbox"
    environment = {"AGENTBOX_HOME": str(box.home.path)}
    done = CliRunner().invoke(build(words[0]), words, env=environment, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def settle(box, kind="task-"):
    """A step that waits for a person's approval is still a running job."""

    def is_idle():
        asked = {one.details["task"] for one in box.call(ListApprovals()).approvals}
        busy = [
            job
            for job in box.call(ListJobs(limit=1000))
            if job.kind.startswith(kind)
            and job.state != "failed"
            and (job.due_at or 0) <= time.time()
            and not any(job.subject.startswith(f"judge {task}") for task in asked)
        ]
        return not busy

    eventually(is_idle, 60)


def show(box, task):
    settle(box)
    return box.call(api.GetTask(task))


def commands(task):
    """With the task's id left out."""
    return [
        step.command.removeprefix("agentbox ").replace(f" {task.id[:12]}", "") for step in task.next
    ]


def holder(task):
    return task.names.get(task.worker) if task.status == "assigned" else None


def doctors_word(box):
    (finding,) = (one for one in box.cli_json("doctor") if one["check"] == "tasks")
    return finding["status"], finding["message"]
