"""The latest output of something that runs, which any number of readers may follow."""

from collections.abc import AsyncIterator

from agentbox.runtime.tasks import Changes

KEPT_CHARACTERS = 64 * 1024


class Output:
    def __init__(self) -> None:
        self.tail = ""
        self._written = 0
        self._closed = False
        self._changes = Changes()

    def write(self, text: str) -> None:
        self.tail = (self.tail + text)[-KEPT_CHARACTERS:]
        self._written += len(text)
        self._changes.announce()

    def close(self) -> None:
        self._closed = True
        self._changes.announce()

    async def lines(self) -> AsyncIterator[str]:
        """Whole lines, some at a time, until it is closed. A slow reader misses the oldest."""
        read = 0
        while True:
            written, closed = self._written, self._closed
            unread = self.tail[max(0, len(self.tail) - (self._written - read)) :]
            whole = unread if closed else unread[: unread.rfind("\n") + 1]
            read = written - (len(unread) - len(whole))
            if whole:
                yield whole
            if closed:
                return
            if written == self._written and not self._closed:  # Nothing came during the `yield`.
                await self._changes.next()
