"""The operations that render, none of which holds up the event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentbox.api import rendering as api
from agentbox.console.rendering import code
from agentbox.core.core import Core, Part
from agentbox.core.offload.worker import Offload
from agentbox.errors import Unavailable, Unprocessable


class Rendering(Part):
    def __init__(self, core: Core) -> None:
        self._worker = Offload(core, "highlighting")
        self._threads = asyncio.Semaphore(2)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._worker.close()

    @api.RenderMarkdown.handler
    async def _render(self, _: str, asked: api.RenderMarkdown) -> list[api.Rendered]:
        async with self._threads:
            return await asyncio.to_thread(_render_all, asked.texts)

    @api.HighlightCode.handler
    async def _highlight(self, _: str, asked: api.HighlightCode) -> list[list[api.Span]]:
        try:
            return await self._worker.run(code.highlight_all, asked.pieces)
        except (Unavailable, Unprocessable):  # Code reads well enough without colours.
            return [code.plain(piece) for piece in asked.pieces]


def _render_all(texts: list[str]) -> list[api.Rendered]:
    from agentbox.console.rendering.markdown import render_all

    return render_all(texts)
