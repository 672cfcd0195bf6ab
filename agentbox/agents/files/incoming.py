"""The files of a message, all in the pod before its turn goes on."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass

from agentbox.agents.files.naming import safe_name
from agentbox.agents.files.store import ChatFiles, of_message
from agentbox.agents.turns.request import FilePart, TurnRequest
from agentbox.api.files import MAX_FILES, TOO_MANY_FILES, File, PendingFile
from agentbox.core.slots.errors import AdapterDown
from agentbox.errors import AgentboxError, Unprocessable
from agentbox.pod.upload import Upload

Download = Callable[[str, PendingFile], AsyncGenerator[bytes, None]]
"""Gets the sender's key, and gives the file's bytes. If it raises, nothing is kept."""


@dataclass
class Incoming:
    store: ChatFiles
    download: Download

    async def receive(self, request: TurnRequest) -> tuple[File, ...]:
        """Raises `Unprocessable`, with words for the sender, if a file cannot be had."""
        if len(request.files) > MAX_FILES:
            raise Unprocessable(TOO_MANY_FILES)
        return tuple(
            [
                part.file if isinstance(part, FilePart) else await self._get(request, index, part)
                for index, part in enumerate(request.files)
            ]
        )

    async def _get(self, request: TurnRequest, index: int, pending: PendingFile) -> File:
        try:
            async with aclosing(self.download(request.sender, pending)) as chunks:
                return await self.store.keep(
                    request.agent,
                    request.sender,
                    pending.name,
                    Upload(pending.media_type, chunks),
                    same_as=of_message(request.message_id, index),
                )
        except AdapterDown:
            raise  # The message waits until the pod is back.
        except AgentboxError as error:
            name = safe_name(pending.name) if pending.name else "your file"
            cause = self.store.core.privacy.mask(str(error)).rstrip(".")
            raise Unprocessable(f"I could not get {name}: {cause}. Send it again.") from None
