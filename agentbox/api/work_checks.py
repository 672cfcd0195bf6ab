"""How a task's checks go before anyone has worked on it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.api.work import TaskId
from agentbox.identity.rights import Right


class Baseline(Struct):
    check: str
    status: Literal["running", "waiting", "cannot-run", "fails", "passes"]
    cause: Annotated[str, Meta(description="Why it cannot run, and the likely cure.")] = ""
    has_report: Annotated[bool, Meta(description="Whether it tells how each test went.")] = False
    passed: int = 0
    failed: int = 0
    failing: Annotated[list[str], Meta(description="Their names, up to the limit.")] = []
    output: Annotated[str, Meta(description="The start and the end.")] = ""


class GetBaselines(Operation[list[Baseline]]):
    """Show how a task's checks go with no patch. It covers those that this box verifies."""

    route = Route("GET", "/v1/work/tasks/{id}/baselines", Right.OBSERVE)
    id: TaskId
    wait_seconds: Annotated[int, Meta(ge=0, le=600, description="For a run to end.")] = 15
    limit: Annotated[int, Meta(ge=1, le=100_000, description="Of failing tests.")] = 100
