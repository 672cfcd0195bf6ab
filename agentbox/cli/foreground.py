"""A box as this process: its signals, its limits and its log."""

import asyncio
import gc
import logging
import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress

import uvloop

from agentbox import box
from agentbox.api.system import GetStatus, Status
from agentbox.cli.terminal import plain
from agentbox.home import Home
from agentbox.runtime.privacy import PrivacyFilter

OPEN_FILES = 65536


class _PlainFormatter(logging.Formatter):
    privacy = PrivacyFilter()

    def format(self, record: logging.LogRecord) -> str:
        return plain(self.privacy.mask(super().format(record)))


def serve(home: Home, port: int | None, greet: Callable[[Status], None]) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        async with box.running(home, port) as running:
            _PlainFormatter.privacy = running.core.privacy
            gc.freeze()  # Spares every later collection a walk through the imported modules.
            greet(await _status(running))
            await stop.wait()

    _set_up_process()
    uvloop.run(main())


def prepare(home: Home) -> Status:
    async def main() -> Status:
        async with box.prepared(home) as prepared:
            return await _status(prepared)

    _set_up_process()
    return uvloop.run(main())


async def _status(of: box.Box) -> Status:
    return await of.core.operations.call(of.core.operator, GetStatus())


def _set_up_process() -> None:
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower ceiling than it reports.
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("agentbox").setLevel(logging.INFO)
