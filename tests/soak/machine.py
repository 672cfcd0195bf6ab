"""A box with a disk, a clock and a cable of its own, and what the system knows of its process."""

import os
import resource
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.mesh.network import Cable
from tests.soak import clock
from tests.support.box import BoxProcess, eventually

_ROOMY = "size=2g,nr_inodes=1m"


class Level(NamedTuple):
    megabytes: int
    descriptors: int
    processes: int


class Machine(BoxProcess):
    def __init__(self, stack, path):
        super().__init__(path)
        self.name, self.clock = path.name, clock.Clock(path.with_suffix(".clock"))
        self.command = self.clock.command
        self.cable = stack.enter_context(Cable())
        self.public_url, self.cable.box = f"http://127.0.0.1:{self.cable.port}", self
        self.has_own_disk = stack.enter_context(_small_disk(path))
        self._ever_started = set()
        stack.callback(self.kill)

    def start_with(self, config):
        self.home.config.write_text(self.cable.config + config)
        return self.start()

    def stop(self, *signal_number):
        if self.process:
            self._ever_started |= _descendants(self.process.pid)
        return super().stop(*signal_number)

    def full_disk(self):
        return _filled(self.home.path) if self.has_own_disk else _no_writes(self.process.pid)

    def level(self):
        folder = Path("/proc", str(self.process.pid))
        kilobytes = (folder / "status").read_text().split("RssAnon:")[1].split()[0]
        descriptors = len(list((folder / "fd").iterdir()))
        return Level(int(kilobytes) >> 10, descriptors, len(_descendants(self.process.pid)))

    def orphans(self):
        """What an earlier life of the box started, and still runs."""
        return self._ever_started & _processes().keys()


@contextmanager
def _small_disk(path):
    """Says whether the folder is now a file system of its own, which only root can mount."""
    path.mkdir(0o700)
    mounted = _mount(path, f"mode=700,{_ROOMY}")
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def _filled(path):
    """Shrinks the disk to what it holds. Inodes too, since a new folder needs no block here."""

    def shrink():
        disk = os.statvfs(path)
        size, inodes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize, disk.f_files - disk.f_ffree
        return _mount(path, f"remount,size={size},nr_inodes={inodes}")

    eventually(shrink)
    try:
        yield
    finally:
        assert _mount(path, f"remount,{_ROOMY}")


def _mount(path, options):
    command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", path]
    return subprocess.run(command, capture_output=True).returncode == 0


@contextmanager
def _no_writes(pid):
    _limit_files(pid, 0)
    try:
        yield
    finally:
        for each in (pid, *(child for child, _ in _descendants(pid))):
            with suppress(ProcessLookupError, PermissionError):
                _limit_files(each, None)


def _limit_files(pid, size):
    _, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (most if size is None else size, most))


def _processes():
    """Each live process's parent, by its id and start time, since ids are used again."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent, *rest = (path / "stat").read_text().rpartition(")")[2].split()
            if state != "Z":
                found[int(path.name), rest[17]] = int(parent)
    return found


def _descendants(pid):
    processes, found, parents = _processes(), set(), {pid}
    while children := {child for child, parent in processes.items() if parent in parents}:
        found |= children
        parents = {child for child, _ in children}
    return found
