"""The files of conversations. The operator's pod holds them, beside the agent's transcripts."""

import asyncio
import re
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Self
from urllib.parse import quote, unquote

from agentbox.agents.conversations.records import sessions
from agentbox.agents.files import naming, workspace
from agentbox.agents.turns.request import FilePart
from agentbox.api.files import MAX_FILE_BYTES, MAX_FILES, TOO_MANY_FILES, File
from agentbox.core.core import Core
from agentbox.core.rate import Bucket
from agentbox.core.slots.pods import OpenDocument, Pods
from agentbox.errors import Forbidden, Invalid, NotFound, RateLimited, TooLarge, Unavailable
from agentbox.identity.rights import Right
from agentbox.pod import media
from agentbox.pod.upload import Upload
from agentbox.storage.blobs import chunks_of
from agentbox.storage.disk import naming_a_full_disk

MAX_GUEST_BYTES = 1 << 30
"""What one key that is not the operator's may add in a day, so that it cannot fill the pod."""
_OPERATOR = "operator"
_ID = re.compile(rf"file-([a-z0-9_-]{{1,32}})\.({_OPERATOR}|[0-9a-f]{{32}})\.([0-9a-f]{{12}})")


@dataclass(frozen=True)
class _Place:
    """The container of one file. A file's id spells it out."""

    agent_name: str
    party: str
    """Whose conversation it is of."""
    number: str

    @classmethod
    def of(cls, file_id: str) -> Self:
        if not (found := _ID.fullmatch(file_id.strip())):
            raise _unknown(file_id)
        return cls(*found.groups())

    @property
    def id(self) -> str:
        return f"file-{self.agent_name}.{self.party}.{self.number}"

    @property
    def container(self) -> str:
        return f"{sessions(self.agent_name)}files/{self.party}/{self.number}/"


@dataclass
class ChatFiles:
    """`agent` is the key of the agent, and `sender` that of whoever talks to it."""

    core: Core
    pods: Pods
    _allowances: defaultdict[str, Bucket] = field(
        default_factory=lambda: defaultdict(
            partial(Bucket, MAX_GUEST_BYTES, MAX_GUEST_BYTES / 86400)
        )
    )

    async def keep(
        self, agent: str, sender: str, name: str, upload: Upload, *, same_as: str = ""
    ) -> File:
        """Store a file as it arrives. Those with one `same_as` are one file, and stored once."""
        number = _number(same_as) if same_as else secrets.token_hex(6)
        place = self._place(agent, sender, number)
        if same_as and (kept := await self._find(place)):
            return kept
        if (upload.length or 0) > MAX_FILE_BYTES:
            raise _too_large()
        head = await upload.head(naming.HEAD_BYTES)
        name, media_type = await asyncio.to_thread(
            naming.identify, name, upload.content_type, head[: naming.HEAD_BYTES]
        )
        size = 0

        async def counted() -> AsyncIterator[bytes]:
            nonlocal size
            chunk: bytes | None = head
            while chunk is not None:
                size += len(chunk)
                self._admit(place.party, len(chunk), size)
                yield chunk
                chunk = await anext(upload.chunks, None)

        path = place.container + quote(name, safe="+")
        await self.pods.write_stream(agent, self.core.operator, path, counted(), media_type)
        return File(name, media_type, size, path, place.id)

    async def keep_bytes(self, agent: str, sender: str, name: str, kind: str, data: bytes) -> File:
        """For a client that sends the same file again with each message."""
        same_as = f"{name!r} {sha256(data).hexdigest()}"
        return await self.keep(agent, sender, name, Upload.of(data, kind), same_as=same_as)

    async def find(self, sender: str, file_id: str) -> File:
        """The operator and their devices get any file, and others those of their own messages."""
        place = _Place.of(file_id)
        may_have_it = self._party(sender) in (_OPERATOR, place.party)
        if not may_have_it or (file := await self._find(place)) is None:
            raise _unknown(file_id)
        return file

    async def attached(self, agent: str, sender: str, file_ids: Sequence[str]) -> list[FilePart]:
        """The files for a message. One that is kept for another agent or party is copied."""
        check_count(len(file_ids))
        files = []
        for file_id in file_ids:
            file = await self.find(sender, file_id)
            place = _Place.of(file.id)
            if place != self._place(agent, sender, place.number):
                opened = await self.open(file)
                with opened.file:
                    upload = Upload(file.media_type, chunks_of(opened.file, opened.size))
                    file = await self.keep(agent, sender, file.name, upload, same_as=file.id)
            files.append(FilePart(file))
        return files

    async def numbered(self, agent: str, numbers: set[str]) -> AsyncIterator[File]:
        """An agent's files whose folders in a workspace have these names."""
        name, operator = self.core.agent_name(agent) or "", self.core.operator
        members = partial(self.pods.members, operator, operator)
        with suppress(NotFound):
            for party in await members(f"{sessions(name)}files/") if numbers else ():
                for container in await members(party) if party.endswith("/") else ():
                    place = _Place(name, *container.split("/")[-3:-1])
                    if place.number in numbers and (file := await self._find(place)):
                        yield file

    async def delete(self, sender: str, file_id: str) -> File:
        """For whoever may have it. The message that it came with stays."""
        file = await self.find(sender, file_id)
        await self.remove(self.core.agent_key(_Place.of(file.id).agent_name), file)
        return file

    async def open(self, file: File) -> OpenDocument:
        agent = self.core.agent_key(_Place.of(file.id).agent_name)
        return await self.pods.open(agent, self.core.operator, file.path)

    async def place(self, agent: str, side: str, file: File) -> None:
        """Put a copy in the agent's workspace."""
        root = self.core.workspace(agent, side)
        opened = await self.open(file)

        def copy() -> None:
            with opened.file:
                workspace.place(root, file, opened.file)

        try:
            with naming_a_full_disk():
                await asyncio.to_thread(copy)
        except OSError as error:
            raise Unavailable(
                f"{file.name} cannot be put in {root / workspace.FOLDER}: {error.strerror}"
            ) from None

    async def remove(self, agent: str, file: File) -> None:
        """From the pod and the agent's workspaces. The operator does it: a mandate may be over."""
        core = self.core
        for path in (file.path, _Place.of(file.id).container):
            with suppress(NotFound):
                await self.pods.delete(core.operator, core.operator, path)
        sides = core.home.workspaces.glob(core.side_path(agent, "*").name)
        for root in (core.workspace(agent), *sides):
            await asyncio.to_thread(workspace.remove, root, file)

    async def _find(self, place: _Place) -> File | None:
        operator = self.core.operator
        with suppress(NotFound, Forbidden):
            agent = self.core.agent_key(place.agent_name)
            for path in await self.pods.members(agent, operator, place.container):
                opened = await self.pods.open(agent, operator, path)
                opened.file.close()
                name = naming.safe_name(unquote(path.removeprefix(place.container)))
                return File(name, media.essence(opened.content_type), opened.size, path, place.id)
        return None

    def _place(self, agent: str, sender: str, number: str) -> _Place:
        return _Place(self.core.agent_name(agent) or "", self._party(sender), number)

    def _party(self, sender: str) -> str:
        return _OPERATOR if self.core.grants.allows(sender, Right.COMMAND) else sender[:32]

    def _admit(self, party: str, more: int, total: int) -> None:
        if total > MAX_FILE_BYTES:
            raise _too_large()
        if party != _OPERATOR and not self._allowances[party].take(more):
            raise RateLimited(
                f"A guest's files may add up to {MAX_GUEST_BYTES >> 30} GiB a day. Try tomorrow."
            )


def of_message(message_id: str, index: int) -> str:
    """The `same_as` of a file that a message links to."""
    return f"{message_id} {index}"


def folder_of(same_as: str) -> str:
    """Where in the workspace such a file is put."""
    return f"{workspace.FOLDER}/{_number(same_as)}/"


def _number(same_as: str) -> str:
    return sha256(same_as.encode()).hexdigest()[:12]


def check_count(count: int) -> None:
    if count > MAX_FILES:
        raise Invalid(TOO_MANY_FILES)


def _too_large() -> TooLarge:
    return TooLarge(f"A file may have {MAX_FILE_BYTES >> 20} MiB. Split it, or compress it.")


def _unknown(file_id: str) -> NotFound:
    return NotFound(f"You have no file with the id {file_id!r:.100}. Upload it again.")
