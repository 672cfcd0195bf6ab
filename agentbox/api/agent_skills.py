"""Agent Skills: folders of instructions and scripts that the operator adds."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_SKILL_BYTES = 10 << 20
MAX_SKILL_FILES = 2000
MAX_SKILLS = 1000
MAIN_FILE = "SKILL.md"


class SkillFile(Struct):
    path: Annotated[str, Meta(description="Within the skill's folder, such as scripts/fill.py.")]
    content: bytes
    executable: bool = False


class AgentSkill(Struct, frozen=True):
    name: str
    description: str
    agents: Annotated[tuple[str, ...], Meta(description="Who has it. Empty: every agent.")]
    files: int
    size: Annotated[int, Meta(description="Of its files, in bytes.")]
    sha256: str
    announced: Annotated[bool, Meta(description="False if it is read only on request.")] = True
    compatibility: Annotated[str, Meta(description="What its author says that it needs.")] = ""


class AddedSkill(Struct):
    skill: AgentSkill
    replaced: bool


class AddAgentSkill(Operation[AddedSkill]):
    """Keep a copy of a skill's folder. It takes the place of a skill with the same name."""

    route = Route("POST", "/v1/agent-skills", Right.OPERATE, status=201)
    files: Annotated[list[SkillFile], Meta(max_length=MAX_SKILL_FILES)]
    folder: Annotated[str, Meta(description="Its name, if SKILL.md gives none.")] = ""
    agents: Annotated[
        tuple[str, ...] | None, Meta(description="Empty: every agent. Null: as before, or all.")
    ] = None


class ListAgentSkills(Operation[list[AgentSkill]]):
    """The skills that were added, by name or best match first. An agent sees only its own."""

    route = Route("GET", "/v1/agent-skills", Right.OBSERVE)
    query: Annotated[str, Meta(description="Only those that match these words.")] = ""
    limit: Annotated[int, Meta(ge=1, le=MAX_SKILLS)] = MAX_SKILLS
    offset: Annotated[int, Meta(ge=0)] = 0


class RemoveAgentSkill(Operation[AgentSkill]):
    """Take a skill from every agent."""

    route = Route("DELETE", "/v1/agent-skills/{name}", Right.OPERATE)
    name: str


class SkillText(Struct):
    text: str


class ReadAgentSkill(Operation[SkillText]):
    """Read a skill's instructions, or one of its files. An agent also gets its folder."""

    route = Route("POST", "/v1/agent-skills/{name}/read", Right.ACT)
    name: str
    file: str = MAIN_FILE
    part: Annotated[int, Meta(ge=1, description="A long text comes in parts.")] = 1
