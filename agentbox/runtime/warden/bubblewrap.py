"""Confinement by bubblewrap's namespaces, for kernels before Linux 6.12."""

import os
from pathlib import Path

from agentbox.runtime.warden.plan import Access, Plan, within
from agentbox.runtime.warden.syscalls import syscall_filter

OWN = [Path("/proc"), Path("/dev")]


def command(plan: Plan, access: Access) -> list[str]:
    """The bwrap command line. Options go by descriptor, since process listings show arguments."""
    if plan.bwrap is None:
        raise OSError("bwrap is not installed")
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if plan.network:
        options.append("--share-net")
    options += _mounts(access)
    options += ["--chdir", plan.workspace]
    options += ["--seccomp", _descriptor(syscall_filter(network=plan.network).program)]
    for name, value in plan.env.items():
        options += ["--setenv", name, value]
    packed = b"".join(os.fsencode(option) + b"\0" for option in options)
    return [plan.bwrap, "--args", _descriptor(packed), "--", *plan.command]


def _mounts(access: Access) -> list[str]:
    options = []
    for flag, paths in (("--ro-bind", access.readable), ("--bind", access.writable)):
        for path in paths:
            if not within(path, OWN) and not set(path.parents).intersection(paths):
                options += [flag, str(path), str(path)]
    for link in access.links:
        if not within(link, [*OWN, *access.readable]):
            options += ["--symlink", str(link.readlink()), str(link)]
    # The new root and /dev live in memory, so writing there would escape the memory limit.
    return [*options, "--proc", "/proc", "--dev", "/dev", *_read_only("/dev"), *_read_only("/")]


def _read_only(path: str) -> list[str]:
    return ["--remount-ro", path]


def _descriptor(content: bytes) -> str:
    fd = os.memfd_create("bwrap", 0)
    os.pwrite(fd, content, 0)
    return str(fd)
