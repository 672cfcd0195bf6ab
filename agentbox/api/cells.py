"""What the agents have run and learned, for their operator to look through."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.harness import Image, Outcome
from agentbox.api.harness_learning import DistilledLesson, VerifiedSkill
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

Words = Annotated[str, Meta(max_length=500, description="Only those that hold all these words.")]
Limit = Annotated[int, Meta(ge=1, le=500)]
Before = Annotated[int, Meta(ge=1, le=2**53, description="The `next` of the page before.")]


class Counted(Struct, kw_only=True):
    total: Annotated[int, Meta(description="How many match, on all pages.")]
    next: Annotated[int | None, Meta(description="Pass it as `before` for the next page.")]


class Cell(Struct, kw_only=True):
    """A cell, or a command that ran tests. Its secrets are masked."""

    id: int
    agent: Annotated[str | None, Meta(description="Null for the operator.")]
    trace_urn: str
    started_at: str
    duration_ms: float
    outcome: Outcome
    language: Literal["python", "bash"]
    code: Annotated[str | None, Meta(description="Null if it ran before code was kept.")]
    stdout: str
    stderr: str
    result: str
    error: str
    picture_count: int
    is_cut: Annotated[bool, Meta(description="Whether a text here is only its start.")]
    has_whole: Annotated[bool, Meta(description="Whether GetCell gives more than a list does.")]
    pictures: Annotated[list[Image], Meta(description="Only GetCell gives them.")] = []


class CellPage(Counted):
    cells: list[Cell]


class ListCells(Operation[CellPage]):
    """The cells that have run, newest first, each with the start of its code and output."""

    route = Route("GET", "/v1/cells", Right.OPERATE)
    query: Words = ""
    agent: Annotated[str, Meta(description="Only this agent's, or `operator`.")] = ""
    failed: Annotated[bool, Meta(description="Only those that failed.")] = False
    limit: Limit = 50
    before: Before | None = None


class GetCell(Operation[Cell]):
    """One cell with all its code, output and pictures."""

    route = Route("GET", "/v1/cells/{id}", Right.OPERATE)
    id: Annotated[int, Meta(ge=1, le=2**53)]


class LessonPage(Counted):
    lessons: list[DistilledLesson]


class ListAllLessons(Operation[LessonPage]):
    """Every agent's lessons, newest first."""

    route = Route("GET", "/v1/learned/lessons", Right.OPERATE)
    query: Words = ""
    limit: Limit = 50
    before: Before | None = None


class SkillPage(Counted):
    skills: list[VerifiedSkill]


class ListAllSkills(Operation[SkillPage]):
    """The functions that agents have stored and the box has verified, newest first."""

    route = Route("GET", "/v1/learned/skills", Right.OPERATE)
    query: Words = ""
    limit: Limit = 50
    before: Before | None = None
