"""After a restore, what could repeat the past waits until the operator has looked."""

import asyncio
from collections.abc import Callable

from agentbox.home import Home, sync

REASON = "This box is on hold after a restore. Its operator can run `agentbox resume`."


class Hold:
    def __init__(self, home: Home) -> None:
        self._marker = home.hold
        self._released = asyncio.Event()
        self.on_release: list[Callable[[], object]] = []
        if not self._marker.exists():
            self._released.set()

    def __bool__(self) -> bool:
        return not self._released.is_set()

    async def released(self) -> None:
        await self._released.wait()

    def release(self) -> None:
        self._marker.unlink(missing_ok=True)
        sync(self._marker.parent)
        self._released.set()
        for listener in self.on_release:
            listener()
