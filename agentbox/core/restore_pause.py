"""After a restore, what could repeat the past waits until the operator has looked."""

import asyncio

from agentbox.home import Home, sync

REASON = "This box is on hold after a restore. Its operator can run `agentbox resume`."


class RestorePause:
    def __init__(self, home: Home) -> None:
        self._marker = home.hold
        self._released = asyncio.Event()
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
