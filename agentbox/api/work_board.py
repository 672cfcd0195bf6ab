"""Keeping tasks moving: changing one, finding some, and seeing which are stalled."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api import work_records as wire
from agentbox.api.operation import Operation, Route
from agentbox.api.work import Limit, NextStep, SpaceName, TaskDetail, TaskId, TaskSummary, Who
from agentbox.identity.rights import Right


class EditTask(Operation[TaskDetail]):
    """Change a task. What is left out stays as it is.

    The title, description and priority change in place. Any other change posts a new task in this
    one's place, and that is the one returned.
    """

    route = Route("PATCH", "/v1/work/tasks/{id}", Right.OPERATE)
    id: TaskId
    title: str | None = None
    description: wire.Text | None = None
    priority: wire.Priority | None = None
    snapshot: wire.Artifact | None = None
    checks: Annotated[tuple[str, ...] | None, Meta(description="NAME, or NAME@VERIFIER.")] = None
    protected: wire.Paths | None = None
    workers: tuple[Who, ...] | None = None
    offer: bool | None = None
    domain: str | None = None
    capabilities: tuple[str, ...] | None = None
    risk: wire.Risk | None = None
    reward_sats: wire.Sats | None = None
    human_approval: bool | None = None
    attempts: wire.Count | None = None
    silence_seconds: wire.Silence | None = None
    blocked_by: Annotated[tuple[TaskId, ...], Meta(max_length=100)] | None = None
    restart: Annotated[bool, Meta(description="Give up an attempt that is under way.")] = False


class TaskPage(Struct):
    tasks: list[TaskSummary]
    total: Annotated[int, Meta(description="On all pages.")]
    counts: Annotated[
        dict[wire.Status, int], Meta(description="Of the tasks that match, whatever `status` is.")
    ]
    next: Annotated[str | None, Meta(description="The `before` of the next page, if any.")]


class SearchTasks(Operation[TaskPage]):
    """A page of tasks, newest first, and how many there are of each status."""

    route = Route("GET", "/v1/work/search", Right.OBSERVE)
    query: Annotated[
        str, Meta(max_length=500, description="Words of the title or description, or an id.")
    ] = ""
    space: SpaceName | None = None
    status: Annotated[str, Meta(description="One, or several with commas between them.")] = ""
    limit: Limit = 100
    before: Annotated[TaskId | None, Meta(description="The last task of the page before.")] = None


class WaitForTask(Operation[TaskDetail]):
    """Wait until a task has ended or needs the operator, but no longer than this."""

    route = Route("GET", "/v1/work/tasks/{id}/outcome", Right.COMMAND)
    id: TaskId
    seconds: Annotated[int, Meta(ge=0, le=600)] = 20


class StalledTask(Struct):
    id: str
    title: str
    why: str
    next: list[NextStep]


class ListStalled(Operation[list[StalledTask]]):
    """The tasks that wait with nobody to take them further, oldest first."""

    route = Route("GET", "/v1/work/stalled", Right.COMMAND)
    limit: Limit = 100
    after: Annotated[TaskId | None, Meta(description="The last task of the page before.")] = None
