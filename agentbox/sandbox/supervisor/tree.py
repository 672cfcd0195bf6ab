"""This process's descendants, and what they use.

Resource limits bind one process each, and root is exempt from the one on processes. Control groups
need privileges. So the supervisor counts for itself.
"""

import contextlib
import os
import signal
from pathlib import Path

PROC = Path("/proc")
KIB = 1024


class Tree:
    """The supervisor is a subreaper, so even a daemon that forks twice stays in its tree."""

    def __init__(self) -> None:
        self._ours: dict[int, bool] = {}

    def members(self) -> list[int]:
        alive = {int(name) for name in os.listdir(PROC) if name.isdigit()}  # noqa: PTH208 (speed)
        self._ours = {pid: ours for pid, ours in self._ours.items() if pid in alive}
        for pid in alive - self._ours.keys():
            with contextlib.suppress(OSError):
                self._descends(pid)
        return [pid for pid, ours in self._ours.items() if ours]

    def _descends(self, pid: int) -> bool:
        line = []
        while pid not in self._ours and pid not in (0, 1, os.getpid()):
            line.append(pid)
            pid = int((PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
        ours = pid == os.getpid() or self._ours.get(pid, False)
        self._ours.update(dict.fromkeys(line, ours))
        return ours

    def excess(self, *, memory_mb: int, processes: int) -> str | None:
        """The limit that the tree has passed, in words for its user."""
        threads = [found for pid in self.members() if (found := _threads(pid))]
        if sum(map(len, threads)) > processes:
            return f"it started more than {processes} processes and threads"
        # A process's first thread shows no memory once it has exited, so ask the last.
        tasks = [found[-1] for found in threads]
        limit = memory_mb * KIB
        if sum(map(_resident_kib, tasks)) > limit and sum(map(_share_kib, tasks)) > limit:
            return f"it used more than {memory_mb} MB of memory"
        return None

    def send(self, number: signal.Signals, *, spare: int | None = None) -> None:
        self._ours.clear()  # Never trust a remembered id with a signal: ids are reused.
        for pid in self.members():
            if pid != spare:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def end(self) -> None:
        """Return once no descendant is left."""
        with contextlib.suppress(ChildProcessError):
            while True:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
                self.send(signal.SIGKILL)


def _threads(pid: int) -> list[Path]:
    try:
        return list((PROC / f"{pid}/task").iterdir())
    except OSError:
        return []


def _total_kib(file: Path, fields: tuple[bytes, ...]) -> int:
    lines = file.read_bytes().split(b"\n")
    return sum(int(line.split()[1]) for line in lines if line.startswith(fields))


def _resident_kib(task: Path) -> int:
    """Quick, but counts a page once for each process that shares it."""
    try:
        return _total_kib(task / "status", (b"RssAnon:", b"RssShmem:", b"VmSwap:"))
    except OSError:
        return 0


def _share_kib(task: Path) -> int:
    try:
        fields = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
        return _total_kib(task / "smaps_rollup", fields) or _resident_kib(task)
    except OSError:
        return _resident_kib(task)
