"""A loopback and a /dev/shm of its own for a Landlock sandbox, where the system allows them."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

from agentbox.sandbox.supervisor.plan import SHARED_MEMORY, Plan

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x2_0000, 0x1000_0000, 0x4000_0000
MS_BIND = 0x1000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

libc = ctypes.CDLL(None, use_errno=True)


def enter(plan: Plan) -> bool:
    """Move this process into new namespaces. Gives False where the system forbids them.

    A child tries first: AppArmor refuses only the later steps, from which there is no way back.
    """
    if (child := os.fork()) == 0:
        with contextlib.suppress(OSError):
            _enter(plan)
            os._exit(0)
        os._exit(1)
    if os.waitpid(child, 0)[1]:
        return False
    _enter(plan)
    return True


def _enter(plan: Plan) -> None:
    user = os.geteuid()
    group = os.getegid()
    own_network = 0 if plan.network else CLONE_NEWNET
    _check(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS | own_network))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    # A folder on disk, since what a tmpfs holds would escape the memory limit.
    folder = os.fsencode(plan.shared_memory)
    _check(libc.mount(folder, bytes(SHARED_MEMORY), None, ctypes.c_ulong(MS_BIND), None))
    if own_network:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "cannot enter a namespace")
