"""The latest output of something that runs, which any number of readers may follow."""

import asyncio
from collections.abc import AsyncIterator

KEPT_CHARACTERS = 64 * 1024


class Output:
    def __init__(self) -> None:
        self.tail = ""
        self._written = 0
        self._closed = False
        self._grew = asyncio.Event()

    def write(self, text: str) -> None:
        self.tail = (self.tail + text)[-KEPT_CHARACTERS:]
        self._written += len(text)
        self._grew.set()
        self._grew = asyncio.Event()

    def close(self) -> None:
        self._closed = True
        self._grew.set()

    async def lines(self) -> AsyncIterator[str]:
        """Whole lines, some at a time, until it is closed. A slow reader misses the oldest."""
        read = 0
        while True:
            grew, closed = self._grew, self._closed
            unread = self.tail[max(0, len(self.tail) - (self._written - read)) :]
            whole = unread if closed else unread[: unread.rfind("\n") + 1]
            read = self._written - (len(unread) - len(whole))
            if whole:
                yield whole
            if closed:
                return
            await grew.wait()
