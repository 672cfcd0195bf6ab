"""The box's end of one cell's standard output and error."""

import asyncio
import os

from agentbox.clip import Clip
from agentbox.harness.wire import MAX_TEXT_BYTES

LARGEST_PIPE_BYTES = 1 << 20
MAX_WHOLE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_GATHER_SECONDS = 0.002


class Stream:
    def __init__(self) -> None:
        self._fd, self.theirs = os.pipe()
        os.set_blocking(self._fd, False)
        self._kept = Clip(MAX_TEXT_BYTES)
        self._whole = Clip(MAX_WHOLE_BYTES)
        self._loop = asyncio.get_running_loop()
        self.open = True
        self._listen()

    def take(self) -> str:
        """All that was written since the last time."""
        for _ in range(LARGEST_PIPE_BYTES // _CHUNK_BYTES):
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

    def _listen(self) -> None:
        if self.open:
            self._loop.add_reader(self._fd, self._on_readable)

    def _on_readable(self) -> None:
        """A cell that prints in a loop would otherwise wake the box for each of its lines."""
        if self._read() < _CHUNK_BYTES // 4 and self.open:
            self._loop.remove_reader(self._fd)
            self._loop.call_later(_GATHER_SECONDS, self._listen)

    def _read(self) -> int:
        try:
            chunk = os.read(self._fd, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        self._kept.add(chunk)
        self._whole.add(chunk)
        if not chunk:
            self.close()
        return len(chunk)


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
