"""What cells, lessons and skills keep."""

from apsw import Connection

from agentbox.core.core import Core
from agentbox.core.kept import Kept, Pruning, field_of, row_bytes, working_days
from agentbox.times import timestamp

_CITED = f"""
    SELECT value FROM lessons, json_each(CAST(record AS TEXT), '$.evidence_traces')
    UNION ALL SELECT trace FROM lesson_contradictions
    UNION ALL SELECT coalesce({field_of("verified_by")}, '') FROM skills
"""
# The newest stays, or its number would be given again.
_UNUSED = f"""
    (:is_asked OR NOT promised) AND {field_of("started_at")} < :started
    AND id < (SELECT max(id) FROM traces) AND {field_of("trace_urn")} NOT IN ({_CITED})
"""


def kept(core: Core) -> list[Kept]:
    return [
        Kept(
            name="traces",
            worth="working",
            holds="Cells with their output",
            tables=("traces", "cells"),
            blobs="SELECT whole FROM cells",
            free=_free_traces,
            days=working_days(core),
        ),
        Kept(
            name="skills",
            worth="stored",
            holds="Skills, lessons and submissions",
            tables=("skills", "agent_skills", "lessons", "lesson_contradictions", "submissions"),
            blobs=f"SELECT {field_of('sha256')} FROM agent_skills",
            advice="`agentbox skill remove`",
        ),
    ]


async def _free_traces(pruning: Pruning) -> None:
    cell = f"SELECT whole, {row_bytes(pruning.core.db.reader, 'cells')} FROM cells WHERE trace = ?"

    def remove_cell(tx: Connection, trace: int) -> None:
        whole, size = tx.execute(cell, (trace,)).get or (None, 0)
        pruning.row_bytes += size
        if whole:
            pruning.release(tx, whole)
        pruning.change(tx, "DELETE FROM cells WHERE trace = ?", (trace,))

    started = timestamp(pruning.before)
    await pruning.rows("traces", _UNUSED, remove_cell, is_asked=pruning.is_asked, started=started)
