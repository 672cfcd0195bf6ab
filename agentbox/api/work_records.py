"""What each signed record of the work protocol says. docs/work-protocol.md gives the rules."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

MAX_ARTIFACT_BYTES = 64 << 20
MAX_SNAPSHOT_BYTES = 2 << 30
MAX_ARTIFACTS = 8
SPACE_KIND = 38641

Hex = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
"""A key, a record's id or a SHA-256."""
Ids = Annotated[tuple[Hex, ...], Meta(max_length=64)]
Name = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9._+-]{0,63}(?![\s\S])")]
Names = Annotated[tuple[Name, ...], Meta(max_length=32)]
Line = Annotated[str, Meta(max_length=500)]
Title = Annotated[str, Meta(min_length=1, max_length=500)]
Text = Annotated[str, Meta(max_length=16_000)]
Address = Annotated[str, Meta(pattern=r"^38641:[0-9a-f]{64}:[a-z0-9][a-z0-9._+-]{0,63}(?![\s\S])")]
Time = Annotated[int, Meta(ge=0, le=253_370_764_800, description="Unix seconds.")]
Duration = Annotated[int, Meta(ge=1, le=366 * 86400, description="Seconds.")]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=20)]
Sats = Annotated[int, Meta(ge=0, le=21 * 10**14)]
Silence = Annotated[int, Meta(ge=60, le=366 * 86400, description="Seconds.")]
Window = Annotated[int, Meta(ge=0, le=7 * 86400)]
Priority = Annotated[int, Meta(ge=0, le=9, description="0 is the most urgent.")]
Paths = Annotated[tuple[Line, ...], Meta(max_length=64)]
Marks = Annotated[dict[Line, Line], Meta(max_length=32)]

Risk = Literal["low", "medium", "high"]
RISKS: tuple[Risk, ...] = ("low", "medium", "high")
Relation = Literal["parent", "blocks", "discovered-from"]
Outcome = Literal["completed", "declined", "unresolved"]
Verdict = Literal["passed", "failed", "inconclusive"]
Ruling = Literal["accept", "rework", "cancel", "close"]
Permission = Literal["task.assign", "task.accept"]
Matcher = Literal["trust-first", "speed-first"]
Status = Literal[
    "open",
    "assigned",
    "completed",
    "verified",
    "failed",
    "conflict",
    "exhausted",
    "accepted",
    "cancelled",
    "closed",
]


def standing(status: Status, verified: bool) -> str:
    return f"{status}, unverified" if status in ("accepted", "closed") and not verified else status


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Artifact(Value, frozen=True, kw_only=True):
    sha256: Hex
    size: Annotated[int, Meta(ge=0, le=MAX_SNAPSHOT_BYTES)]
    name: Line = ""
    role: Literal["snapshot", "patch", "log", "file"] = "file"

    def __post_init__(self) -> None:
        if self.size > MAX_ARTIFACT_BYTES and self.role != "snapshot":
            raise ValueError(f"only a snapshot may be over {MAX_ARTIFACT_BYTES >> 20} MiB")


Artifacts = Annotated[tuple[Artifact, ...], Meta(max_length=MAX_ARTIFACTS)]


class Check(Value, frozen=True, kw_only=True):
    name: Name
    verifier: Hex


class Policy(Value, frozen=True, kw_only=True):
    """Who may do what in one task."""

    coordinator: Hex
    workers: Ids = ()
    """Those to whom it is offered. With none, it waits for a direct assignment."""
    matchers: Ids = ()
    """The coordinator follows the first."""
    checks: Annotated[tuple[Check, ...], Meta(max_length=16)] = ()
    attestors: Ids = ()
    labelers: Ids = ()
    auditors: Ids = ()
    human_approval: bool = False
    pays_unseen: bool = False
    """A pass pays another box's worker with no person's approval."""
    self_verification: bool = False
    attempts: Count = 3
    bid_seconds: Window = 30
    silence_seconds: Silence = 86400
    """A worker that gives no sign for so long is relieved."""


class Body(Value, frozen=True, kw_only=True):
    """A record's content."""

    kind: ClassVar[int]
    role: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the ids of the records that caused this one."""

    def cites(self) -> list[str]:
        held = (getattr(self, name) for name in self.links)
        return [i for ids in held if ids for i in ([ids] if isinstance(ids, str) else ids)]

    def files(self) -> tuple[Artifact, ...]:
        return getattr(self, "artifacts", ())


class Task(Body, frozen=True, kw_only=True):
    kind, role = 8640, "requester"
    space: Address
    title: Title
    description: Text = ""
    domain: Name = "general"
    capabilities: Names = ()
    risk: Risk = "low"
    priority: Priority = 2
    artifacts: Artifacts = ()
    protected: Paths = ()
    reward_sats: Sats = 0
    tags: Marks = {}
    held: bool = False
    """No worker may take it. It waits for a direct assignment."""
    for_space: bool = False
    """It named no worker, so those whom its space has later may be given it too."""
    policy: Policy


class Link(Body, frozen=True, kw_only=True):
    """`other` is the task's parent, blocks it, or is where it was discovered."""

    kind, role, links = 8641, "requester", ("task", "other")
    task: Hex
    relation: Relation
    other: Hex


class Inheritance(Body, frozen=True, kw_only=True):
    """The accepted results of a task's blockers, as one patch to its snapshot."""

    kind, role, links = 8657, "requester", ("task",)
    task: Hex
    blockers: Annotated[tuple[Hex, ...], Meta(max_length=250)]
    """Like links, those tasks stay on the requester's box, so they are not among its causes."""
    text: Line = ""
    artifacts: Annotated[tuple[Artifact, ...], Meta(max_length=1)] = ()


class Bid(Body, frozen=True, kw_only=True):
    kind, role, links = 8642, "worker", ("task",)
    task: Hex
    approach: Text = ""
    estimate_seconds: Duration | None = None
    confidence: Share | None = None


class Ranked(Value, frozen=True, kw_only=True):
    bid: Hex
    worker: Hex
    eligible: bool
    score: float
    parts: dict[str, float]
    reasons: tuple[Line, ...]


class Recommendation(Body, frozen=True, kw_only=True):
    kind, role = 8643, "matcher"
    task: Hex
    attempt: Count
    matcher: Name
    ranking: Annotated[tuple[Ranked, ...], Meta(max_length=64)]

    def cites(self) -> list[str]:
        return [self.task, *(ranked.bid for ranked in self.ranking)]


class Assignment(Body, frozen=True, kw_only=True):
    kind, role = 8644, "coordinator"
    links = ("task", "bid", "recommendation", "after", "delegation", "inheritance")
    task: Hex
    worker: Hex
    attempt: Count
    bid: Hex | None = None
    recommendation: Hex | None = None
    after: Hex | None = None
    """The record that ended the attempt before."""
    delegation: Hex | None = None
    taken_as: Line | None = None
    """Set when the worker took the task itself: the name under which it did."""
    inheritance: Hex | None = None
    """The work starts from the snapshot with that record's patch."""


class Edit(Value, frozen=True, kw_only=True):
    title: Title | None = None
    description: Text | None = None
    priority: Priority | None = None


class Note(Body, frozen=True, kw_only=True):
    kind, role, links = 8645, "holder", ("task", "assignment")
    task: Hex
    assignment: Hex | None = None
    text: Text
    artifacts: Artifacts = ()
    edit: Edit | None = None
    """From the requester, it changes the task."""


class Result(Body, frozen=True, kw_only=True):
    """With no assignment, it declines the offer to bid."""

    kind, role, links = 8646, "worker", ("task", "assignment")
    task: Hex
    assignment: Hex | None = None
    outcome: Outcome
    text: Text = ""
    artifacts: Artifacts = ()
    invoice: Annotated[str, Meta(max_length=4000)] | None = None


TestNames = Annotated[tuple[Line, ...], Meta(max_length=64)]


class TestChanges(Value, frozen=True, kw_only=True):
    """How the tests go with a patch, as against without it."""

    fixed: TestNames = ()
    added: TestNames = ()
    """New ones that fail without the rest of the patch."""
    broken: TestNames = ()
    flaky: TestNames = ()
    left_out: int = 0
    """How many more the log names."""


class Verification(Body, frozen=True, kw_only=True):
    kind, role, links = 8647, "verifier", ("task", "result")
    task: Hex
    result: Hex
    check: Name
    verdict: Verdict
    reason: Line
    unproven: bool = False
    """Nothing got worse, and nothing was shown. That is not held against the worker."""
    tests: TestChanges | None = None
    checked: Ids
    """The digests of the task's artifacts, of its inheritance's, and then of the result's."""
    artifacts: Artifacts = ()


class Decision(Body, frozen=True, kw_only=True):
    kind, role = 8648, "requester"
    links = ("task", "assignment", "result", "verifications", "delegation")
    task: Hex
    ruling: Ruling
    reason: Text = ""
    assignment: Hex | None = None
    result: Hex | None = None
    verifications: Ids = ()
    delegation: Hex | None = None
    approval: Hex | None = None
    """The id of the kind 31403 in which a human approved."""
    replaced_by: Hex | None = None
    """The task that was posted in place of this cancelled one. It is not among the causes."""
    automatic: bool = False
    """The signer's box decided by the task's terms, and asked nobody."""


class Stamp(Body, frozen=True, kw_only=True):
    kind, role, links = 8649, "attestor", ("task", "verifications", "decision")
    task: Hex
    subject: Hex
    domain: Name
    assessment: Literal["verified", "failed"]
    verifications: Ids
    decision: Hex | None = None
    seconds: Duration | None = None
    """From the assignment to the result, as they reached the attestor."""
    dimensions: Annotated[dict[Name, Share], Meta(max_length=16)] = {}


class Reference(Body, frozen=True, kw_only=True):
    """With no artifact, it is a tombstone."""

    kind, role, links = 8650, "author", ("previous",)
    space: Address
    name: Name
    version: int
    previous: Hex | None = None
    artifacts: Annotated[tuple[Artifact, ...], Meta(max_length=1)] = ()


class Delegation(Body, frozen=True, kw_only=True):
    kind, role, links = 8651, "grantor", ("revokes",)
    space: Address
    delegate: Hex
    permissions: tuple[Permission, ...] = ()
    domains: Names = ()
    """With none, it covers every domain."""
    risk: Risk = "low"
    until: Time
    revokes: Hex | None = None
    """The delegation that this one ends at `until`."""


class PeerReceipt(Body, frozen=True, kw_only=True):
    kind, role = 8652, "receiving box"
    record: Hex
    admitted: bool
    reason: Line = ""
    reads_edits: bool = False
    """The box follows a note's `edit`, which the first release does not."""


class Settlement(Body, frozen=True, kw_only=True):
    kind, role, links = 8653, "payer", ("task", "decision")
    task: Hex
    decision: Hex
    payee: Hex
    sats: Sats
    rail: Line
    receipt: Line


class Facts(Value, frozen=True, kw_only=True):
    status: Status
    completed: bool
    verified: bool
    accepted: bool
    paid: bool


class PublishedTrace(Body, frozen=True, kw_only=True):
    kind, role, links = 8654, "auditor", ("heads",)
    subject: Line
    heads: tuple[Hex, ...]
    """The records from which all the others follow."""
    tasks: dict[Hex, Facts]
    with_artifacts: bool


class Retraction(Body, frozen=True, kw_only=True):
    kind, role, links = 8655, "author", ("task", "target")
    task: Hex | None = None
    target: Hex
    reason: Text = ""


class Label(Body, frozen=True, kw_only=True):
    kind, role, links = 1985, "labeler", ("task",)
    task: Hex | None = None
    """The task that led to it, with whose records it travels."""
    subject: Hex
    label: Line
    domain: Name
    space: Address
    evidence: Ids = ()
    valid_until: Time


class Participant(Body, frozen=True, kw_only=True):
    kind, role = 38640, "participant"
    name: Name
    version: Annotated[int, Meta(ge=1, le=2**53)]
    roles: Names
    capabilities: Annotated[dict[Name, dict[Name, Names]], Meta(max_length=16)] = {}
    """By role, then by domain."""
    operator: Hex
    countersignature: Annotated[str, Meta(max_length=128)]


class Space(Body, frozen=True, kw_only=True):
    kind, role = SPACE_KIND, "owner"
    name: Name
    version: Annotated[int, Meta(ge=1, le=2**53)]
    requesters: Ids = ()
    """Who may post here, beside the keys of the owner's box."""
    verifier: Hex
    domain: Name = "general"
    publish: bool = False
    """Send each task's records to every member, not just to its participants."""
    policy: Policy
