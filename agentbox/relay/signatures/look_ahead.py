"""Has the events that wait on a member's connection checked before their turn comes."""

from aiohttp import WSMsgType

from agentbox.core.connections import Connection
from agentbox.relay.signatures.worker import SignatureWorker, Vouched

# Fewer waiting messages are not worth the way to another process and back.
LEAST_BACKLOG = 8
# The relay goes on with one batch while the worker checks the next.
BATCH = 32
_EVENT = b'["EVENT"'


class LookAhead:
    __slots__ = ("_connection", "_offered", "_worker")

    def __init__(self, worker: SignatureWorker, connection: Connection) -> None:
        self._worker = worker
        self._connection = connection
        self._offered: dict[bytes, Vouched] = {}

    async def is_verified(self, text: bytes) -> bool:
        """Call it for each message in its turn. False says nothing against the message."""
        if self._offered:
            vouched = self._offered.pop(text, None)
            return vouched is not None and text in await vouched
        unread = self._connection.unread_frames
        if unread and len(unread) >= LEAST_BACKLOG and text.startswith(_EVENT):
            if self._worker.is_ready:
                self._offer([frame.data for frame, _ in unread if frame.type == WSMsgType.TEXT])
            else:
                self._worker.note_backlog()
        return False

    def _offer(self, texts: list[bytes]) -> None:
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            self._offered |= dict.fromkeys(batch, self._worker.check(batch))
