"""Admitting mail: each message once, and a peer's in the order of its numbers."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec.structs import replace

from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Forbidden
from agentbox.identity.did import did
from agentbox.identity.rights import Right, Role
from agentbox.mesh.inbound.archive import Archive
from agentbox.mesh.inbound.inbox import Inbox
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol import message
from agentbox.mesh.protocol.message import DELETED, REACTED, RECORD, Mail
from agentbox.mesh.protocol.sequence import MAX_REASON_CHARS, Stream
from agentbox.nostr.event import Event, Rumor, decode, encode
from agentbox.storage.database import Transaction

_STREAM = "(sender, recipient, stream) = (?, ?, ?)"
_RELEASED_AT_ONCE = 128


@dataclass
class Admission:
    core: Core
    peers: Peers
    inbox: Inbox
    archive: Archive
    on_verdict: list[Callable[[Rumor, str], object]] = field(default_factory=list)
    """Each gets a peer's numbered message and its refusal, if any, once that is on disk."""

    def admit(self, tx: Transaction, mail: Mail, rumor: Rumor, gift: Event | None) -> None:
        """Raises the reason for a refusal, before anything is written."""
        if self.inbox.verdict(tx, mail.recipient, mail.id) is not None:
            return
        if self._is_for_a_handler(mail):
            self.inbox.put(tx, mail)
        else:
            self.inbox.remember(tx, mail.recipient, mail.id)
        # What the operator or a device says to an agent is kept under /sessions/ instead.
        to_agent = mail.kind == "chat" and mail.recipient != self.core.operator
        is_conversation = to_agent and self.core.grants.allows(mail.sender, Right.COMMAND)
        if mail.kind not in (RECORD, REACTED, DELETED) and not is_conversation:
            self.archive.add(tx, mail, rumor, gift)

    def judge(self, tx: Transaction, rumor: Rumor, recipient: str, gift: Event | None) -> str:
        """Admit numbered mail whose turn has come. Gives the reason, if it is refused."""
        if (refusal := self.inbox.verdict(tx, recipient, rumor.id)) is not None:
            return refusal
        try:
            mail, _ = message.read(rumor, recipient, int(time.time()))
            self.admit(tx, replace(mail, numbered=True), rumor, gift)
        except AgentboxError as error:
            refusal = str(error)[:MAX_REASON_CHARS] or error.code
            self.inbox.remember(tx, recipient, rumor.id, refusal)
        return refusal or ""

    async def take(self, stream: Stream, number: int, rumor: Rumor, gift: Event) -> None:
        """Admit a peer's numbered message, or hold it until its turn."""

        def take(tx: Transaction) -> bool:
            expected = _next(tx, stream)
            if number > expected:
                tx.execute(
                    "INSERT OR IGNORE INTO mesh_held (sender, recipient, stream, number, rumor, "
                    "wrap) VALUES (?, ?, ?, ?, ?, ?)",
                    (*stream, number, encode(rumor), encode(gift)),
                )
                return False
            self._answer(tx, rumor, stream.recipient, gift)
            return self._release(tx, stream, max(expected, number + 1))

        if await self.core.db.write(take):
            await self.skip_to(stream, 1)  # Skips nothing, and releases the rest.

    async def skip_to(self, stream: Stream, floor: int) -> None:
        """Stop waiting for what is numbered below the floor."""

        def release(tx: Transaction) -> bool:
            expected = _next(tx, stream)
            if expected < floor:
                lowest = tx.execute(f"SELECT min(number) FROM mesh_held WHERE {_STREAM}", stream)
                expected = min(floor, lowest.get or floor)
            return self._release(tx, stream, expected) or expected < floor

        while await self.core.db.write(release):
            pass

    def _release(self, tx: Transaction, stream: Stream, expected: int) -> bool:
        """Admit some of the held mail that is now in turn, and say whether there may be more."""
        stop = expected + _RELEASED_AT_ONCE
        in_turn = f"SELECT rumor, wrap FROM mesh_held WHERE {_STREAM} AND number = ?"
        while expected < stop and (row := tx.execute(in_turn, (*stream, expected)).get):
            rumor = msgspec.json.decode(row[0], type=Rumor)
            self._answer(tx, rumor, stream.recipient, decode(row[1]))
            expected += 1
        tx.execute(f"DELETE FROM mesh_held WHERE {_STREAM} AND number < ?", (*stream, expected))
        tx.execute(
            "REPLACE INTO mesh_streams_in (sender, recipient, stream, next) VALUES (?, ?, ?, ?)",
            (*stream, expected),
        )
        return expected == stop

    def _answer(self, tx: Transaction, rumor: Rumor, recipient: str, gift: Event) -> None:
        refusal = self.judge(tx, rumor, recipient, gift)
        for listener in self.on_verdict:
            tx.after_commit(partial(listener, rumor, refusal))

    def _is_for_a_handler(self, mail: Mail) -> bool:
        """Raises a refusal. A peer's chat that may wake nobody is only archived."""
        if not self.peers.is_own(mail.recipient):
            raise Forbidden("that agent has been removed")
        for role in (Role.BANNED, Role.MUTED):
            if self.core.grants.holds(mail.sender, role):
                raise Forbidden(f"{did(mail.sender)} is {role} here")
        enrolled = self.peers.knows(mail.sender)
        if mail.kind == RECORD and not enrolled:
            raise Forbidden("records are taken only from enrolled peers")
        try:
            self.inbox.admit(mail)
        except Forbidden:
            if mail.kind == "chat" and (enrolled or mail.recipient == self.core.operator):
                return False
            raise
        return True

    def forget_senders(self, tx: Transaction, keys: list[str]) -> None:
        for table in ("mesh_held", "mesh_streams_in"):
            tx.executemany(f"DELETE FROM {table} WHERE sender = ?", [(key,) for key in keys])


def _next(tx: Transaction, stream: Stream) -> int:
    return tx.execute(f"SELECT next FROM mesh_streams_in WHERE {_STREAM}", stream).get or 1
