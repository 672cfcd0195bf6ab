"""What comes back with an answer: the files that the agent sends, and the plots of its cells."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from io import BufferedIOBase, BytesIO

from agentbox.agents.files import workspace
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.runtimes.base import Turn
from agentbox.agents.turns.reply import Reply
from agentbox.api.files import MAX_FILES, File, SendFile
from agentbox.api.harness import Image
from agentbox.core.core import Core, Part
from agentbox.core.sources import current_sources
from agentbox.errors import AgentboxError, Conflict
from agentbox.identity.rights import Role
from agentbox.identity.urn import event_iri
from agentbox.pod.upload import Upload

_PIECE_BYTES = 256 * 1024
_WINDOW_BYTES = 16 * 1024
"""The filter's exact search holds the interpreter's lock, so it gets little at a time."""
_OVERLAP_BYTES = 4096
MAX_SCREENED_BYTES = 32 << 20
"""An archive is unpacked from memory. Of a larger one, the filter reads only the packed bytes."""
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")

ScreenArchive = Callable[[bytes, Callable[[bytes], str | None], str], None]
"""Gets an archive, what finds a secret, and a name for it. It raises if a member holds one."""

_own_turn: ContextVar[Turn | None] = ContextVar("own_turn", default=None)


@dataclass
class Outgoing(Part):
    core: Core
    store: ChatFiles
    screen_archive: ScreenArchive
    _open: list[Turn] = field(default_factory=list)

    @contextmanager
    def collecting(self, turn: Turn) -> Iterator[None]:
        """Around the runtime's work."""
        self._open = [*self._open, turn]
        before = _own_turn.set(turn)
        try:
            yield
        finally:
            _own_turn.reset(before)
            self._open = [other for other in self._open if other is not turn]

    def on_plots(self, agent: str, side: str, code: str, images: list[Image]) -> None:
        if len(turns := self._turns_of(agent, side)) == 1:
            for image in images:
                turns[0].outbox.add_picture(image.data, code)

    def message_at_work(self, agent: str) -> str | None:
        turns = self._turns_of(agent, None)
        return event_iri(turns[0].request.message_id) if len(turns) == 1 else None

    async def add_plots(self, turn: Turn, reply: Reply) -> None:
        """A plot that was saved and sent as well comes only once."""
        outbox = turn.outbox
        sent = [file.name for file in reply.files if file.is_picture]
        plots = [data for data, code in outbox.pictures.items() if not any(n in code for n in sent)]
        extra = max(0, len(plots) + len(reply.files) - MAX_FILES)
        if left_out := extra + outbox.forgotten:
            reply.remark(f"The first {left_out} of the plots are left out.")
        for number, data in enumerate(plots[extra:], 1):
            upload = Upload("", self._filtered(BytesIO(data), len(data)))
            try:
                file = await self.store.keep(
                    turn.agent, turn.request.sender, f"plot-{number}", upload
                )
            except AgentboxError as error:
                reply.remark(f"A plot is left out: {error}")
            else:
                reply.files += (file,)

    @SendFile.handler
    async def _send(self, caller: str, wanted: SendFile, workspace: str) -> File:
        turn = self._addressed(caller, workspace, wanted.message)
        outbox, sender = turn.outbox, turn.request.sender
        self.core.privacy.check(wanted.path, "this file's name")
        with await self._opened(caller, workspace, wanted.path) as content:
            size = os.fstat(content.fileno()).st_size
            upload = Upload("", self._filtered(content, size), size)
            async with outbox.sending:
                if wanted.path not in outbox.sent and len(outbox.sent) >= MAX_FILES:
                    raise Conflict(f"An answer may have {MAX_FILES} files. Send one zip file.")
                file = await self.store.keep(caller, sender, wanted.path, upload)
                replaced = outbox.sent.get(wanted.path)
                outbox.sent[wanted.path] = file
        if replaced:
            await self.store.remove(caller, replaced)
        return file

    async def _opened(self, agent: str, side: str, path: str) -> BufferedIOBase:
        root, home = self.core.workspace(agent, side), self.core.home.path.resolve()
        return await asyncio.to_thread(workspace.open_file, root, home, path)

    async def _filtered(self, content: BufferedIOBase, size: int) -> AsyncIterator[bytes]:
        def read(before: bytes) -> bytes:
            piece = content.read(_PIECE_BYTES)
            joined = before[-_OVERLAP_BYTES:] + piece
            if not self.core.privacy.clears(joined):
                for start in range(0, len(joined), _WINDOW_BYTES):
                    window = joined[max(0, start - _OVERLAP_BYTES) : start + _WINDOW_BYTES]
                    self.core.privacy.check(window, "this file")
            return piece

        piece = await asyncio.to_thread(read, b"")
        is_screened = piece.startswith(_ARCHIVES) and size <= MAX_SCREENED_BYTES
        archive = bytearray()
        while piece:
            if is_screened and len(archive) < size:
                archive += piece
            yield piece
            piece = await asyncio.to_thread(read, piece)
        if archive:
            find = self.core.privacy.find
            await asyncio.to_thread(self.screen_archive, bytes(archive), find, "this archive")

    def _addressed(self, agent: str, side: str, message: str) -> Turn:
        turns = self._turns_of(agent, side)
        if not turns:
            raise Conflict("A file goes with an answer, and you are answering no message now.")
        if len(turns) == 1:
            return turns[0]
        by_code = {turn.request.id[:6]: turn for turn in turns}
        if message not in by_code:
            choices = "; ".join(
                f"{code} for {turn.question.text!r:.80}" for code, turn in by_code.items()
            )
            raise Conflict(f"You are answering several messages. Set `message` to: {choices}.")
        return by_code[message]

    def _turns_of(self, agent: str, side: str | None) -> list[Turn]:
        """The turns that a call may come from. A program's token shows only who is asking."""
        own_grant = self.core.grants.held(agent, Role.AGENT)
        either_way = {own_grant.term} if own_grant else set()
        sources = set(current_sources.get())
        turns = [
            turn
            for turn in self._open
            if turn.agent == agent
            and side in (None, turn.request.workspace)
            and sources ^ set(turn.request.sources) <= either_way
        ]
        return [turn for turn in turns if turn is _own_turn.get()] or turns
