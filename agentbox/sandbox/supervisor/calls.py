"""The system calls that seccomp hands to the supervisor, which makes them for the caller."""

import contextlib
import ctypes
import errno
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from seccompy.notify import Listener

from agentbox.sandbox.supervisor.syscalls import numbers

Signatures = dict[int, tuple[str, tuple[str, ...]]]
"""Each call's name and the names of its arguments, by its number."""


class Call(NamedTuple):
    listener: Listener
    id: int
    name: str
    process: str
    """Its folder in /proc."""
    args: dict[str, int]

    def integer(self, name: str, default: int = 0) -> int:
        return ctypes.c_int(self.args.get(name, default)).value

    def memory(self, name: str, size: int) -> bytes:
        with Path(self.process, "mem").open("rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.args[name])


def by_number(calls: Mapping[str, tuple[str, ...]]) -> Signatures:
    return {number: (name, calls[name]) for number, name in numbers(calls).items()}


def answer(listener: Listener, signatures: Signatures, perform: Callable[[Call], None]) -> None:
    """`perform` answers the call, or raises the error that the caller is to get."""
    # The caller may be killed at any point, which fails the receipt or the reply.
    with contextlib.suppress(OSError):
        asked = listener.recv()
        name, parameters = signatures[asked.nr]
        args = dict(zip(parameters, asked.args, strict=False))
        try:
            perform(Call(listener, asked.id, name, f"/proc/{asked.pid}", args))
        except (OSError, OverflowError) as error:
            listener.respond(asked.id, error=getattr(error, "errno", None) or errno.EFAULT)
