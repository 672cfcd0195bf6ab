"""One agent's skills, and how a model hears of them within a small number of bytes."""

from collections.abc import Iterable
from functools import cached_property

from agentbox.agents.tools.ranking import Index
from agentbox.api.added_tools import names_within
from agentbox.api.agent_skills import AgentSkill

REMINDERS, REMINDER_BYTES = 2, 95
_SHORTEST_DESCRIPTION = 40
_WORDS_FOR_A_REMINDER = 2


class Shelf:
    def __init__(self, skills: Iterable[AgentSkill]) -> None:
        self.skills = {skill.name: skill for skill in skills}
        self._catalogues: dict[int, str] = {}

    @cached_property
    def _index(self) -> Index[AgentSkill]:
        return Index(skill for skill in self.skills.values() if skill.announced)

    def search(self, query: str) -> list[AgentSkill]:
        return [match.item for match in self._index.matches(query)]

    def catalogue(self, room: int) -> str:
        """Descriptions share the room. When too little is left for them, there are only names."""
        if room not in self._catalogues:
            self._catalogues[room] = _catalogue(self._index.items, room)
        return self._catalogues[room]

    def reminder(self, message: str) -> str:
        """The skills that a message seems to call for."""
        matches = self._index.matches(message) if self.skills else []
        fitting = [match.item for match in matches if match.words >= _WORDS_FOR_A_REMINDER]
        lines = [
            f"{skill.name}: {_shortened(skill.description, REMINDER_BYTES)}"
            for skill in fitting[:REMINDERS]
        ]
        return "\n".join(["Skills that may fit, for skill_read:", *lines]) if lines else ""


def _catalogue(skills: list[AgentSkill], room: int) -> str:
    left = room - sum(len(skill.name.encode()) + 4 for skill in skills)
    if left < _SHORTEST_DESCRIPTION * len(skills):
        names = names_within([skill.name for skill in skills], room - 40)
        return f"tool_search describes them: {names}"
    lines = {}
    by_length = sorted(skills, key=lambda skill: len(skill.description))
    for done, skill in enumerate(by_length):  # What a short one leaves over goes to the others.
        lines[skill.name] = _shortened(skill.description, left // (len(skills) - done))
        left -= len(lines[skill.name].encode())
    return "".join(f"\n{skill.name}: {lines[skill.name]}" for skill in skills)


def _shortened(text: str, room: int) -> str:
    if len(text.encode()) <= room:
        return text
    start = text.encode()[: room - 3].decode(errors="ignore")
    return f"{start.rpartition(' ')[0] or start}…"
