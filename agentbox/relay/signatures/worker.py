"""The sandboxed process that checks signatures. It runs only during a flood of events.

It can only spare the relay a check. What it does not vouch for, because the signature is wrong or
because the process has died or stalled, is checked on the event loop as any other event is.
"""

import asyncio
import logging
import os
import pickle
import sys
from itertools import compress
from pathlib import Path

from agentbox.background import Background
from agentbox.core.rate import Bucket
from agentbox.errors import AgentboxError
from agentbox.sandbox.launcher import Policy, Sandbox, python_module
from agentbox.sandbox.process import Child

# Starting it takes about as much CPU time as checking this burst does.
FLOOD_BURST, FLOOD_PER_SECOND = 4000, 500
IDLE_SECONDS = 5
ANSWER_SECONDS = 2
RETRY_SECONDS = 60

Vouched = asyncio.Future[set[bytes]]

log = logging.getLogger(__name__)


def has_a_second_core() -> bool:
    """And Linux, without which there is no sandbox."""
    return sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1


class SignatureWorker:
    def __init__(self, sandbox: Sandbox, background: Background) -> None:
        self._sandbox = sandbox
        self._background = background
        self._flood = Bucket(FLOOD_BURST, FLOOD_PER_SECOND)
        self._may_start = has_a_second_core()
        self._process: Child | None = None
        self._asked = asyncio.Queue[tuple[list[bytes], Vouched]]()

    @property
    def is_ready(self) -> bool:
        return self._process is not None

    def note_backlog(self) -> None:
        """An event is being checked on the event loop while many others wait behind it."""
        if self._may_start and not self._flood.take():
            self._may_start = False
            self._background.start(self._run())

    def check(self, texts: list[bytes]) -> Vouched:
        """Which of these messages are events whose id and signature hold. It must be ready."""
        assert self._process
        vouched: Vouched = asyncio.get_running_loop().create_future()
        self._asked.put_nowait((texts, vouched))
        if not self._process.stdin.is_closing():
            self._process.stdin.write(pickle.dumps(texts))
        return vouched

    async def _run(self) -> None:
        try:
            if await self._sandbox.backend() == "none":  # It is not worth running unconfined.
                return
            with self._sandbox.scratch_workspace() as folder:
                command = python_module("agentbox.relay.signatures")
                await self._serve(await self._sandbox.spawn(command, Policy(Path(folder))))
        except (AgentboxError, EOFError, OSError) as error:
            log.info("the relay checks signatures on one core for now: %r", error)
            await asyncio.sleep(RETRY_SECONDS)
        self._may_start = True

    async def _serve(self, process: Child) -> None:
        try:
            await process.stdout.readexactly(1)
            self._process = process
            while request := await self._next_request():
                texts, vouched = request
                verdicts = b""
                try:
                    async with asyncio.timeout(ANSWER_SECONDS):
                        verdicts = await process.stdout.readexactly(len(texts))
                finally:
                    _answer(vouched, set(compress(texts, verdicts)))
        finally:
            self._process = None
            while not self._asked.empty():
                _answer(self._asked.get_nowait()[1], set())
            await process.close()

    async def _next_request(self) -> tuple[list[bytes], Vouched] | None:
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                return await self._asked.get()
        except TimeoutError:
            return None


def _answer(vouched: Vouched, texts: set[bytes]) -> None:
    if not vouched.cancelled():
        vouched.set_result(texts)
