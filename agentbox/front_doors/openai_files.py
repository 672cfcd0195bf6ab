"""The files in a Chat Completions request, and those that come back with its answer."""

import asyncio
import base64
import binascii
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from agentbox.agents.files.store import ChatFiles, check_count
from agentbox.agents.turns.request import Earlier, FilePart
from agentbox.api.files import MAX_FILES, File, download_target
from agentbox.core.core import Core
from agentbox.core.responses import MAX_BODY_BYTES
from agentbox.errors import AgentboxError, Invalid
from agentbox.front_doors.openai_format import CompletionRequest, FileSource

MAX_INLINE_PICTURE_BYTES = 1_000_000
"""A client sends the answer back with each later message, so a large picture is only named."""
FETCH_SECONDS = 30
_SHOWN_BY_BROWSERS = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass
class OpenAiFiles:
    core: Core
    store: ChatFiles

    async def of_question(
        self, agent: str, caller: str, asked: CompletionRequest
    ) -> list[FilePart]:
        sources = asked.messages[-1].files
        check_count(len(sources))
        return [FilePart(await self._keep(agent, caller, source)) for source in sources]

    async def history(
        self, agent: str, caller: str, asked: CompletionRequest
    ) -> tuple[Earlier, ...]:
        """An earlier file that cannot be had is only mentioned, or the chat could never go on."""
        history = []
        room = MAX_FILES
        for message in reversed(asked.earlier):
            wanted = message.files[:room]
            room -= len(wanted)
            files = []
            for source in wanted:
                with suppress(AgentboxError):
                    files.append(await self._keep(agent, caller, source))
            text = message.text
            if len(files) < len(message.files):
                text = f"[A file of this message is left out.]\n{text}"
            if text or files:
                history.append(Earlier(message.role == "assistant", text, tuple(files)))
        return tuple(reversed(history))

    async def as_markdown(self, files: tuple[File, ...]) -> str:
        """What follows the answer's text. Chat apps show a picture that is given as data."""
        return "".join([f"\n\n{await self._shown(file)}" for file in files])

    async def _shown(self, file: File) -> str:
        if file.media_type in _SHOWN_BY_BROWSERS and file.size <= MAX_INLINE_PICTURE_BYTES:
            opened = await self.store.open(file)
            with opened.file:
                data = base64.b64encode(await asyncio.to_thread(opened.file.read)).decode()
            return f"![{file.name}](data:{file.media_type};base64,{data})"
        return f"File: {file.summary}, at `{download_target(file.id)}`"

    async def _keep(self, agent: str, caller: str, source: FileSource) -> File:
        if source.file_id:
            return (await self.store.attached(agent, caller, [source.file_id]))[0].file
        if source.data[:8].lower().startswith(("http://", "https://")):
            media_type, data = await self._fetch(source.data)
        else:
            media_type, data = await asyncio.to_thread(_decoded, source.data)
        return await self.store.keep_bytes(
            agent, caller, source.name, media_type or source.kind, data
        )

    async def _fetch(self, url: str) -> tuple[str, bytes]:
        try:
            reply = await self.core.outbound.request(
                "GET", url, max_bytes=MAX_BODY_BYTES, seconds=FETCH_SECONDS
            )
            if reply.status != 200:
                raise Invalid(f"its server answered HTTP {reply.status}")
        except AgentboxError as error:
            cause = str(error).partition(". ")[0]
            raise Invalid(f"A file's URL cannot be fetched: {cause}. Send it as data.") from None
        return reply.headers.get("Content-Type", ""), reply.body


def _decoded(text: str) -> tuple[str, bytes]:
    """The media type and bytes of a data URL (RFC 2397), or of bare base64."""
    media_type = ""
    if text[:5].lower() == "data:":
        header, _, text = text[5:].partition(",")
        media_type = header.partition(";")[0]
        if not header.lower().endswith(";base64"):
            return media_type, unquote_to_bytes(text)
    try:
        plain = "".join(text.split()).rstrip("=")
        return media_type, base64.b64decode(plain + "=" * (-len(plain) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise Invalid("A file's data is not base64. Send data:TYPE;base64,DATA.") from None
