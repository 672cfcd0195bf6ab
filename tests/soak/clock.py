"""A wall clock that a test can set. As a script, it runs `agentbox` by that clock."""

import mmap
import struct
import sys
import time
from pathlib import Path

_OFFSET = struct.Struct("d")
_true_time = time.time


class Clock:
    """Its offset from the true time is in a file, so that another process sees a jump at once."""

    def __init__(self, path):
        if not path.exists():
            path.write_bytes(_OFFSET.pack(0))
        with path.open("r+b") as file:
            self.path, self._shared = path, mmap.mmap(file.fileno(), 0)

    @property
    def command(self):
        """In place of `agentbox`."""
        return [sys.executable, "-P", __file__, str(self.path)]

    def now(self):
        return _true_time() + _OFFSET.unpack(self._shared)[0]

    def jump(self, seconds):
        self._shared[:] = _OFFSET.pack(_OFFSET.unpack(self._shared)[0] + seconds)


if __name__ == "__main__":
    time.time = Clock(Path(sys.argv.pop(1))).now

    from agentbox.cli import main

    main()
