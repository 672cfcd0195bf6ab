"""Admitting mail: each message once, and a peer's in the order of its numbers."""

import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Forbidden
from agentbox.identity.did import did
from agentbox.identity.rights import Right, Role
from agentbox.mesh.inbound.archive import Filing
from agentbox.mesh.inbound.inbox import Inbox
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol import message as mails
from agentbox.mesh.protocol.message import RECORD, Mail
from agentbox.mesh.protocol.sequence import MAX_REASON_CHARS, Stream
from agentbox.nostr.event import Event, Rumor, decode, encode
from agentbox.storage.database import Transaction

_STREAM = "(sender, recipient, stream) = (?, ?, ?)"
_RELEASED_AT_ONCE = 128


class Arrivals:
    def __init__(self, core: Core, peers: Peers, inbox: Inbox, filing: Filing) -> None:
        self._core, self._peers, self._inbox, self._filing = core, peers, inbox, filing
        self.on_verdict: Callable[[str, str, str], object] = lambda sender, mail_id, refusal: None
        """Hears what became of a peer's numbered mail, once that is on disk."""
        peers.on_removal.append(self._forget)

    def is_conversation(self, mail: Mail) -> bool:
        """What the operator or a device says to an agent is kept under /sessions/ instead."""
        to_agent = mail.kind == "chat" and mail.recipient != self._core.operator
        return to_agent and self.commands(mail.sender)

    def commands(self, key: str) -> bool:
        return self._core.grants.allows(key, Right.COMMAND)

    def admit(self, tx: Transaction, mail: Mail, rumor: Rumor, gift: Event | None) -> None:
        """Raises the reason for a refusal, before anything is written."""
        if self._inbox.verdict(tx, mail.recipient, mail.id) is not None:
            return
        if self._is_for_a_handler(mail):
            self._inbox.put(tx, mail)
        else:
            self._inbox.remember(tx, mail.recipient, mail.id)
        if mail.kind != RECORD and not self.is_conversation(mail):
            self._filing.file(tx, mail, rumor, gift)

    def judge(self, tx: Transaction, rumor: Rumor, recipient: str, gift: Event | None) -> str:
        """Admit numbered mail whose turn has come. Gives the reason, if it is refused."""
        if (refusal := self._inbox.verdict(tx, recipient, rumor.id)) is not None:
            return refusal
        try:
            mail = replace(mails.read(rumor, recipient, int(time.time()))[0], numbered=True)
            self.admit(tx, mail, rumor, gift)
        except AgentboxError as error:
            refusal = str(error)[:MAX_REASON_CHARS] or error.code
            self._inbox.remember(tx, recipient, rumor.id, refusal)
        return refusal or ""

    async def take(self, stream: Stream, number: int, rumor: Rumor, gift: Event) -> None:
        def take(tx: Transaction) -> bool:
            if number > (expected := _next(tx, stream)):
                row = (*stream, number, encode(rumor), encode(gift))
                tx.execute("INSERT OR IGNORE INTO mesh_held VALUES (?, ?, ?, ?, ?, ?)", row)
                return False
            self._answer(tx, rumor, stream.recipient, gift)
            return self._release(tx, stream, max(expected, number + 1))

        if await self._core.db.write(take):
            await self.skip_to(stream, 1)

    async def skip_to(self, stream: Stream, floor: int) -> None:
        """Stop waiting for what is numbered below the floor."""

        def release(tx: Transaction) -> bool:
            if (expected := _next(tx, stream)) < floor:
                lowest = tx.execute(f"SELECT min(number) FROM mesh_held WHERE {_STREAM}", stream)
                expected = min(floor, lowest.get or floor)
            return self._release(tx, stream, expected) or expected < floor

        while await self._core.db.write(release):
            pass

    def _release(self, tx: Transaction, stream: Stream, expected: int) -> bool:
        """Admit some of the held mail that is now in turn, and say whether there may be more."""
        first, in_turn = expected, f"mesh_held WHERE {_STREAM} AND number = ?"
        while expected < first + _RELEASED_AT_ONCE and (
            row := tx.execute(f"SELECT rumor, wrap FROM {in_turn}", (*stream, expected)).get
        ):
            rumor = msgspec.json.decode(row[0], type=Rumor)
            self._answer(tx, rumor, stream.recipient, decode(row[1]))
            expected += 1
        tx.execute(f"DELETE FROM mesh_held WHERE {_STREAM} AND number < ?", (*stream, expected))
        tx.execute(
            "INSERT OR REPLACE INTO mesh_streams_in VALUES (?, ?, ?, ?)", (*stream, expected)
        )
        return expected == first + _RELEASED_AT_ONCE

    def _answer(self, tx: Transaction, rumor: Rumor, recipient: str, gift: Event) -> None:
        refusal = self.judge(tx, rumor, recipient, gift)
        tx.after_commit(lambda: self.on_verdict(rumor.pubkey, rumor.id, refusal))

    def _is_for_a_handler(self, mail: Mail) -> bool:
        """Raises a refusal. A peer's chat that may wake nobody is only filed."""
        peers, grants = self._peers, self._core.grants
        if not peers.is_own(mail.recipient):
            raise Forbidden("that agent has been removed")
        for role in (Role.BANNED, Role.MUTED):
            if grants.holds(mail.sender, role):
                raise Forbidden(f"{did(mail.sender)} is {role} here")
        enrolled = peers.of(mail.sender) is not None or peers.is_own(mail.sender)
        if mail.kind == RECORD and not enrolled:
            raise Forbidden("records are taken only from enrolled peers")
        if mail.kind == "chat" and (enrolled or mail.recipient == self._core.operator):
            with suppress(Forbidden):
                self._inbox.admit(mail)
                return True
            return False
        self._inbox.admit(mail)
        return True

    def _forget(self, tx: Transaction, keys: list[str]) -> None:
        for table in ("mesh_held", "mesh_streams_in"):
            tx.executemany(f"DELETE FROM {table} WHERE sender = ?", [(key,) for key in keys])


def _next(tx: Transaction, stream: Stream) -> int:
    return tx.execute(f"SELECT next FROM mesh_streams_in WHERE {_STREAM}", stream).get or 1
