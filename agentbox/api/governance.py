"""Approvals, standing rules and ACSP panels."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route, Seconds
from agentbox.identity.rights import Grant, Right, Terms

Priority = Literal["critical", "high", "medium", "low"]
ApprovalStatus = Literal["pending", "approved", "spent", "rejected", "expired", "withdrawn"]
ApprovalId = Annotated[str, Meta(description="The short code, or the id of the kind 31402.")]
AcspKind = Annotated[int, Meta(ge=31400, le=31405)]


class Approval(Struct, frozen=True, kw_only=True):
    request_event_id: str
    code: str
    case_id: Annotated[str, Meta(description="The request's `d` tag.")]
    panel_id: str
    requester_pubkey: str
    agent: str
    tool: str
    title: str
    details: Annotated[Any, Meta(description="The exact action.")]
    summary: Annotated[str, Meta(description="The details in words, for the operator.")] = ""
    digest: str
    priority: Priority
    created_at: int
    expires_at: int
    status: ApprovalStatus = "pending"
    ended_at: int | None = None
    decided_by: str | None = None
    response_event_id: str | None = None
    reasoning: str = ""
    sources: Annotated[Terms, Meta(description="It is withdrawn if one of these grants ends.")] = ()
    needs_caller: Annotated[
        bool, Meta(description="A yes does nothing unless the call that asked still waits.")
    ] = False
    is_stranded: Annotated[bool, Meta(description="That call no longer waits.")] = False
    reach: Annotated[
        str, Meta(description="What a standing rule would let the agent do. Empty if nothing.")
    ] = ""


class ApprovalList(Struct):
    approvals: list[Approval]
    count: int
    wired: bool = True


class ListApprovals(Operation[ApprovalList]):
    """The requests that wait for the operator, oldest first."""

    route = Route("GET", "/v1/approvals", Right.COMMAND)


class GetApproval(Operation[Approval]):
    """One request and how it stands. An agent sees only its own."""

    route = Route("GET", "/v1/approvals/{id}", Right.OBSERVE)
    id: ApprovalId


class Decision(Struct):
    success: bool
    request_event_id: str
    response_event_id: str | None
    outcome: str
    decided_by: str
    title: str
    effect: Annotated[str, Meta(description="What follows a yes, if not just that action.")] = ""


class DecideApproval(Operation[Decision]):
    """Settle a request, once. `defer` leaves it waiting."""

    route = Route("POST", "/v1/approvals/{id}/decide", Right.COMMAND)
    id: ApprovalId
    outcome: Literal["approve", "reject", "defer"]
    reasoning: Annotated[str, Meta(max_length=4000)] = ""
    always_seconds: Annotated[
        Seconds | None, Meta(description="Also approve this agent's use of this tool for so long.")
    ] = None


class RevokeRule(Operation[list[Grant]]):
    """End an agent's standing rule for one tool, or all of its rules."""

    route = Route("DELETE", "/v1/agents/{agent}/rules", Right.COMMAND)
    agent: str
    tool: str | None = None


class PublishAcsp(Operation[dict[str, Any]]):
    """Build, sign and publish an ACSP event as the caller. Gives the event.

    An agent's 31402 with no `p` tag waits for the operator as any other approval does.
    """

    route = Route("POST", "/v1/acsp/events", Right.ACT, status=201)
    kind: AcspKind
    d: Annotated[str, Meta(min_length=1, max_length=512)]
    content: dict[str, Any] | None = None
    tags: tuple[list[str], ...] = ()


class AcspCheck(Struct):
    valid: bool
    reason: str | None = None


class ValidateAcsp(Operation[AcspCheck]):
    """Check the signature and the shape of an ACSP event, and store nothing."""

    route = Route("POST", "/v1/acsp/validate", Right.OBSERVE)
    event: dict[str, Any]


class ListAcsp(Operation[list[dict[str, Any]]]):
    """The newest ACSP events that the caller may read."""

    route = Route("GET", "/v1/acsp/events", Right.OBSERVE)
    kind: AcspKind | None = None
    d: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Panel(Struct):
    id: str
    author: str
    definition: dict[str, Any]
    state: dict[str, Any]


class ListPanels(Operation[list[Panel]]):
    """Each panel that is not retired, with its latest update applied to its state."""

    route = Route("GET", "/v1/acsp/panels", Right.OBSERVE)
