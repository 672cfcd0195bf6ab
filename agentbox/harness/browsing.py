"""All that the agents ran and learned, by pages and by search, for their operator."""

from dataclasses import dataclass
from typing import Any

import msgspec

from agentbox.api import cells as api
from agentbox.api.harness import ExecutionTrace
from agentbox.api.harness_learning import DistilledLesson, VerifiedSkill
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound
from agentbox.harness.kernels.cells import SHORT_CHARS, read_whole
from agentbox.identity.did import did, pubkey_of
from agentbox.storage.matching import Page, Search

_RECORD = "CAST(record AS TEXT)"


def _fields(*names: str) -> str:
    return ", ".join(f"{_RECORD} ->> '{name}'" for name in names)


_OUTPUT = _fields("stdout_short", "stderr_short", "exception_short")
_CELLS = Search(
    tables="traces LEFT JOIN cells ON trace = id",
    key="id",
    text=f"concat_ws(' ', code, result, {_OUTPUT})",
    columns="record, code, result, pictures, is_cut, whole",
)
_LESSONS = Search("lessons", "rowid", f"concat_ws(' ', rule, scope, {_fields('error')})", "record")
_SKILLS = Search(
    tables="skills",
    key="rowid",
    text=f"concat_ws(' ', name, {_fields('embed_text', 'body_python')})",
    columns=f"json_set({_RECORD}, '$.usage_count', uses)",
)


@dataclass
class Browsing(Part):
    core: Core

    @api.ListCells.handler
    async def _list_cells(self, _: str, asked: api.ListCells) -> api.CellPage:
        owner = did(self.core.key_ever_named(asked.agent)) if asked.agent else None
        equal = {
            _fields("owner_did"): owner,
            f"({_fields('outcome')} != 'ok')": asked.failed or None,
        }
        page = await self._page(_CELLS, asked, equal)
        return api.CellPage(list(map(self._cell, page.rows)), total=page.total, next=page.next)

    @api.GetCell.handler
    async def _get_cell(self, _: str, wanted: api.GetCell) -> api.Cell:
        rows = _CELLS.page(self.core.db.reader, "", None, 1, {"id": wanted.id}).rows
        if not rows:
            raise NotFound(f"No cell has the number {wanted.id}.")
        cell = self._cell(rows[0])
        if not cell.has_whole:
            return cell
        whole = msgspec.structs.asdict(await read_whole(self.core, rows[0][-1]))
        return msgspec.structs.replace(cell, **whole, is_cut=False)

    @api.ListAllLessons.handler
    async def _list_lessons(self, _: str, asked: api.ListAllLessons) -> api.LessonPage:
        page = await self._page(_LESSONS, asked)
        lessons = [msgspec.json.decode(record, type=DistilledLesson) for _, record in page.rows]
        return api.LessonPage(lessons, total=page.total, next=page.next)

    @api.ListAllSkills.handler
    async def _list_skills(self, _: str, asked: api.ListAllSkills) -> api.SkillPage:
        page = await self._page(_SKILLS, asked)
        skills = [msgspec.json.decode(record, type=VerifiedSkill) for _, record in page.rows]
        return api.SkillPage(skills, total=page.total, next=page.next)

    async def _page(
        self,
        search: Search,
        asked: api.ListCells | api.ListAllLessons | api.ListAllSkills,
        equal: dict[str, Any] | None = None,
    ) -> Page:
        return await self.core.db.read(
            lambda db: search.page(db, asked.query, asked.before, asked.limit, equal)
        )

    def _cell(self, row: Any) -> api.Cell:
        number, record, code, result, pictures, is_cut, whole = row
        trace = msgspec.json.decode(record, type=ExecutionTrace)
        outputs = trace.stdout_short, trace.stderr_short, trace.exception_short or ""
        if code is None:
            is_cut = any(len(text) >= SHORT_CHARS for text in outputs)
        return api.Cell(
            id=number,
            agent=self.core.name_ever_given(pubkey_of(trace.owner_did)),
            trace_urn=trace.trace_urn,
            started_at=trace.started_at,
            duration_ms=trace.duration_ms,
            outcome=trace.outcome,
            language="python" if ":kernel-" in trace.session_urn else "bash",
            code=code,
            stdout=outputs[0],
            stderr=outputs[1],
            result=result or "",
            error=outputs[2],
            picture_count=pictures or 0,
            is_cut=bool(is_cut),
            has_whole=whole is not None,
        )
