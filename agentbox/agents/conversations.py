"""Conversations: a row says which is open, and the operator's pod holds what was said."""

import textwrap
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from agentbox.agents import records
from agentbox.agents.records import Message, Page
from agentbox.api.agents import GetConversation, Said
from agentbox.errors import Conflict, Forbidden, NotFound, PreconditionFailed, StorageFull
from agentbox.identity.did import did
from agentbox.identity.urn import Urn, event_iri
from agentbox.mesh.inbox import Job
from agentbox.mesh.mail import Mail
from agentbox.mesh.post import Post
from agentbox.nostr.event import sign
from agentbox.nostr.kinds import SESSION_SUMMARY
from agentbox.runtime.core import Core
from agentbox.runtime.slots.pods import Pods
from agentbox.storage.database import Transaction

PAGE_BYTES = 64 * 1024
"""Each turn writes its page again, so a full page is closed and the next begun."""
CONTEXT_CHARACTERS = 24_000
SUMMARY_PAGES = 50


def party_of(mail: Mail) -> str:
    return mail.conversation or mail.sender


def lane_of(mail: Mail) -> tuple[str, str]:
    return mail.recipient, party_of(mail)


@dataclass
class Conversation:
    name: str
    """The agent's."""
    agent: str
    party: str
    sender: str
    id: str
    page: int
    updated_at: int
    page_is_new: bool = False
    """A page that the agent may not read looks new, and must not be written over."""

    @property
    def urn(self) -> Urn:
        return Urn.of("activity", self.agent, {"surface": "session", "session_id": self.id})

    def file(self, page: int) -> str:
        return f"{self.id}{f'-{page}' if page > 1 else ''}.jsonld"

    def path(self, page: int) -> str:
        return records.sessions(self.name) + self.file(page)

    def save(self, tx: Transaction) -> None:
        row = (self.agent, self.party, self.sender, self.id, self.page, self.updated_at)
        tx.execute("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?)", row)


class Conversations:
    def __init__(self, core: Core, pods: Pods, post: Post) -> None:
        self._core, self._pods, self._post = core, pods, post
        core.operations.serve(GetConversation, self._show)

    def find(self, name: str, party: str) -> Conversation | None:
        row = self._core.db.reader.execute(
            "SELECT * FROM conversations WHERE (agent, party) = (?, ?)",
            (self._core.agent_key(name), party),
        ).fetchone()
        return Conversation(name, *row) if row else None

    def idle_since(self, moment: float) -> list[Conversation]:
        rows = self._core.db.reader.execute(
            "SELECT * FROM conversations WHERE updated_at < ?", (moment,)
        )
        return [Conversation(name, *row) for row in rows if (name := self._core.agent_name(row[0]))]

    async def open(self, name: str, mail: Mail) -> tuple[Conversation, Page]:
        """The conversation that a message belongs to, and the page on which it goes."""
        talk = self.find(name, party_of(mail)) or Conversation(
            name, mail.recipient, party_of(mail), mail.sender, records.name_after(mail), 1, 0
        )
        asked = event_iri(mail.id)
        while True:
            page, size = await self._read(talk, talk.page)
            if page and (size < PAGE_BYTES or any(said.id == asked for said in page.messages)):
                talk.page_is_new = not size
                return talk, page
            talk.page += 1

    async def write(self, talk: Conversation, page: Page) -> None:
        owner, path, body = self._core.operator, talk.path(talk.page), records.pretty(page)
        await self._pods.write(talk.agent, owner, path, body, create_only=talk.page_is_new)

    async def messages(self, talk: Conversation, pages: int = 2) -> list[Message]:
        """Those of the latest pages, oldest first."""
        numbers = range(max(1, talk.page - pages + 1), talk.page + 1)
        found = [(await self._read(talk, number))[0] for number in numbers]
        return [message for page in found if page for message in page.messages]

    async def end(self, talk: Conversation) -> Job:
        """Write the summary's record, and give the writes that close the conversation."""

        def close(tx: Transaction) -> None:
            where = (talk.agent, talk.party)
            tx.execute("DELETE FROM conversations WHERE (agent, party) = (?, ?)", where)
            self._core.activity.record(tx, talk.agent, "converse", did(talk.sender), named=talk.urn)
            self._post.publish(tx, event)

        text = summarise(talk, await self.messages(talk, SUMMARY_PAGES))
        tags = [["d", talk.id], ["p", talk.agent]]
        # Dated by the last turn, so that a second try signs the same event.
        event = sign(
            self._core.keys.signer(talk.agent), SESSION_SUMMARY, text, tags, talk.updated_at
        )
        path = f"{records.sessions(talk.name)}{event.id}.jsonld"
        # The relay has the summary too, so a pod that refuses it must not keep the talk open.
        with suppress(Conflict, Forbidden, PreconditionFailed, StorageFull):
            await self._pods.write(
                talk.agent, self._core.operator, path, records.summary(event), create_only=True
            )
        return close

    async def _show(self, caller: str, asked: GetConversation) -> list[Said]:
        talk = self.find(asked.name.strip().lower(), caller)
        messages = await self.messages(talk) if talk else []
        return [Said(said.author, said.content, said.published) for said in messages]

    async def _read(self, talk: Conversation, number: int) -> tuple[Page | None, int]:
        """A page and its size. One that was edited into something else is left alone: `None`."""
        try:
            stored = await self._pods.read(talk.agent, self._core.operator, talk.path(number))
            return msgspec.json.decode(stored.body, type=Page), len(stored.body)
        except (ValueError, RecursionError):
            return None, 0
        except (NotFound, Forbidden):
            blank = Page(
                conversation=str(talk.urn),
                agent=did(talk.agent),
                owner_did=did(talk.agent),
                audience=did(talk.sender),
                prev=talk.file(number - 1) if number > 1 else msgspec.UNSET,
            )
            return blank, 0


def context(messages: list[Message]) -> list[Message]:
    """The latest whole exchanges that fit a small model's window."""
    answered = [message for message in messages if message.status == "answered"]
    start, room = len(answered), CONTEXT_CHARACTERS
    while (
        start >= 2
        and (room := room - sum(len(m.content) for m in answered[start - 2 : start])) >= 0
    ):
        start -= 2
    return answered[start:]


def summarise(talk: Conversation, messages: list[Message]) -> str:
    """Taken from the transcript's own words; no model is asked."""

    def brief(text: str) -> str:
        return textwrap.shorten(text[:1000], 240, placeholder="…")

    spoken = [message for message in messages if message.status != "command"] or messages
    lines = [f"{len(messages)} messages with {did(talk.sender)}."]
    lines += [f"It began: {brief(first.content)}" for first in spoken[:1]]
    lines += [f"It ended: {brief(last.content)}" for last in spoken[-1:]]
    closing = [line for last in spoken[-1:] for line in last.content.splitlines()]
    blocks = {
        "ACTIONS": list(dict.fromkeys(action for said in messages for action in said.actions)),
        "ACTIONABLE QUESTIONS": [line for line in closing if line.rstrip().endswith("?")],
        "PROVENANCE": [f"activity: {talk.urn}"],
    }
    lines = [f"Session {talk.id}", "", "SUMMARY", *lines]
    for title, items in blocks.items():
        if items:
            lines += ["", title, *(f"- {brief(item)}" for item in items[:50])]
    return "\n".join([*lines, ""])
