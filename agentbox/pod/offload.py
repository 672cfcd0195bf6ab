"""Runs RDF work so that no input can stall or crash the box.

A job starts on the event loop, where small documents take microseconds. On meeting work whose
cost has no small bound it calls `costly()`, and is run again in a worker process with limits on
time and memory. A thread would not do: it cannot be stopped, and deep nesting overflows the
parser's stack.
"""

import asyncio
import contextlib
import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from agentbox.errors import AgentboxError, Unprocessable

TIME_LIMIT_SECONDS = 10
MEMORY_LIMIT_BYTES = 2 << 30
IDLE_SECONDS = 60

P = ParamSpec("P")
T = TypeVar("T")

_in_worker = False


class _Costly(Exception):
    pass


def costly() -> None:
    """Declare that what follows must not run on the event loop."""
    if not _in_worker:
        raise _Costly


class Offload:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._worker: asyncio.subprocess.Process | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def run(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with contextlib.suppress(_Costly):
            return job(*args, **kwargs)
        async with self._turn:
            if self._idle:
                self._idle.cancel()
            try:
                outcome = await self._ask(pickle.dumps((job, args, kwargs, TIME_LIMIT_SECONDS)))
            except (asyncio.IncompleteReadError, ConnectionError):
                self._dismiss()
                raise Unprocessable(
                    f"Working on this RDF takes more than {TIME_LIMIT_SECONDS} s or "
                    f"{MEMORY_LIMIT_BYTES >> 30} GiB, or it is nested too deeply. "
                    "Split the document, or simplify the patch."
                ) from None
            except asyncio.CancelledError:
                self._dismiss()  # Or the next job would be handed this one's answer.
                raise
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._dismiss)
        if isinstance(outcome, AgentboxError):
            raise outcome
        return cast("T", outcome)

    async def close(self) -> None:
        if worker := self._worker:
            self._dismiss()
            await worker.wait()

    async def _ask(self, request: bytes) -> object:
        if self._worker is None or self._worker.returncode is not None:
            self._worker = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,  # Parsers' warnings would quote documents.
                env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # Ctrl-C is for the box, which then ends its worker.
            )
        assert self._worker.stdin and self._worker.stdout
        self._worker.stdin.write(request)
        size = int.from_bytes(await self._worker.stdout.readexactly(8))
        return pickle.loads(await self._worker.stdout.readexactly(size))

    def _dismiss(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            with contextlib.suppress(ProcessLookupError):
                worker.kill()


def serve() -> None:
    """The worker's main loop, which ends when the box closes the pipe or dies."""
    global _in_worker
    _in_worker = True
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    while True:
        try:
            job, args, kwargs, seconds = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        signal.alarm(seconds)  # Unhandled, so it ends even a call into Rust.
        try:
            answer = pickle.dumps(job(*args, **kwargs))
        except AgentboxError as error:
            answer = pickle.dumps(error)
        signal.alarm(0)
        answers.write(len(answer).to_bytes(8) + answer)
        answers.flush()
