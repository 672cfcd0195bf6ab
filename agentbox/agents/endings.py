"""Ending conversations, on /new or after a long silence, each with its summary."""

import time
from collections.abc import Hashable, Iterator

from agentbox.agents.conversations import Conversation, Conversations, lane_of, party_of
from agentbox.agents.roster import Roster
from agentbox.mesh.inbox import Inbox, Job, together
from agentbox.mesh.mail import Mail
from agentbox.runtime.core import Core, Part
from agentbox.runtime.tasks import Work, every
from agentbox.storage.database import Transaction

KIND = "silence"
SILENCE_SECONDS = 24 * 3600


class Endings(Part):
    """A silence goes through the inbox as mail, so that it cannot overtake a turn."""

    def __init__(
        self, core: Core, inbox: Inbox, roster: Roster, conversations: Conversations
    ) -> None:
        self._core, self._inbox, self._roster = core, inbox, roster
        self._conversations = conversations

    def background(self) -> Iterator[Work]:
        yield every(600, self._notice_silences)

    async def end(self, talk: Conversation | None) -> Job:
        """The writes that end a conversation, if there is one."""
        if talk is None:
            return together()
        await self._roster.forget(talk.name, talk.id)
        return await self._conversations.end(talk)

    def admit(self, mail: Mail) -> None:
        """Only the box itself makes this kind."""

    def lane(self, mail: Mail) -> Hashable:
        return lane_of(mail)

    async def handle(self, mail: Mail, interrupted: bool) -> Job:
        name = self._core.agent_name(mail.recipient)
        talk = self._conversations.find(name, party_of(mail)) if name else None
        silent = talk and talk.updated_at < time.time() - SILENCE_SECONDS
        return await self.end(talk if silent else None)

    async def _notice_silences(self) -> None:
        def queue(tx: Transaction) -> None:
            for talk in silent:
                self._inbox.put(tx, Mail.made_here(talk.party, talk.agent, "", kind=KIND))

        if silent := self._conversations.idle_since(time.time() - SILENCE_SECONDS):
            await self._core.db.write(queue)
