"""Tasks: posting them, acting on them and reading how they stand."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from agentbox.api import work_records as wire
from agentbox.api.operation import Operation, RequestKey, Route
from agentbox.api.work_records import Artifact, Artifacts, Priority, Ranked, Risk, Status, Text
from agentbox.identity.rights import Right

ARTIFACTS = "/v1/work/artifacts"
"""POST a body here to get its `Artifact`, and GET it back under its SHA-256."""

TaskId = Annotated[str, Meta(description="A task's id, its first digits, or its bead URN.")]
Who = Annotated[str, Meta(description="A name on this box, PEER/NAME, or a public key.")]
SpaceName = Annotated[str, Meta(description="A space's name, PEER/NAME, or its address.")]
Limit = Annotated[int, Meta(ge=1, le=10_000)]


class TaskSummary(Struct, kw_only=True):
    id: str
    title: str
    space: str
    status: Status
    ready: Annotated[bool, Meta(description="Open, and not blocked.")]
    blocked: bool
    completed: bool
    verified: bool
    accepted: bool
    paid: bool
    priority: int
    domain: str
    requester: str
    worker: str | None
    attempt: int
    parent: str | None
    created_at: int
    updated_at: int
    standing: Annotated[str, Meta(description="The status in the words shown to people.")] = ""

    def __post_init__(self) -> None:
        is_blocked = self.status == "open" and self.blocked
        self.standing = "blocked" if is_blocked else wire.standing(self.status, self.verified)


class Step(Struct, kw_only=True):
    """One record, in words. `text` quotes what its signer wrote, which is untrusted."""

    id: str
    task: str | None
    kind: str
    role: str
    signer: str
    name: str
    at: int
    text: str
    artifacts: tuple[Artifact, ...]
    ignored: Annotated[str | None, Meta(description="Why it changes nothing, if so.")]


StepKind = Literal[
    "wait",
    "look",
    "show",
    "accept",
    "rework",
    "close",
    "cancel",
    "retry",
    "assign",
    "bid",
    "submit",
    "edit",
    "approve",
    "approve-by-device",
    "deny",
    "resume",
    "resume-agent",
    "add-agent",
    "join-space",
    "command",
]


class NextStep(Struct):
    command: str
    does: str
    kind: Annotated[StepKind, Meta(description="With `command`, only that will do.")] = "command"
    task: Annotated[str, Meta(description="The task that it is for, if it is for one.")] = ""
    name: Annotated[str, Meta(description="The approval's code, the agent or the space.")] = ""
    fields: Annotated[dict[str, Any], Meta(description="For the operation that takes it.")] = {}

    @property
    def is_waiting(self) -> bool:
        return self.kind == "wait"


class TaskDetail(TaskSummary, kw_only=True):
    task: Annotated[wire.Task, Meta(description="With its edits.")]
    blocked_by: list[str]
    patch: Annotated[Artifact | None, Meta(description="That of the latest result.")]
    inherited: Annotated[
        Artifact | None, Meta(description="Its blockers' results, as a patch to its snapshot.")
    ] = None
    waiting_for: list[str]
    stalled: Annotated[str | None, Meta(description="Why nobody takes it further.")] = None
    next: Annotated[list[NextStep], Meta(description="For the operator, likeliest first.")] = []
    steps: list[Step]
    names: Annotated[dict[str, str], Meta(description="For the keys and the space above.")]

    @property
    def goes_on(self) -> bool:
        """Whether it moves without the operator."""
        return bool(self.next) and self.next[0].is_waiting


class PostTask(Operation[TaskDetail]):
    """Post a task. One with input, a check or a reward is offered to the space's workers."""

    route = Route("POST", "/v1/work/tasks", Right.ACT, status=201)
    title: str
    description: Text = ""
    space: SpaceName | None = None
    domain: str | None = None
    capabilities: tuple[str, ...] = ()
    risk: Risk = "low"
    priority: Priority = 2
    artifacts: Artifacts = ()
    checks: Annotated[tuple[str, ...], Meta(description="NAME, or NAME@VERIFIER.")] = ()
    protected: Annotated[
        wire.Paths | None, Meta(description="What no patch may touch; by default, the tests.")
    ] = None
    reward_sats: wire.Sats = 0
    workers: tuple[Who, ...] = ()
    offer: bool | None = None
    human_approval: bool | None = None
    attempts: wire.Count | None = None
    parent: TaskId | None = None
    blocked_by: Annotated[tuple[TaskId, ...], Meta(max_length=100)] = ()
    tags: wire.Marks = field(default_factory=dict)
    silence_seconds: wire.Silence | None = None
    key: RequestKey = ""


class ListTasks(Operation[list[TaskSummary]]):
    """Tasks, newest first. `SearchTasks` also counts them."""

    route = Route("GET", "/v1/work/tasks", Right.OBSERVE)
    space: SpaceName | None = None
    status: Status | None = None
    limit: Limit = 100
    before: Annotated[TaskId | None, Meta(description="The last task of the page before.")] = None


class ListReady(Operation[list[TaskSummary]]):
    """The open tasks that nothing blocks, most urgent first."""

    route = Route("GET", "/v1/work/ready", Right.OBSERVE)
    space: SpaceName | None = None
    parent: TaskId | None = None
    limit: Limit = 100


class GetTask(Operation[TaskDetail]):
    """One task, with all that has happened to it."""

    route = Route("GET", "/v1/work/tasks/{id}", Right.OBSERVE)
    id: TaskId


class LinkTask(Operation[TaskDetail]):
    """Say that another task blocks this one, is its parent, or is where it was discovered."""

    route = Route("POST", "/v1/work/tasks/{id}/links", Right.ACT)
    id: TaskId
    other: TaskId
    relation: wire.Relation = "blocks"


class PlaceBid(Operation[TaskDetail]):
    """Bid for a task that is offered to the caller."""

    route = Route("POST", "/v1/work/tasks/{id}/bids", Right.ACT)
    id: TaskId
    approach: Text = ""
    estimate_seconds: wire.Duration | None = None
    confidence: wire.Share | None = None


class AssignTask(Operation[TaskDetail]):
    """Assign a task to a worker, or with none named, take it."""

    route = Route("POST", "/v1/work/tasks/{id}/assignment", Right.ACT)
    id: TaskId
    worker: Who | None = None


class AddNote(Operation[TaskDetail]):
    """Report progress."""

    route = Route("POST", "/v1/work/tasks/{id}/notes", Right.ACT)
    id: TaskId
    text: Text


class SubmitResult(Operation[TaskDetail]):
    """End the caller's attempt. `completed` needs an artifact."""

    route = Route("POST", "/v1/work/tasks/{id}/result", Right.ACT)
    id: TaskId
    outcome: wire.Outcome = "completed"
    text: Text = ""
    artifacts: Artifacts = ()
    invoice: Annotated[str | None, Meta(description="For the reward, as BOLT 11.")] = None


class DecideTask(Operation[TaskDetail]):
    """Accept the result, send it back, cancel the task, or close it unverified."""

    route = Route("POST", "/v1/work/tasks/{id}/decision", Right.ACT)
    id: TaskId
    ruling: wire.Ruling
    reason: Text = ""
    attempt: Annotated[int | None, Meta(description="Refuse, if the task is at another.")] = None


class RetryTask(Operation[TaskDetail]):
    """Try again what has stalled: a check, an approval, a payment, or the work itself.

    A task with no attempts left is posted again, and the new one is returned.
    """

    route = Route("POST", "/v1/work/tasks/{id}/retry", Right.OPERATE)
    id: TaskId


class Ranking(Struct):
    matcher: wire.Matcher
    ranking: list[Ranked]
    names: dict[str, str]


class RankBids(Operation[Ranking]):
    """How a matcher ranks a task's bids on this box's evidence, now. Nothing is signed."""

    route = Route("GET", "/v1/work/tasks/{id}/ranking", Right.OBSERVE)
    id: TaskId
    matcher: wire.Matcher = "trust-first"


class GetRecord(Operation[dict[str, Any]]):
    """One signed record, as a Nostr event."""

    route = Route("GET", "/v1/work/records/{id}", Right.OBSERVE)
    id: str
