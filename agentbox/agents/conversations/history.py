"""Listing, reading and searching the operator's conversations."""

from dataclasses import dataclass
from typing import TypeVar

from agentbox.agents.conversations.catalogue import Catalogue, Outline, time_of
from agentbox.agents.conversations.open_turns import open_turns
from agentbox.agents.conversations.records import Message
from agentbox.agents.conversations.store import Conversations
from agentbox.agents.turns.service import Turns
from agentbox.api import conversations as api
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound
from agentbox.times import utc
from agentbox.words import Wanted

EXCERPT_CHARACTERS = 160
_COST = """
SELECT sum(input_tokens), sum(output_tokens), round(sum(cost_usd), 8) FROM usage
WHERE day IN (?, ?) AND agent = ? AND turn = ?
"""

T = TypeVar("T")


@dataclass
class History(Part):
    core: Core
    catalogue: Catalogue
    conversations: Conversations
    turns: Turns

    @api.ListConversations.handler
    async def _list(self, _: str, wanted: api.ListConversations) -> api.ConversationPage:
        agent, name = self._agent(wanted.name)
        current, found = self._current(agent), {}
        for id, pages in (await self.catalogue.conversations(name)).items():
            count, at = sum(page.messages for page in pages), pages[-1].updated_at
            info = api.ConversationInfo(id, pages[0].title, count, at, is_open=id == current)
            found[f"{at:012}.{info.is_open:d}.{id}"] = info
        return api.ConversationPage(*_page(found, wanted.before, wanted.limit))

    @api.ReadConversation.handler
    async def _read(self, _: str, wanted: api.ReadConversation) -> api.Transcript:
        agent, name = self._agent(wanted.name)
        # Before the pod is read, so that a turn which ends meanwhile is in one or the other.
        turns = open_turns(self.core, self.turns.recent(), agent)
        current = self._current(agent)
        id = current if wanted.id == api.CURRENT else wanted.id
        pages = (await self.catalogue.conversations(name, only=id)).get(id, []) if id else []
        if not pages and id != current:
            raise NotFound(f"{name} has no such conversation. It may have been deleted.")
        total = sum(page.messages for page in pages)
        end = total if wanted.before is None else min(wanted.before, total)
        messages = await self._between(name, pages, end - wanted.limit, end)
        recorded = {message.turn for message in messages}
        return api.Transcript(
            id=id,
            is_open=id == current,
            messages=messages,
            total=total,
            turns=[turn for turn in turns if id == current and turn.id not in recorded],
            hears=bool(self.core.settings.voice.transcription_endpoint),
        )

    @api.SearchMessages.handler
    async def _search(self, _: str, asked: api.SearchMessages) -> api.FoundMessages:
        _, name = self._agent(asked.name)
        wanted, found = Wanted(asked.query), {}
        for id, pages in (await self.catalogue.conversations(name)).items():
            for number, message in await self._numbered(pages):
                text = " ".join([message.content, *(file.name for file in message.attachments)])
                if wanted.is_in(text):
                    at, excerpt = time_of(message), _excerpt(text, asked.query)
                    hit = api.FoundMessage(id, number, _is_answer(message), at, excerpt)
                    found[f"{at:012}.{id}.{number:09}"] = hit
        return api.FoundMessages(*_page(found, asked.before, asked.limit))

    def _agent(self, typed: str) -> tuple[str, str]:
        agent = self.core.agent_key(typed)
        return agent, self.core.agent_name(agent) or typed

    def _current(self, agent: str) -> str | None:
        conversation = self.conversations.find(agent, self.core.operator)
        return conversation.id if conversation else None

    async def _numbered(self, pages: list[Outline], first: int = 0) -> list[tuple[int, Message]]:
        read = [await self.catalogue.read(page.path) for page in pages]
        return list(enumerate((said for page in read if page for said in page.messages), first))

    async def _between(
        self, name: str, pages: list[Outline], start: int, end: int
    ) -> list[api.ChatMessage]:
        found, first = [], 0
        for page in pages:
            if first < end and start < first + page.messages:
                found += await self._numbered([page], first)
            first += page.messages
        return [self._shown(name, number, said) for number, said in found if start <= number < end]

    def _shown(self, name: str, number: int, message: Message) -> api.ChatMessage:
        shown = api.ChatMessage(
            number=number,
            turn=message.turn or message.id.removesuffix("#answer").rpartition(":")[2],
            by_agent=_is_answer(message),
            text=message.content,
            at=time_of(message),
            status=message.status,
            files=list(message.attachments),
            actions=list(message.actions),
        )
        if shown.by_agent:
            days = (utc(shown.at - 86400)[:10], utc(shown.at)[:10])
            sums = self.core.db.reader.execute(_COST, (*days, name, shown.turn)).get
            shown.cost = None if sums[0] is None else api.Cost(*sums)
        return shown


def _is_answer(message: Message) -> bool:
    return message.id.endswith("#answer")


def _page(found: dict[str, T], before: str | None, limit: int) -> tuple[list[T], int, str | None]:
    """The items by their places from the last down, how many there are, and the next `before`."""
    places = sorted((place for place in found if not before or place < before), reverse=True)
    following = places[limit - 1] if places[limit:] else None
    return [found[place] for place in places[:limit]], len(found), following


def _excerpt(text: str, query: str) -> str:
    lowered = text.lower()
    found = max(0, *(lowered.find(word) for word in [*query.lower().split(), ""]))
    start = text.find(" ", found - 40, found) + 1 if found > 40 else 0
    start = start or max(0, found - 40)
    end = start + EXCERPT_CHARACTERS
    return ("…" if start else "") + " ".join(text[start:end].split()) + ("…" if text[end:] else "")
