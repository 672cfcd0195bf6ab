"""What a person needs to judge a task's result, and to post a task like an earlier one."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api import work_records as wire
from agentbox.api.operation import Operation, Route
from agentbox.api.previews import Preview
from agentbox.api.work import TaskId
from agentbox.identity.rights import Right


class CheckRun(Struct):
    verifier: Annotated[str, Meta(description="Its name.")]
    verification: wire.Verification


class Review(Struct):
    attempt: int
    worker: Annotated[str, Meta(description="Its name.")]
    result: wire.Result
    checks: list[CheckRun]


class ReviewTask(Operation[Review | None]):
    """The result of a task's latest attempt, with how its checks went. Null if there is none."""

    route = Route("GET", "/v1/work/tasks/{id}/review", Right.COMMAND)
    id: TaskId


class PreviewArtifact(Operation[Preview]):
    """The start of an artifact as a person reads it."""

    route = Route("GET", "/v1/work/artifacts/{sha256}/preview", Right.COMMAND)
    sha256: wire.Hex
    name: Annotated[wire.Line, Meta(description="Its ending tells the type.")] = ""


class UsedSnapshot(Struct):
    snapshot: wire.Artifact
    task: Annotated[str, Meta(description="The latest that was posted on it.")]
    title: str
    at: int
    checks: list[str]


class ListSnapshots(Operation[list[UsedSnapshot]]):
    """The snapshots on which the operator last posted tasks, newest first."""

    route = Route("GET", "/v1/work/snapshots", Right.OPERATE)
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
