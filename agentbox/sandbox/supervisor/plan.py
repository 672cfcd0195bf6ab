"""What the box asks of a supervisor, and which paths that opens."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

Backend = Literal["landlock", "bubblewrap", "none"]

INTERRUPT = b"i"
MAX_LINKS = 40
DEV = Path("/dev")  # Root owns the disks there, on which the home lies.
SHARED_MEMORY = DEV / "shm"
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


class Network(NamedTuple):
    """TCP to the servers that the command itself runs on loopback, and to these places."""

    places: list[tuple[str, int | None]]
    """Addresses of this machine, each with a port or with `None` for any."""
    cure: str
    """The command that allows a place, with PLACE standing for it."""


class Plan(NamedTuple):
    backend: Backend
    bwrap: str | None
    command: list[str]
    env: dict[str, str]
    home: str
    workspace: str
    scratch: str
    runtime: list[str]
    """The interpreter and the system's programs: readable wherever they lie, never writable."""
    readable: list[str]
    writable: list[str]
    network: Network | None
    local_ipc: bool
    memory_mb: int
    processes: int

    @property
    def shared_memory(self) -> Path:
        """The folder that is the command's /dev/shm."""
        return Path(self.scratch, ".shm")

    @property
    def has_own_network(self) -> bool:
        """Whether it is alone in a network namespace, where any address is harmless."""
        return self.local_ipc and not self.network


class Access(NamedTuple):
    """Real paths, each granted with all that lies beneath it."""

    readable: list[Path]
    writable: list[Path]
    links: list[Path]
    """The symbolic links that lead to them."""


def access_for(plan: Plan) -> Access:
    home = Path(plan.home).resolve()
    own = [Path(plan.workspace), Path(plan.scratch)]
    runtime = [Path(path) for path in plan.runtime]
    changeable = real([*own, *map(Path, plan.writable)])

    def trusted(paths: list[str]) -> list[Path]:
        # A link that an earlier run could have planted must not widen this one.
        return [
            path
            for path in map(Path, paths)
            if not any(within(link, changeable) for link in links_to(path))
        ]

    readable = trusted(plan.readable)
    writable = [*own, *trusted(plan.writable)]
    everything = [*runtime, *readable, *writable]
    return Access(
        readable=[part for path in real(everything) for part in without(path, [home, DEV])],
        writable=[part for path in real(writable) for part in changeable_in(path, home, runtime)],
        links=sorted({link for path in everything for link in links_to(path)}),
    )


def changeable_in(path: Path, home: Path, runtime: list[Path]) -> Iterator[Path]:
    """Code that could rewrite the box's own code would be free after the next restart."""
    return without(path, [home, DEV, Path("/proc"), Path("/sys"), *real(runtime)])


def real(paths: Iterable[Path]) -> list[Path]:
    return sorted({Path(os.path.realpath(path)) for path in paths if os.access(path, os.F_OK)})


def within(path: Path, roots: Iterable[Path]) -> bool:
    return any(path.is_relative_to(root) for root in roots)


def without(path: Path, holes: list[Path]) -> Iterator[Path]:
    """The largest pieces of `path` that contain no hole. A grant cannot make exceptions."""
    if not any(hole.is_relative_to(path) for hole in holes):
        yield path
    elif path not in holes and os.access(path, os.R_OK):
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from without(entry, holes)


def links_to(path: Path, depth: int = 0) -> Iterator[Path]:
    """Every symbolic link that the kernel follows on the way to `path`."""
    for step in (path, *path.parents):
        if depth < MAX_LINKS and os.path.islink(step):  # noqa: PTH114 (false when unreadable)
            link = step.parent.resolve() / step.name
            yield link
            yield from links_to(link.parent / link.readlink(), depth + 1)
