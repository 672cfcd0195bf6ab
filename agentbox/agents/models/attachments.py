"""A turn's messages as a model gets them, each with its files."""

from collections.abc import Sequence
from contextlib import suppress

from agentbox.agents.conversations.records import Message
from agentbox.agents.files.media import Form, View
from agentbox.agents.files.question import labels, paragraphs
from agentbox.agents.files.viewer import Viewer
from agentbox.agents.models.client import ModelClient
from agentbox.agents.models.prompt import Text
from agentbox.agents.runtimes.base import Turn
from agentbox.api.files import File
from agentbox.errors import Unavailable

MAX_EARLIER_FILES = 10
"""So many files of earlier messages are shown again. Older ones keep only their labels."""
MAX_TOOL_PICTURES = 4
SMALL_WINDOW_TOKENS, SMALL_EDGE = 8192, 768
"""Ollama's usual window has no room for a full picture beside the tools."""


class Attachments:
    def __init__(self, viewer: Viewer, client: ModelClient) -> None:
        self._viewer = viewer
        self._client = client

    async def question(self, turn: Turn) -> Text:
        asked = turn.question
        named = labels(asked.files, is_transcribed=asked.is_transcribed)
        return await self._text(named, asked.files, turn.words)

    async def history(self, turn: Turn, earlier: Sequence[Message]) -> list[Text]:
        texts = []
        room = MAX_EARLIER_FILES
        for said in reversed(earlier):
            by_model = turn.role_of(said) == "assistant"
            if by_model or not said.attachments:
                texts.append(Text(said.content, by_model=by_model))
                continue
            named = labels(said.attachments, is_transcribed=said.is_transcribed)
            shown = [file for file in said.attachments if not file.is_sound][:room]
            room -= len(shown)
            texts.append(await self._text(named, shown, said.content))
        return texts[::-1]

    async def result(self, text: str, pictures: Sequence[bytes]) -> Text:
        """A tool's result."""
        views = [
            await self._viewer.view_picture("this call's picture", data, await self._form())
            for data in pictures[:MAX_TOOL_PICTURES]
        ]
        notes = [view.text for view in views]
        if len(pictures) > MAX_TOOL_PICTURES:
            notes.append(f"[Of {len(pictures)} pictures, you get the first {MAX_TOOL_PICTURES}.]")
        return Text(paragraphs(text, *notes), media=[each for v in views for each in v.media])

    async def _text(self, named: str, files: Sequence[File], words: str) -> Text:
        """Clipping keeps a text's ends, so the labels go first and the user's words last."""
        view = await self._viewer.view_all(files, await self._form()) if files else View()
        return Text(paragraphs(named, view.text, words), media=view.media)

    async def _form(self) -> Form:
        with suppress(Unavailable):  # The fallback may still answer.
            if await self._client.window() <= SMALL_WINDOW_TOKENS:
                return Form(edge=SMALL_EDGE)
        return Form(whole_pdf=self._client.takes_pdf)
