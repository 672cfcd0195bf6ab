"""What apps and agents said to each other, by the ids that replies, reactions and deletions name.

The pod has the transcript. This keeps only the start of each recent message, to quote it.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from apsw import Connection
from msgspec import Struct

from agentbox.core.core import Core
from agentbox.jobs.job import DAY_SECONDS
from agentbox.mesh.protocol.message import REACTED, Mail
from agentbox.nostr.event import Rumor
from agentbox.nostr.kinds import FILE_MESSAGE
from agentbox.storage.database import Transaction

QUOTED_CHARACTERS = 1000
QUOTABLE_DAYS = 30
_COLUMNS = "id, party, agent, by_agent, about, is_reaction, excerpt, page"
_ONE = "(id, party, agent) = (?, ?, ?)"


class Logged(Struct, frozen=True):
    id: str
    party: str
    agent: str
    by_agent: bool
    about: str | None
    is_reaction: bool
    excerpt: str | None
    page: str | None = None


@dataclass
class ChatLog:
    core: Core

    def heard(self, tx: Transaction, mail: Mail, folders: Sequence[str] = ()) -> None:
        """Apps send files with no names, so only their `folders` tell one from another."""
        about = next(iter(mail.about), None)
        lines = [mail.text, *(f"(the file in {folder})" for folder in folders)]
        excerpt = self._excerpt("\n".join(filter(None, lines)))
        said = Logged(
            mail.id, mail.sender, mail.recipient, False, about, mail.kind == REACTED, excerpt
        )
        self._add(tx, said)

    def sent(self, tx: Transaction, rumor: Rumor, party: str) -> None:
        text = f"(the file {rumor.value('name')})" if rumor.kind == FILE_MESSAGE else rumor.content
        excerpt = self._excerpt(text)
        self._add(tx, Logged(rumor.id, party, rumor.pubkey, True, rumor.value("e"), False, excerpt))

    def note_page(self, tx: Transaction, id: str, party: str, agent: str, page: str) -> None:
        tx.execute(f"UPDATE chat_messages SET page = ? WHERE {_ONE}", (page, id, party, agent))

    def find(self, db: Connection, id: str, party: str, agent: str) -> Logged | None:
        """Only within one chat, so that an id opens nobody else's."""
        return next(iter(_select(db, _ONE, id, party, agent)), None)

    def written_by(self, party: str, id: str) -> list[Logged]:
        """A message to several agents has one id for all."""
        return _select(self.core.db.reader, "(id, party) = (?, ?) AND NOT by_agent", id, party)

    def take_reactions(self, tx: Transaction, party: str, agent: str) -> list[Logged]:
        """Those that the agent has not been told of, oldest first."""
        whose = "(party, agent) = (?, ?) AND is_reaction"
        if reactions := _select(tx, f"{whose} ORDER BY rowid", party, agent):
            tx.execute(f"DELETE FROM chat_messages WHERE {whose}", (party, agent))
        return reactions

    def forget(self, tx: Transaction, said: Logged) -> None:
        """With what the agent answered."""
        key = (said.id, said.party, said.agent)
        tx.execute(f"DELETE FROM chat_messages WHERE {_ONE}", key)
        tx.execute(
            "DELETE FROM chat_messages WHERE (about, party, agent) = (?, ?, ?) AND by_agent", key
        )

    def _excerpt(self, text: str) -> str:
        masked = self.core.privacy.mask(text)
        return masked if len(masked) <= QUOTED_CHARACTERS else masked[:QUOTED_CHARACTERS] + "…"

    def _add(self, tx: Transaction, said: Logged) -> None:
        now = int(time.time())
        tx.execute(
            f"INSERT OR IGNORE INTO chat_messages ({_COLUMNS}, said_at) VALUES (?{', ?' * 8})",
            (*msgspec.structs.astuple(said), now),
        )


def _select(db: Connection, clauses: str, *values: str) -> list[Logged]:
    """An old excerpt is left out, whether or not it has been pruned yet."""
    columns = _COLUMNS.replace("excerpt", "iif(said_at < ?, NULL, excerpt)")
    oldest = int(time.time()) - QUOTABLE_DAYS * DAY_SECONDS
    rows = db.execute(f"SELECT {columns} FROM chat_messages WHERE {clauses}", (oldest, *values))
    return [Logged(*row) for row in rows]
