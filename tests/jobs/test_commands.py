"""`agentbox job`, `/health` and `doctor`, with a job that really fails."""

import subprocess

import pytest

from agentbox.api.jobs import ListJobs
from agentbox.api.mesh import Send
from tests.support.box import eventually


@pytest.fixture
def failed(box):
    """Mail to the operator cannot be filed while a document stands where its folder belongs."""
    box.http("DELETE", box.pod + "events/inbox/", box.operator)
    put = box.http(
        "PUT", box.pod + "events/inbox", box.operator, "x", {"Content-Type": "text/plain"}
    )
    assert put.is_success
    box.call(Send("operator", "the report is ready"), box.agent())
    [job] = eventually(lambda: box.call(ListJobs(failed=True)))
    return job


def test_a_failed_job_is_listed_with_its_cause_and_counted_until_it_is_retried(box, failed):
    listing = box.cli("job", "list")
    assert all(words in listing for words in ("copy-to-pod", "failed", failed.error))
    assert "the report is ready" not in listing
    health = box.restart().http("GET", "/health").json()
    assert (health["status"], health["failed_jobs"]) == ("degraded", 1)
    doctor = subprocess.run([*box.command, "doctor"], env=box.environment, capture_output=True)
    assert doctor.returncode == 1
    assert b"job list --failed" in doctor.stdout

    box.http("DELETE", box.pod + "events/inbox", box.operator)
    box.cli("job", "retry", failed.id)
    eventually(lambda: not box.call(ListJobs()))
    assert len(box.cli_json("pod", "ls", "/events/inbox/")) == 1
    assert box.http("GET", "/health").json()["status"] == "ok"


def test_a_dropped_job_is_gone(box, failed):
    assert "dropped" in box.cli("job", "drop", failed.id)
    assert box.cli_json("job", "list") == []
    assert "No job has the id" in box.cli("job", "retry", failed.id, fails=True)
