"""What needs the operator, and what has happened lately."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.jobs import JobInfo
from agentbox.api.notices import Notice
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

Limit = Annotated[int, Meta(ge=1, le=1000)]
Query = Annotated[str, Meta(max_length=500, description="Words that each must hold.")]
Before = Annotated[int, Meta(ge=0, le=2**62, description="The `next` of the page before.")]
Total = Annotated[int, Meta(description="On all pages.")]
Next = Annotated[int | None, Meta(description="The `before` of the next page, if any.")]


class TightBudget(Struct):
    """Four fifths of it are used today, or more."""

    agent: Annotated[str | None, Meta(description="Null for the whole box.")]
    covers: Literal["models", "unattended turns", "payments"]
    spent: float
    limit: float
    unit: Literal["usd", "sats"]


class StandingRule(Struct):
    agent: str
    tool: str
    reach: Annotated[str, Meta(description="What the agent may do without asking, in words.")]
    until: int | None


class Attention(Struct, kw_only=True):
    count: Annotated[int, Meta(description="Of all that waits. A budget counts once it is spent.")]
    on_hold: bool
    approvals: int
    decisions: int
    failed_jobs: Annotated[int, Meta(description="0 for a device, which cannot mend them.")]
    budgets: list[TightBudget]
    rules: list[StandingRule]


class GetAttention(Operation[Attention]):
    """How much waits for you, the budgets that run low, and the standing rules."""

    route = Route("GET", "/v1/attention", Right.COMMAND)


class WaitingTask(Struct):
    id: str
    title: str
    why: str
    since: int


class WaitingTasks(Struct):
    tasks: list[WaitingTask]
    total: Total
    next: Next


class ListWaitingTasks(Operation[WaitingTasks]):
    """The tasks that go no further until you decide something, newest first."""

    route = Route("GET", "/v1/work/waiting", Right.COMMAND)
    query: Query = ""
    before: Before | None = None
    limit: Limit = 50


class FailedJobs(Struct):
    jobs: list[JobInfo]
    total: Total
    next: Next


class SearchFailedJobs(Operation[FailedJobs]):
    """The jobs that have failed for good, newest first."""

    route = Route("GET", "/v1/attention/jobs", Right.OPERATE)
    query: Query = ""
    before: Before | None = None
    limit: Limit = 50


class Notices(Struct):
    notices: list[Notice]
    total: Total
    next: Next


class SearchNotices(Operation[Notices]):
    """What you were told, latest first, apart from what `GetAttention` counts."""

    route = Route("GET", "/v1/attention/notices", Right.COMMAND)
    query: Query = ""
    before: Before | None = None
    limit: Limit = 50


class Happening(Struct):
    seq: Annotated[int, Meta(description="Its entry in the activity log.")]
    at: int
    text: str
    topic: Annotated[str, Meta(description="chat, approval, task, pod, money, agent or box.")]
    subject: Annotated[str, Meta(description="That agent's name, task's id or path, if any.")] = ""
    failed: bool = False


class Happenings(Struct):
    happenings: list[Happening]
    total: Total
    next: Next
    is_cut: Annotated[bool, Meta(description="The activity log goes further back than these.")]


class ListHappenings(Operation[Happenings]):
    """What has happened lately, in plain sentences, latest first."""

    route = Route("GET", "/v1/attention/lately", Right.COMMAND)
    query: Query = ""
    before: Before | None = None
    limit: Limit = 50
