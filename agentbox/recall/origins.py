"""Listing and reading what recall draws on, with the rights of the key that recalls."""

import re
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec

from agentbox.adapters.memory.by_guest import prefix_of
from agentbox.agents.conversations import records
from agentbox.api.memory import DEFAULT_NAMESPACE, RESERVED
from agentbox.api.pod import ListContainer, Member
from agentbox.core.core import Core
from agentbox.core.slots.errors import AdapterDisabled
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Document, Pods
from agentbox.errors import Conflict, Damaged, Forbidden, NotFound, TooLarge
from agentbox.identity.did import PREFIX
from agentbox.identity.rights import Role
from agentbox.pod import paths
from agentbox.recall import passages, tables
from agentbox.recall.passages import Passage
from agentbox.recall.tables import Source
from agentbox.times import unix_time

MAX_DOCUMENT_BYTES = 4 << 20
_PAGE = 1000
_PAGE_NAME = re.compile(r"(?![0-9a-f]{64}\.).*(?<!-earlier)\.jsonld")
"""The other records beside the transcripts are summaries of them."""
_UNREADABLE = (AdapterDisabled, Conflict, Damaged, Forbidden, NotFound, TooLarge)


class Reader(NamedTuple):
    """Who recalls."""

    key: str
    guest: str = ""
    """The prefix of a guest's namespaces, if it is for one. It then gets nothing from the pod."""


class Listed(NamedTuple):
    stamp: str
    """Changes when the source does, unless that is within a second and leaves its size."""
    modified: float


class Reading(NamedTuple):
    version: str
    passages: Callable[[float], list[Passage]]
    """Gets the time of the source's last change."""
    value: Any = None
    """A memory's."""


@dataclass
class Origins:
    core: Core
    pods: Pods
    memory: Memory

    def containers(self, reader: Reader) -> tuple[str, ...]:
        if reader.guest:
            return ()
        name = self.core.agent_name(reader.key)
        return (records.NOTES, records.sessions(name)) if name else (records.NOTES,)

    def covers(self, reader: Reader, source: Source) -> bool:
        if source.namespace:
            is_reserved = source.namespace.removeprefix(reader.guest).startswith(RESERVED)
            return prefix_of(source.namespace) == reader.guest and not is_reserved
        return _is_recalled(source.name, self.containers(reader))

    async def memories(self, reader: Reader) -> dict[Source, Listed]:
        found: dict[Source, Listed] = {}
        if self.core.settings.adapters.memory == "off":
            return found
        known = tables.namespaces(self.core.db.reader, reader.key)
        for namespace in {reader.guest + DEFAULT_NAMESPACE, *known}:
            if not self.covers(reader, Source(namespace, "")):
                continue
            after = ""
            while page := await self.memory.entries(reader.key, namespace, after, _PAGE):
                for entry in page:
                    at = entry.stored_at
                    found[Source(namespace, entry.key)] = Listed(at, unix_time(at))
                after = page[-1].key
        return found

    async def documents(self, reader: Reader) -> dict[Source, Listed]:
        found = {}
        containers = self.containers(reader)
        waiting = list(containers)
        while waiting:
            for member in await self._members(reader, waiting.pop()):
                source = Source("", member.path)
                if member.path.startswith(records.NOTES) and paths.is_container(member.path):
                    waiting.append(member.path)
                elif _is_recalled(member.path, containers) and member.size <= MAX_DOCUMENT_BYTES:
                    # Where a server gives no time, each listing has the document read again.
                    modified = member.modified or time.time()
                    found[source] = Listed(f"{member.size} {modified}", modified)
        return found

    async def read(self, reader: Reader, source: Source) -> Reading | None:
        """`None` if it is gone, or not the reader's to read. An outage raises."""
        if source.namespace:
            return await self._memory(reader, source)
        if (document := await self.document(reader.key, source.name)) is None:
            return None
        if source.name.startswith(records.NOTES):
            return Reading(
                document.etag, partial(passages.of_note, document, self.core.privacy.mask)
            )
        return Reading(document.etag, lambda _: passages.of_transcript(document, self._is_operator))

    async def document(self, key: str, path: str) -> Document | None:
        try:
            document = await self.pods.read(key, self.core.operator, path)
        except _UNREADABLE:
            return None
        return document if len(document.body) <= MAX_DOCUMENT_BYTES else None

    async def _memory(self, reader: Reader, source: Source) -> Reading | None:
        try:
            entry = await self.memory.retrieve(reader.key, *source)
        except AdapterDisabled:
            return None
        if entry is None:
            return None
        version = f"{entry.stored_at} {zlib.crc32(msgspec.json.encode(entry.value))}"
        return Reading(version, lambda _: passages.of_memory(entry), entry.value)

    async def _members(self, reader: Reader, container: str) -> list[Member]:
        try:
            return await self.core.operations.call(reader.key, ListContainer(container))
        except _UNREADABLE:
            return []

    def _is_operator(self, did: str) -> bool:
        """A device that has since been unpaired still spoke for the operator then."""
        key = did.removeprefix(PREFIX)
        return key == self.core.operator or self.core.grants.find(key, Role.DEVICE) is not None


def _is_recalled(path: str, containers: tuple[str, ...]) -> bool:
    if path.startswith(records.NOTES):
        is_document = not (paths.is_container(path) or paths.is_auxiliary(path))
        return records.NOTES in containers and is_document
    container, _, name = path.rpartition("/")
    return f"{container}/" in containers and bool(_PAGE_NAME.fullmatch(name))
