"""The box's end of one kernel process. Whatever comes from it is checked and bounded."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from typing import Self

import msgspec

from agentbox.api.harness import LateOutput
from agentbox.core.sources import coming_from, current_sources
from agentbox.errors import Unavailable
from agentbox.harness import wire
from agentbox.harness.kernels.output import Output
from agentbox.identity.rights import Terms
from agentbox.sandbox.launcher import Policy, Sandbox, python_module
from agentbox.sandbox.process import Confined

START_SECONDS = 120
MAX_TALKING_CELLS = 16
MODULE = "agentbox.harness.child"

Serve = Callable[[wire.Call], Awaitable[wire.Reply]]

log = logging.getLogger(__name__)
_decode_answer = msgspec.json.Decoder(wire.Answer).decode
_decode_call = msgspec.json.Decoder(wire.Call).decode


class KernelDied(Exception):
    """Its text says why."""


class Kernel:
    def __init__(self, process: Confined, channel: socket.socket, serve: Serve) -> None:
        self._process = process
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._outputs: list[Output] = []
        self._cause: str | None = None
        self._latest_sources: Terms = ()
        """Those of the latest request, which its calls of the box inherit."""
        self.sources: set[str] = set()
        """Those of every request so far, since any of them may have left code running."""
        self._serving = asyncio.create_task(self._serve(serve))

    @classmethod
    async def start(
        cls, sandbox: Sandbox, policy: Policy, calls: dict[str, wire.Signature], serve: Serve
    ) -> Self:
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours).setblocking(False)
            command = python_module(MODULE, str(theirs.fileno()))
            process = await sandbox.spawn(command, policy, pass_fds=[theirs.fileno()])
            on_failure.pop_all()
        kernel = cls(process, ours, serve)
        try:
            async with asyncio.timeout(START_SECONDS):
                await kernel.ask(wire.Setup(calls, policy.memory_mb), 0)
        except BaseException as error:
            await kernel.close()
            if not isinstance(error, KernelDied | TimeoutError):
                raise
            last = (await process.stderr.read()).decode(errors="replace").strip()[-500:]
            raise Unavailable(f"The kernel did not start: {error or 'too slow'}. {last}") from None
        return kernel

    @property
    def alive(self) -> bool:
        return self._cause is None and not self._serving.done()

    async def ask(self, request: wire.Request, cell_id: int) -> wire.Answer:
        """One request at a time. `take_output` then has what it printed, even if it died."""
        self._latest_sources = current_sources.get()
        self.sources.update(self._latest_sources)
        output = Output(cell_id)
        self._outputs.append(output)
        message = wire.frame(request)
        pipes = [stream.theirs for stream in output.streams]
        try:
            try:
                sent = socket.send_fds(self._channel, [message], pipes)
            finally:
                for pipe in pipes:
                    os.close(pipe)
            if sent < len(message):
                await self._loop.sock_sendall(self._channel, message[sent:])
            return _decode_answer(await _message(self._receive))
        except (ValueError, RecursionError):
            self.kill("it broke the protocol")
        except (OSError, EOFError):
            self._process.kill()
        code = await self._process.wait()
        self._cause = self._cause or self._process.stopped or _ending(code)
        raise KernelDied(self._cause)

    def take_output(self) -> tuple[str, str, list[LateOutput]]:
        """The last request's standard output and error, and what earlier cells have added."""
        *earlier, last = self._outputs
        late = [LateOutput(output.cell_id, *output.take()) for output in earlier]
        for output in earlier[:-MAX_TALKING_CELLS]:
            output.close()
        self._outputs = [*(output for output in earlier if output.open), last]
        return *last.take(), [more for more in late if more.stdout or more.stderr]

    def whole_output(self) -> tuple[str, str]:
        """The same two of the last request, with far less left out, for the operator to read."""
        stdout, stderr = self._outputs[-1].streams
        return stdout.take_whole(), stderr.take_whole()

    def interrupt(self) -> None:
        self._process.interrupt()

    def kill(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._process.kill()

    async def close(self) -> None:
        """Call it only when no request is waiting."""
        self.kill("it was shut down")
        self._serving.cancel()
        await self._process.close()
        self._channel.close()
        for output in self._outputs:
            output.close()

    async def _receive(self, size: int) -> bytes:
        while len(self._received) < size:
            if not (chunk := await self._loop.sock_recv(self._channel, 1 << 16)):
                raise EOFError
            self._received += chunk
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    async def _serve(self, serve: Serve) -> None:
        calls = self._process.stdout
        replies = self._process.stdin
        try:
            while True:
                call = _decode_call(await _message(calls.readexactly))
                with coming_from(self._latest_sources):
                    reply = await serve(call)
                if replies.is_closing():
                    return
                replies.write(wire.frame(reply))
                await replies.drain()
                await asyncio.sleep(0)  # A flood of calls must not keep the loop to itself.
        except (ValueError, RecursionError):
            self.kill("it broke the protocol")
        except (OSError, EOFError):
            pass
        except Exception:
            log.exception("a cell's call failed")
            self.kill("the box failed to answer its call")


async def _message(read: Callable[[int], Awaitable[bytes]]) -> bytes:
    size = int.from_bytes(await read(wire.HEADER_BYTES))
    if size > wire.MAX_MESSAGE_BYTES:
        raise ValueError("too long")
    return await read(size)


def _ending(code: int) -> str:
    if code - 128 in signal.valid_signals():
        return f"it was ended by a signal ({signal.strsignal(code - 128)})"
    return f"it exited with status {code}"
