"""One line on standard error that shows how long work goes, for a person who is watching.

    with progress("Uploading", total=size) as meter:
        meter.add(len(chunk))

A pipe, a file of errors and --json get none of it.
"""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentbox.cli.shared.terminal import plain

_PATIENCE_SECONDS = 0.3
"""Work that is over sooner shows nothing, where it would only flicker."""
_REDRAW_SECONDS = 0.1
_BAR = 20
_CLEAR = "\r\x1b[K"


class Meter:
    """Its fields may be changed as the work goes on. `unit` is a plural, such as "events"."""

    def __init__(self, doing: str, total: int | None, unit: str) -> None:
        self.doing = doing
        self.total = total
        self.unit = unit
        self.done = 0
        self._counting = threading.Lock()
        self._screen = threading.Lock()
        self._is_drawn = False

    def add(self, amount: int) -> None:
        with self._counting:
            self.done += amount

    def reach(self, done: int, total: int | None = None) -> None:
        self.done = done
        self.total = total or self.total

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Leave the terminal to a question or a message."""
        with self._screen:
            self._write("")
            yield

    def line(self, seconds: float) -> str:
        parts = [self.doing]
        if self.total:
            share = min(self.done / self.total, 1)
            parts += [f"[{'#' * int(share * _BAR):-<{_BAR}}]", f"{int(share * 100)}%"]
            parts.append(f"of {self._amount(self.total)}")
        elif self.done:
            parts.append(self._amount(self.done))
        return f"{' '.join(parts)} ({int(seconds) // 60}:{int(seconds) % 60:02})"

    def draw_until(self, over: threading.Event) -> None:
        started = time.monotonic()
        over.wait(_PATIENCE_SECONDS)
        with suppress(OSError):  # The terminal has closed, and work under nohup goes on.
            while not over.is_set():
                with self._screen:
                    self._write(self.line(time.monotonic() - started))
                over.wait(_REDRAW_SECONDS)
            self._write("")

    def _amount(self, count: int) -> str:
        return f"{count / 1e6:,.1f} MB" if self.unit == "bytes" else f"{count:,} {self.unit}"

    def _write(self, text: str) -> None:
        if not (text or self._is_drawn):
            return
        from rich.cells import chop_cells

        # A line that wrapped could not be written over.
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        fitting = chop_cells(plain(" ".join(text.split())), max(room, 2))[:1]
        print(_CLEAR, *fitting, sep="", end="", file=sys.stderr, flush=True)
        self._is_drawn = bool(text)


@contextmanager
def progress(
    doing: str, total: int | None = None, unit: str = "bytes", *, prints: bool = False
) -> Iterator[Meter]:
    """`prints` says that the work writes to standard output, which may be the same screen."""
    meter = Meter(doing, total, unit)
    if not is_watched() or (prints and sys.stdout.isatty()):
        yield meter
        return
    over = threading.Event()
    drawing = threading.Thread(target=meter.draw_until, args=[over], daemon=True)
    drawing.start()
    try:
        yield meter
    finally:
        over.set()
        drawing.join()


def is_watched() -> bool:
    if not sys.stderr.isatty() or "--json" in sys.argv or os.environ.get("TERM") == "dumb":
        return False
    # What reads the pipe, such as a pager, has the screen.
    return not stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
