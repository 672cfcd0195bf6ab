"""The work that the box owes, and what has failed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

JobId = Annotated[int, Meta(ge=1, le=2**62, description="From `agentbox job list`.")]


class JobInfo(Struct):
    id: int
    kind: str
    subject: str
    lane: Annotated[str, Meta(description="Jobs in one lane run in order. Own keys show by name.")]
    state: Literal["queued", "scheduled", "running", "retrying", "failed"]
    created_at: int
    due_at: Annotated[int | None, Meta(description="The time that it waits for, if any.")]
    attempts: Annotated[int, Meta(description="How many have failed.")]
    error: Annotated[str | None, Meta(description="Why the last one did.")]


class ListJobs(Operation[list[JobInfo]]):
    """What the box owes, and what has failed, oldest first."""

    route = Route("GET", "/v1/jobs", Right.OPERATE)
    failed: Annotated[bool, Meta(description="Only those that have failed for good.")] = False
    after: Annotated[int, Meta(ge=0, le=2**62, description="Start after this id.")] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class RetryJob(Operation[JobInfo]):
    """Run a job now, whether it has failed, is backing off or waits for its time."""

    route = Route("POST", "/v1/jobs/{id}/retry", Right.OPERATE)
    id: JobId


class DropJob(Operation[JobInfo]):
    """Give a job up. What it was to do is not done."""

    route = Route("DELETE", "/v1/jobs/{id}", Right.OPERATE)
    id: JobId
