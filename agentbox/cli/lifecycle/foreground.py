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
from agentbox.api.operation import Operation, Result
from agentbox.api.system import GetStatus, Status
from agentbox.cli.lifecycle.logs import start_logging
from agentbox.errors import Damaged
from agentbox.home import Home
from agentbox.storage.connection import damaged, is_damage

OPEN_FILES = 65536


def serve(home: Home, port: int | None, greet: Callable[[Status], None]) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        async with box.running(home, port) as running:
            log.privacy = running.core.privacy
            gc.freeze()  # Spares every later collection a walk through the imported modules.
            greet(await _ask(running, GetStatus()))
            await stop.wait()

    _set_up_process()
    log = start_logging()
    for handler in logging.getLogger().handlers:
        handler.addFilter(_name_damage)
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


def _name_damage(record: logging.LogRecord) -> bool:
    """Any query may meet a damaged page. The operator then needs the cure, and no traceback."""
    error = record.exc_info[1] if record.exc_info else None
    if is_damage(error) or isinstance(error, Damaged):
        cause = damaged(error) if is_damage(error) else error
        record.msg, record.args, record.exc_info = f"{record.getMessage()}: {cause}", None, None
    return True


def _set_up_process() -> None:
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower ceiling than it reports.
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
