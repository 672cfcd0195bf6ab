"""A kernel's standard streams, and its Ctrl-C."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TextIO

Files = tuple[TextIO, ...]

# A task inherits the files of the cell that made it from its context, and a thread on `start`.
# They close when the last such writer is gone, which tells the box that the cell is silent.
_of_context: ContextVar[Files] = ContextVar("files")
_latest: Files = (sys.stdout, sys.stderr)


def _current() -> Files:
    return _of_context.get(None) or getattr(threading.current_thread(), "cell_files", _latest)


class _Routed:
    def __init__(self, index: int) -> None:
        self._index = index

    def write(self, text: str) -> int:
        return _current()[self._index].write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(_current()[self._index], name)


def take_over() -> tuple[int, int]:
    """Route output by cell. Gives the pipes to the box, out of the way of cells' own streams."""
    private = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    sys.stdout = _Routed(0)
    sys.stderr = _Routed(1)
    start = threading.Thread.start

    def start_in_cell(self: threading.Thread) -> None:
        vars(self)["cell_files"] = _current()
        start(self)

    threading.Thread.start = start_in_cell  # type: ignore[method-assign]
    return private


def switch(pipes: list[int]) -> None:
    global _latest
    for standard, pipe in enumerate(pipes, start=1):
        os.set_inheritable(pipe, False)
        os.dup2(pipe, standard)
    _latest = tuple(os.fdopen(pipe, "w", 1, "utf-8", "backslashreplace") for pipe in pipes)
    _of_context.set(_latest)


def flush() -> None:
    for file in _latest:
        with contextlib.suppress(ValueError, OSError):  # The cell may have closed it.
            file.flush()


class Interrupts:
    """SIGINT raises KeyboardInterrupt in a cell, but never in the middle of a message."""

    def __init__(self) -> None:
        self._armed = self._missed = False

    def _handle(self, *_: object) -> None:
        self._missed = not self._armed
        if self._armed:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        signal.signal(signal.SIGINT, self._handle)
        self._armed = True
        self._missed = False
        try:
            yield
        finally:
            self._armed = False

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._armed = False
        try:
            yield
        finally:
            self._armed = True
        if self._missed:
            self._handle()


INTERRUPTS = Interrupts()
