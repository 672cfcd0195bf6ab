"""What an agent keeps from running code: lessons and verified skills."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.agent_skills import AgentSkill
from agentbox.api.memory import Limit, Query
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_RULE_CHARS = 200

Scope = Annotated[str, Meta(min_length=1, max_length=100, description="Where it applies.")]
Text = Annotated[str, Meta(min_length=1, max_length=2000)]
SkillName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]


class DistilledLesson(Struct, kw_only=True):
    lesson_urn: str
    owner_did: str
    rule: str
    scope: str
    evidence_trajectory_id: str
    evidence_traces: list[str]
    evidence_claim: str
    error: Annotated[str | None, Meta(description="The first error among the cited traces.")]
    repair: Annotated[list[str], Meta(description="The lines that cured it, if the box saw them.")]
    confidence: float
    active: bool = True
    version: int = 1
    contradiction_count: int = 0
    source_agent: str
    action_urn: str = ""
    created_at: str
    ontology_type: str = "ex:DistilledLesson"


class SubmitLesson(Operation[DistilledLesson]):
    """Keep a one-sentence rule that your cells taught you, citing their trace_urns.

    Cite the failing cell too: the rule then comes back with the next similar error.
    """

    route = Route("POST", "/v1/lessons", Right.ACT, status=201)
    rule: Annotated[str, Meta(min_length=1, max_length=MAX_RULE_CHARS)]
    evidence_traces: Annotated[list[str], Meta(min_length=1, max_length=10)]
    scope: Scope = "python"
    evidence_claim: Annotated[str, Meta(max_length=2000, description="What the traces show.")] = ""


class SearchLessons(Operation[list[DistilledLesson]]):
    """Your active lessons that match some words, ranked by confidence and age."""

    route = Route("POST", "/v1/lessons/search", Right.ACT)
    query: Query
    limit: Limit = 10


class GetLesson(Operation[DistilledLesson]):
    """One of your lessons, active or not. The operator may read anyone's."""

    route = Route("GET", "/v1/lessons/{lesson_urn}", Right.ACT)
    lesson_urn: str


class ContradictLesson(Operation[DistilledLesson]):
    """Cite a trace that shows a lesson to be wrong. Each such trace costs it 0.1 of confidence."""

    route = Route("POST", "/v1/lessons/{lesson_urn}/contradictions", Right.ACT)
    lesson_urn: str
    trace_urn: str


class Example(Struct):
    input_repr: Annotated[Text, Meta(description="A call such as add(1, 2), or its arguments.")]
    expected_output_repr: Text


Body = Annotated[str, Meta(max_length=20_000, description="Up to 80 lines that define `name`.")]
Assertions = Annotated[list[Text], Meta(min_length=1, max_length=50)]
Examples = Annotated[list[Example], Meta(min_length=1, max_length=50)]


class VerifiedSkill(Struct, kw_only=True):
    skill_urn: str
    owner_did: str
    name: str
    version: int
    scope: str
    signature: str
    body_python: str
    assertions: list[str]
    examples: list[Example]
    embed_text: str
    verified_by: str
    verifier_kernel_urn: str
    verified_at: str
    source_agent: str
    imported_from: str | None
    action_urn: str = ""
    usage_count: int = 0
    ontology_type: str = "ex:VerifiedSkill"


class StoreSkill(Operation[VerifiedSkill]):
    """Keep a Python function for later kernels, which get it with box.skills.load(name).

    It is stored, as a new version, only if every assertion holds and every example gives its
    expected repr in a clean kernel with no files and no `box`. The body holds its own imports, and
    may not use subprocesses, sockets, eval, exec or getattr.
    """

    route = Route("POST", "/v1/skills", Right.ACT, status=201)
    name: SkillName
    body_python: Body
    assertions: Assertions
    examples: Examples
    embed_text: Annotated[
        str, Meta(max_length=2000, description="What it does, for search. Default: its docstring.")
    ] = ""
    scope: Scope = "python"
    verified_by: Annotated[
        str | None, Meta(description="The trace_urn of a cell from the last hour that tried it.")
    ] = None


class PeerSkill(Struct):
    """The fields of another box's VerifiedSkill that are read. Its verdict is not one of them."""

    skill_urn: Annotated[str, Meta(max_length=300)]
    source_agent: Annotated[str, Meta(max_length=300)]
    name: SkillName
    body_python: Body
    assertions: Assertions
    examples: Examples
    embed_text: Annotated[str, Meta(max_length=2000)] = ""
    scope: Scope = "python"


class ImportSkill(Operation[VerifiedSkill]):
    """Verify a skill from another agent or box here, and if it passes, store it as yours."""

    route = Route("POST", "/v1/skills/import", Right.ACT, status=201)
    skill: PeerSkill


class SkillSummary(Struct):
    name: str
    version: int
    signature: str
    embed_text: str


class SkillMatches(Struct, omit_defaults=True):
    skills: list[SkillSummary]
    for_skill_read: Annotated[list[AgentSkill], Meta(description="Those that were added.")] = []


class SearchSkills(Operation[SkillMatches]):
    """Find your stored skills by what they do. In a cell, box.skills.load(name) defines one."""

    route = Route("POST", "/v1/skills/search", Right.ACT)
    query: Query
    limit: Limit = 10


class GetSkill(Operation[VerifiedSkill]):
    """A version of one of your skills, by default the latest."""

    route = Route("GET", "/v1/skills/{name}", Right.ACT)
    name: SkillName
    version: Annotated[int, Meta(ge=1, le=2**31)] | None = None


class UseSkill(Operation[VerifiedSkill]):
    """Get a skill in order to run it, which counts as a use."""

    route = Route("POST", "/v1/skills/{name}/uses", Right.ACT)
    name: SkillName
    version: Annotated[int, Meta(ge=1, le=2**31)] | None = None
