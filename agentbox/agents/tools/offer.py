"""What an agent's prompt says of its MCP servers and skills. However many, it is a few lines."""

from dataclasses import dataclass

from agentbox.agents.skills.library import SkillLibrary
from agentbox.api.added_tools import ToolInfo, names_within

SERVER_NAMES_BYTES, SKILL_LIST_BYTES = 100, 420
"""In each request to a model that the box asks itself."""
_TEXT = {"type": "string"}
_SKILL_READ = {
    "type": "object",
    "properties": {"name": _TEXT, "file": _TEXT, "part": {"type": "integer"}},
    "required": ["name"],
}


@dataclass
class Offer:
    agent: str
    servers: list[str]
    skills: SkillLibrary

    def server_names(self, room: int = SERVER_NAMES_BYTES) -> str:
        return f"MCP servers: {names_within(self.servers, room)}" if self.servers else ""

    def skill_reader(self, room: int = SKILL_LIST_BYTES) -> list[ToolInfo]:
        """An agent that has no skill is not offered it."""
        shelf = self.skills.of(self.agent)
        if not shelf.skills:
            return []
        purpose = f"Read a skill before a task that it fits. {shelf.catalogue(room)}"
        return [ToolInfo("skill_read", purpose, _SKILL_READ)]

    def hints(self, message: str, *, for_program: bool) -> str:
        """For one turn. Claude Code and Codex hide our tools' descriptions until they search."""
        servers = self.server_names() if for_program else ""
        lines = [
            servers and f"agentbox's tool_search finds the tools of these {servers}",
            self.skills.of(self.agent).reminder(message),
        ]
        return "\n".join(filter(None, lines))


def finders(names: str) -> list[ToolInfo]:
    """The two tools that lead to all the others, some of which `names` lists."""
    arguments = {"type": "object", "additionalProperties": True}
    return [
        ToolInfo(
            "tool_search",
            f"Get the description and parameters of more tools, by name or purpose: {names}",
            {"type": "object", "properties": {"query": _TEXT}, "required": ["query"]},
        ),
        ToolInfo(
            "tool_call",
            "Call a tool that tool_search described.",
            {
                "type": "object",
                "properties": {"name": _TEXT, "arguments": arguments},
                "required": ["name", "arguments"],
            },
        ),
    ]
