"""Which conversations the pod holds. What a list needs of each page is kept until that changes."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from agentbox.agents.conversations import records
from agentbox.agents.conversations.records import Message, Page
from agentbox.api.pod import ListContainer, Member
from agentbox.core.core import Core
from agentbox.core.slots.pods import Pods
from agentbox.errors import Damaged, NotFound, TooLarge
from agentbox.identity.did import PREFIX
from agentbox.identity.rights import Role
from agentbox.times import unix_time

TITLE_CHARACTERS = 100
_PAGE_NAME = re.compile(r"(?P<id>\d{4}-\d\d-\d\d-[0-9a-f]{12})(?:-(?P<number>\d{1,9}))?\.jsonld")
_decode = msgspec.json.Decoder(Page).decode


class Outline(NamedTuple):
    """Of one page."""

    path: str
    version: tuple[int, int]
    messages: int = 0
    title: str = ""
    updated_at: int = 0
    is_operators: bool = False
    """It is neither a guest's conversation nor the work on a task."""


@dataclass
class Catalogue:
    core: Core
    pods: Pods
    _outlines: defaultdict[str, dict[str, Outline]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    async def conversations(self, name: str, only: str = "") -> dict[str, list[Outline]]:
        """The pages of each of the operator's conversations with an agent, in order."""
        known, members = self._outlines[name], await self._members(name)
        for path in known.keys() - {member.path for member in members}:
            del known[path]
        folder = records.sessions(name)
        pages: defaultdict[str, dict[int, Outline]] = defaultdict(dict)
        for member in members:
            if member.path.startswith(folder + only) and (
                named := _PAGE_NAME.fullmatch(member.path, len(folder))
            ):
                outline = known.get(member.path)
                if outline is None or outline.version != (member.size, member.modified):
                    outline = known[member.path] = await self._outline(member)
                pages[named["id"]][int(named["number"] or 1)] = outline
        return {
            conversation: [found[number] for number in sorted(found) if found[number].messages]
            for conversation, found in pages.items()
            if any(outline.is_operators for outline in found.values())
        }

    async def read(self, path: str) -> Page | None:
        """`None` if its owner has deleted it, or edited it into something else."""
        await asyncio.sleep(0)  # A local pod's reads would not let other work run.
        try:
            return _decode(
                (await self.pods.read(self.core.operator, self.core.operator, path)).body
            )
        except (Damaged, NotFound, TooLarge, ValueError, RecursionError):
            return None

    async def _members(self, name: str) -> list[Member]:
        try:
            listing = ListContainer(records.sessions(name))
            return await self.core.operations.call(self.core.operator, listing)
        except NotFound:
            return []

    async def _outline(self, member: Member) -> Outline:
        page, version = await self.read(member.path), (member.size, member.modified)
        if page is None or not page.messages:
            return Outline(member.path, version)
        first, party = page.messages[0], page.audience.removeprefix(PREFIX)
        title = first.content[:1000] or ", ".join(file.name for file in first.attachments)
        # A device had conversations of its own before it shared the operator's.
        is_device = self.core.grants.find(party, Role.DEVICE) is not None
        is_recalled = any(message.recalled for message in page.messages)
        return Outline(
            member.path,
            version,
            messages=len(page.messages),
            title=" ".join(title.split())[:TITLE_CHARACTERS],
            updated_at=time_of(page.messages[-1]),
            is_operators=is_recalled and (party == self.core.operator or is_device),
        )


def time_of(message: Message) -> int:
    try:
        return int(unix_time(message.published))
    except ValueError:  # The pod's owner may edit a transcript.
        return 0
