"""The latest of what all agents ran and learned, for their operator."""

from typing import Any

import msgspec

from agentbox.api.console import Learned, ListLearned
from agentbox.runtime.core import Core

_LATEST = {
    "traces": "SELECT record FROM traces",
    "lessons": "SELECT record FROM lessons",
    "skills": "SELECT json_set(CAST(record AS TEXT), '$.usage_count', uses) FROM skills",
}


def serve_history(core: Core) -> None:
    def latest(select: str, limit: int) -> list[Any]:
        rows = core.db.reader.execute(f"{select} ORDER BY rowid DESC LIMIT ?", (limit,))
        return [msgspec.json.decode(record) for (record,) in rows]

    async def learned(_: str, asked: ListLearned) -> Learned:
        found = {name: latest(select, asked.limit) for name, select in _LATEST.items()}
        return msgspec.convert(found, Learned)

    core.operations.serve(ListLearned, learned)
