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
SWITCH_SECONDS = 0.0005
"""How long a thread waits for the GIL. The event loop gives that up at every SQL statement, so at
Python's 5 ms one computing thread would add that much to each."""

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
            _keep_modules_out_of_collections()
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


def _keep_modules_out_of_collections() -> None:
    """A full collection stops the box, and would spend most of that time on imported code."""
    frozen_modules = len(sys.modules)

    def freeze_new_modules(phase: str, collection: dict[str, int]) -> None:
        nonlocal frozen_modules
        if phase == "stop" and collection["generation"] == 2 and len(sys.modules) > frozen_modules:
            frozen_modules = len(sys.modules)
            gc.freeze()

    gc.freeze()
    gc.callbacks.append(freeze_new_modules)


def _set_up_process() -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower ceiling than it reports.
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
