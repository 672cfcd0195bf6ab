"""The latest of what all agents ran and learned, for their operator."""

from dataclasses import dataclass
from typing import Any

import msgspec

from agentbox.api.console import Learned, ListLearned
from agentbox.core.core import Core, Part

_LATEST = {
    "traces": "SELECT record FROM traces",
    "lessons": "SELECT record FROM lessons",
    "skills": "SELECT json_set(CAST(record AS TEXT), '$.usage_count', uses) FROM skills",
}


@dataclass
class History(Part):
    core: Core

    @ListLearned.handler
    async def _learned(self, caller: str, asked: ListLearned) -> Learned:
        found = {name: self._latest(select, asked.limit) for name, select in _LATEST.items()}
        return msgspec.convert(found, Learned)

    def _latest(self, select: str, limit: int) -> list[Any]:
        rows = self.core.db.reader.execute(f"{select} ORDER BY rowid DESC LIMIT ?", (limit,))
        return [msgspec.json.decode(record) for (record,) in rows]
