"""A box as this process: its signals, its limits and its log."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvloop

from agentbox import box
from agentbox.api.operation import Operation, Result
from agentbox.api.system import GetStatus, Status
from agentbox.backup.plain_files import plain_file_faults
from agentbox.cli.console import way_into_the_console
from agentbox.cli.lifecycle.logs import start_logging
from agentbox.errors import Damaged
from agentbox.home import Home

OPEN_FILES = 65536

log = logging.getLogger(__name__)


def serve(home: Home, port: int | None, greet: Callable[[Status, str], None]) -> None:
    """`greet` gets the status, and the words that lead to the console."""
    _set_up_process()
    formatter = start_logging()

    async def main() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        async with box.running(home, port) as running:
            core = running.core
            formatter.privacy = core.privacy
            with suppress(Damaged, OSError):  # Whatever needs a damaged file will name it.
                for fault in await core.db.read(partial(plain_file_faults, home, core.settings)):
                    log.warning("%s", fault)
            gc.freeze()  # Spares every later collection a walk through the imported modules.
            status = await _ask(running, GetStatus())
            way_in = await way_into_the_console(partial(_ask, running), core.addresses.local)
            try:
                greet(status, way_in)
            except OSError:  # Its output is on a full disk, which is no reason to stop serving.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            await stop.wait()

    uvloop.run(main())


def prepare(home: Home, question: Operation[Result]) -> Result:
    """Make all that a first run would, and ask the box one thing without serving."""

    async def main() -> Result:
        async with box.prepared(home) as prepared:
            return await _ask(prepared, question)

    _set_up_process()
    return uvloop.run(main())


async def _ask(of: box.Box, question: Operation[Result]) -> Result:
    return await of.core.operations.call(of.core.operator, question)


def _set_up_process() -> None:
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower ceiling than it reports.
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
