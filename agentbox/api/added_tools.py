"""The tools that an operator adds to an agent: those of its MCP servers, and its skills."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentbox.api.agent_skills import AgentSkill, SkillText
from agentbox.api.harness import Image
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

SEPARATOR = "__"
"""Between a server's name and its tool's. No tool of the box has it."""


class ToolInfo(Struct, frozen=True):
    name: str
    description: str
    parameters: Annotated[dict[str, Any], Meta(description="A JSON Schema.")]


class ListAddedTools(Operation[list[ToolInfo]]):
    """The few tools that lead to your MCP servers and skills. With none of those, it is empty."""

    route = Route("GET", "/v1/tools/added", Right.ACT)


class FoundTools(Struct):
    tools: list[ToolInfo]
    skills: list[AgentSkill]
    notes: Annotated[list[str], Meta(description="What else there is, and what was left out.")]


class SearchTools(Operation[FoundTools]):
    """Find tools of the box or of your MCP servers, and skills, by name or purpose."""

    route = Route("POST", "/v1/tools/search", Right.ACT)
    query: str = ""


class McpResult(Struct):
    text: str
    is_error: bool = False
    images: list[Image] = []


class CallMcpTool(Operation[McpResult]):
    """Call a tool of one of your MCP servers. One that changes things waits for approval."""

    route = Route("POST", "/v1/tools/mcp/{name}", Right.ACT)
    name: Annotated[str, Meta(description="SERVER__TOOL")]
    arguments: dict[str, Any] = {}  # noqa: RUF012


def as_text(result: object) -> str:
    """A tool's result as a model reads it. Prose is not wrapped in JSON."""
    match result:
        case str():
            return result
        case McpResult(is_error=True):
            return as_text({"ok": False, "error": result.text})
        case McpResult() | SkillText():
            return result.text
        case FoundTools():
            skills = [
                f"Skill {skill.name}, which skill_read gives: {skill.description}"
                for skill in result.skills
            ]
            return "\n".join([*map(as_text, result.tools), *skills, *result.notes])
    return msgspec.json.encode(result).decode()


def names_within(names: list[str], room: int) -> str:
    """As many names as fit in so many bytes, and then how many are left out."""
    kept: list[str] = []
    for name in names:
        room -= len(name.encode()) + 1
        if room < 0:
            break
        kept.append(name)
    more = len(names) - len(kept)
    return " ".join([*kept, f"and {more} more"] if more else kept)
