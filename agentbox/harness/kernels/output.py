"""The box's end of one cell's standard output and error."""

import asyncio
import os

from agentbox.clip import Clip
from agentbox.harness.wire import MAX_TEXT_BYTES

LARGEST_PIPE_BYTES = 1 << 20
MAX_WHOLE_BYTES = 1 << 20


class Stream:
    def __init__(self) -> None:
        self._fd, self.theirs = os.pipe()
        os.set_blocking(self._fd, False)
        self._kept = Clip(MAX_TEXT_BYTES)
        self._whole = Clip(MAX_WHOLE_BYTES)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._fd, self._read)
        self.open = True

    def take(self) -> str:
        """All that was written since the last time."""
        for _ in range(LARGEST_PIPE_BYTES >> 16):
            if not self.open or not self._read():
                break
        text = self._kept.text()
        self._kept = Clip(MAX_TEXT_BYTES)
        return text

    def take_whole(self) -> str:
        """Once, as the cell ends. What comes later is only passed on."""
        whole, self._whole = self._whole, Clip(0)
        return whole.text()

    def close(self) -> None:
        if self.open:
            self.open = False
            self._loop.remove_reader(self._fd)
            os.close(self._fd)

    def _read(self) -> bool:
        try:
            chunk = os.read(self._fd, 1 << 16)
        except BlockingIOError:
            return False
        self._kept.add(chunk)
        self._whole.add(chunk)
        if not chunk:
            self.close()
        return bool(chunk)


class Output:
    def __init__(self, cell_id: int) -> None:
        self.cell_id = cell_id
        self.streams = Stream(), Stream()

    @property
    def open(self) -> bool:
        return any(stream.open for stream in self.streams)

    def take(self) -> tuple[str, str]:
        return self.streams[0].take(), self.streams[1].take()

    def close(self) -> None:
        for stream in self.streams:
            stream.close()
