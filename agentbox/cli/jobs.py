"""What the box owes, and what has failed."""

import re

from agentbox.api import jobs as api
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import table
from agentbox.times import utc

commands = Group()
job = commands.group("job", "See what the box owes, and mend what has failed.")


@job.calls("list", api.ListJobs, "--failed --after --limit")
def list_jobs(jobs: list[api.JobInfo], request: api.ListJobs) -> Report:
    rows = [(str(each.id), each.kind, each.state, _lane(each), _details(each)) for each in jobs]
    text = table(rows, ["ID", "KIND", "STATE", "LANE", "DETAILS"]) or "There are none."
    is_cut = len(jobs) == request.limit
    return Report(jobs, text, [f"More may follow: add --after {jobs[-1].id}."] if is_cut else [])


@job.calls("retry", api.RetryJob, "id")
def retry(retried: api.JobInfo) -> str:
    return f"Job {retried.id} ({retried.kind}) is due now, after any before it in its lane."


@job.calls("drop", api.DropJob, "id")
def drop(dropped: api.JobInfo) -> str:
    return f"Job {dropped.id} ({dropped.kind}) is dropped."


def _lane(shown: api.JobInfo) -> str:
    """With keys and ids cut to their first digits."""
    return re.sub(r"([0-9a-f]{12})[0-9a-f]{52}", r"\1…", shown.lane)


def _details(shown: api.JobInfo) -> str:
    if shown.error:
        return f"{shown.error} (attempts: {shown.attempts})"
    return f"at {utc(shown.due_at)}" if shown.due_at else f"since {utc(shown.created_at)}"
