"""Confinement by bubblewrap's namespaces, for kernels before Linux 6.12."""

import os
import socket
from pathlib import Path

from agentbox.sandbox.supervisor.plan import SHARED_MEMORY, Access, Plan, within
from agentbox.sandbox.supervisor.syscalls import INTERNET, syscall_filter

OWN = [Path("/proc"), Path("/dev")]


def command(plan: Plan, access: Access) -> list[str]:
    """The bwrap command line. Options go by descriptor, since process listings show arguments."""
    if plan.bwrap is None:
        raise OSError("bwrap is not installed")
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if plan.network:
        options.append("--share-net")  # The supervisor makes and connects each socket.
    options += _mounts(access)
    if plan.local_ipc:
        options += ["--bind", str(plan.shared_memory), str(SHARED_MEMORY)]
    # The new root and /dev live in memory, so writing there would escape the memory limit.
    options += ["--remount-ro", "/dev", "--remount-ro", "/"]
    options += ["--chdir", plan.workspace]
    families = (*INTERNET, socket.AF_UNIX) if plan.has_own_network else ()
    rules = syscall_filter(network=plan.network is not None, families=families)
    options += ["--seccomp", _descriptor(plan, rules.program)]
    for name, value in plan.env.items():
        options += ["--setenv", name, value]
    packed = b"".join(os.fsencode(option) + b"\0" for option in options)
    return [plan.bwrap, "--args", _descriptor(plan, packed), "--", *plan.command]


def _mounts(access: Access) -> list[str]:
    options = []
    for flag, paths in (("--ro-bind", access.readable), ("--bind", access.writable)):
        for path in paths:
            if not within(path, OWN) and not set(path.parents).intersection(paths):
                options += [flag, str(path), str(path)]
    for link in access.links:
        if not within(link, [*OWN, *access.readable]):
            options += ["--symlink", str(link.readlink()), str(link)]
    return [*options, "--proc", "/proc", "--dev", "/dev"]


def _descriptor(plan: Plan, content: bytes) -> str:
    """Not a memfd, which some builds of Python lack."""
    path = Path(plan.scratch, "bwrap")
    path.write_bytes(content)
    fd = os.open(path, os.O_RDONLY)
    os.set_inheritable(fd, True)
    path.unlink()
    return str(fd)
