"""Runs a job on untrusted content so that no input can stall, crash or take over the box.

A job starts on the event loop, where small documents take microseconds. On meeting work whose
cost has no small bound it calls `costly()`, and is run again in a sandboxed worker with limits on
time and memory. A thread would not do: it cannot be stopped, and deep nesting overflows the
parser's stack.
"""

import asyncio
import importlib
import pickle
from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar, get_type_hints

import msgspec

from agentbox.core.core import Core
from agentbox.core.freed_memory import return_freed_memory
from agentbox.core.offload import cost
from agentbox.errors import Unavailable, Unprocessable, error_for
from agentbox.sandbox.launcher import Policy, python_module, save_bytecode
from agentbox.sandbox.process import Child

TIME_LIMIT_SECONDS = 10
MEMORY_LIMIT_BYTES = 2 << 30
IDLE_SECONDS = 60

_THREADS = 4096  # The SPARQL store starts a few for each processor.
_LONG_ANSWER_BYTES = 4 << 20

P = ParamSpec("P")
T = TypeVar("T")


class Offload:
    def __init__(self, core: Core, name: str) -> None:
        self._sandbox = core.sandbox
        self.folder = core.home.path / "cache" / name
        """All that the worker can reach of the home."""
        self._lock = asyncio.Lock()
        self._worker: Child | None = None
        self._ending: asyncio.Task[None] | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def run(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The worker's answer is accepted only if it has the type that the job says it returns."""
        try:
            return job(*args, **kwargs)
        except cost.Unloaded as unloaded:
            await asyncio.to_thread(importlib.import_module, *unloaded.args)
            cost.loaded.update(unloaded.args)
            return await self.run(job, *args, **kwargs)
        except cost.Costly as costly:
            libraries = costly.args
        request = job, args, kwargs, TIME_LIMIT_SECONDS
        async with self._lock:
            await save_bytecode(*libraries)
            if self._idle:
                self._idle.cancel()
            try:
                status, answer = await self._ask(pickle.dumps(request))
                if len(answer) > _LONG_ANSWER_BYTES:  # Its objects will not reuse the buffers.
                    return_freed_memory()
                expected: Any = _returns(job) if status == 200 else str
                result: T = msgspec.msgpack.decode(answer, type=expected)
            except (EOFError, ConnectionError, ValueError, RecursionError):
                self._stop_worker()
                raise Unprocessable(
                    f"Working on this content takes more than {TIME_LIMIT_SECONDS} s or "
                    f"{MEMORY_LIMIT_BYTES >> 30} GiB, or it is nested too deeply. "
                    "Split it, or make it simpler."
                ) from None
            except asyncio.CancelledError:
                self._stop_worker()  # Or the next job would be handed this one's answer.
                raise
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop_worker)
        if status != 200:
            raise error_for(status, str(result))
        return result

    async def close(self) -> None:
        self._stop_worker()
        if self._ending:
            await asyncio.shield(self._ending)

    async def _ask(self, request: bytes) -> tuple[int, bytes]:
        worker = self._worker
        if worker is None or worker.stdout.at_eof():
            worker = await self._start()
        worker.stdin.write(request)
        head = await worker.stdout.readexactly(6)
        status = int.from_bytes(head[:2])
        size = int.from_bytes(head[2:])
        if size > MEMORY_LIMIT_BYTES:
            raise ValueError("longer than any true answer")
        return status, await worker.stdout.readexactly(size)

    async def _start(self) -> Child:
        await self.close()  # Only one worker at a time may have a SPARQL store open.
        self.folder.parent.mkdir(0o700, exist_ok=True)
        policy = Policy(
            self.folder,
            env={"PYTHONNOUSERSITE": "1"},  # Its folder is its HOME, and must give it no code.
            memory_mb=MEMORY_LIMIT_BYTES >> 20,
            processes=_THREADS,
        )
        command = python_module("agentbox.core.offload", str(MEMORY_LIMIT_BYTES))
        self._worker = worker = await self._sandbox.spawn_helper(command, policy)
        if not await worker.stdout.readline():
            errors = (await worker.stderr.read()).decode(errors="replace").strip()
            cause = errors.rpartition("\n")[2]
            self._stop_worker()
            raise Unavailable(f"A worker did not start ({cause}). Run `agentbox doctor`.")
        return worker

    def _stop_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            self._ending = asyncio.create_task(worker.close())


@cache
def _returns(job: Callable[..., object]) -> Any:
    return get_type_hints(job)["return"]
