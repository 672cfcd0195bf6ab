"""The one way in which the box starts a process, and its end of that process's pipes."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import uvloop

from agentbox.clip import Clip
from agentbox.sandbox.supervisor.plan import INTERRUPT

MAX_LINE_BYTES = 32 << 20
CHUNK_BYTES = 1 << 16
NICER_BY = 5
"""A third of the box's share of a core. With less, checks would time out on a busy machine."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    exit_code: int
    """-1 after a timeout, and 128 plus the number after a signal."""
    stopped: str | None
    """Why the sandbox ended the command, if it did: "it used more than 1024 MB of memory"."""

    @property
    def failure(self) -> str:
        """For a command that failed: why it was stopped, or else its last line of errors."""
        return self.stopped or self.stderr.strip().rpartition("\n")[2]


class Child:
    """A process with all the box's rights. `Sandbox` starts those that must have fewer."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    _process: asyncio.subprocess.Process

    def __init__(self) -> None:
        self._transports: list[asyncio.BaseTransport] = []
        self.stopped: str | None = None
        """The limit that ended the command, known once `wait` has returned."""

    async def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        cwd: Path = Path("/"),
    ) -> Self:
        # uvloop would give the child sockets, on which opening /dev/stderr fails.
        child_in, stdin = os.pipe()
        stdout, child_out = os.pipe()
        stderr, child_err = os.pipe()
        try:
            self._process = await asyncio.create_subprocess_exec(
                *command,
                stdin=child_in,
                stdout=child_out,
                stderr=child_err,
                pass_fds=pass_fds,
                env=env,
                cwd=cwd,
                start_new_session=True,  # Ctrl-C is for the box, which then ends its children.
            )
        except BaseException:
            for fd in (stdin, stdout, stderr):
                os.close(fd)
            raise
        finally:
            for fd in (child_in, child_out, child_err):
                os.close(fd)
        _give_way(self.pid)
        loop = asyncio.get_running_loop()
        flow = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        pipe, _ = await loop.connect_write_pipe(lambda: flow, _pipe(stdin, "wb"))
        self.stdin = asyncio.StreamWriter(pipe, flow, None, loop)
        self.stdout = await self._reader(_pipe(stdout, "rb"))
        self.stderr = await self._reader(_pipe(stderr, "rb"))
        return self

    async def _reader(self, file: object) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), file
        )
        self._transports.append(pipe)
        return reader

    @property
    def pid(self) -> int:
        return self._process.pid

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()

    async def wait(self) -> int:
        return await self._process.wait()

    async def close(self) -> None:
        self.kill()
        try:
            await self.wait()
        finally:
            self.stdin.close()
            for transport in self._transports:
                transport.close()

    async def finish(self, stdin: bytes, *, timeout: float, stdout: Clip | None = None) -> Finished:
        """Feed the command, collect its output and close it."""
        stdout = stdout or Clip()
        stderr = Clip()
        readers = asyncio.gather(drain(self.stdout, stdout), drain(self.stderr, stderr))
        try:
            if not self.stdin.is_closing():
                self.stdin.write(stdin)
                self.stdin.close()
            try:
                code = await asyncio.wait_for(self.wait(), timeout)
            except TimeoutError:
                code = -1
                self.stopped = f"it ran for more than {timeout:g} s"
                self.kill()
            await readers
        finally:
            await self.close()
        return Finished(stdout.text(), stderr.text(), code, self.stopped)


class Confined(Child):
    """A sandboxed command, whose supervisor is the child.

    Closing it, or the box's death, ends the command and all that the command started.
    """

    def __init__(self, control: socket.socket) -> None:
        super().__init__()
        self._control = control

    def interrupt(self) -> None:
        """Send SIGINT to every process inside, as Ctrl-C would."""
        with contextlib.suppress(OSError):
            self._control.send(INTERRUPT)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def wait(self) -> int:
        """The exit code, once the command and all its descendants are gone."""
        code = await super().wait()
        with contextlib.suppress(OSError):
            self.stopped = self._control.recv(1024).decode() or self.stopped
        return code

    async def close(self) -> None:
        with self._control:
            await super().close()


def _give_way(pid: int) -> None:
    """Linux may share the cores among sessions first, so the child's session is made nicer too."""
    niceness = min(os.nice(0) + NICER_BY, 19)
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, niceness)
        Path(f"/proc/{pid}/autogroup").write_text(str(niceness))


def _pipe(fd: int, mode: str) -> object:
    """uvloop closes a pipe's descriptor and then its file. By then another thread may have been
    given that number, as SQLite's readers are, so under uvloop the file must not own it."""
    on_uvloop = isinstance(asyncio.get_running_loop(), uvloop.Loop)
    return os.fdopen(fd, mode, 0, closefd=not on_uvloop)


async def drain(stream: asyncio.StreamReader, into: Clip) -> None:
    while chunk := await stream.read(CHUNK_BYTES):
        into.add(chunk)
