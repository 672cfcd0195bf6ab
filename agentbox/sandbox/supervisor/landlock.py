"""Confinement by Landlock, which needs no privilege, namespace or other program."""

import ctypes
import os
import socket

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from agentbox.sandbox.supervisor.plan import DEVICES, Access, Plan
from agentbox.sandbox.supervisor.syscalls import INTERNET, syscall_filter

SIGNAL_SCOPE_ABI = 6
UNIX_SOCKET_ABI = 9
"""From this one on, a Unix socket can be reached only on a writable path."""
CAPABILITY_VERSION_3 = 0x2008_0522

READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
WRITE = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV)
ON_A_FILE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.EXECUTE | AccessFS.TRUNCATE


def drop_capabilities() -> None:
    """Make root an ordinary owner of files. With no_new_privs, exec gives nothing back."""
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    none = (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, none):
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")


def confine(plan: Plan, access: Access) -> None:
    """Confine this process for good. It connects nowhere itself, even if its supervisor dies."""
    if not landlockpy.supported() or landlockpy.abi_version() < SIGNAL_SCOPE_ABI:
        raise OSError("this kernel is older than Linux 6.12, or has Landlock turned off")
    scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET
    refused = AccessNet.NONE if plan.has_own_network else AccessNet.CONNECT_TCP
    with Ruleset(handled_net=refused, scoped=scopes) as rules:
        for paths, rights in ((access.readable, READ), (access.writable, WRITE)):
            for path in paths:
                rules.allow_path(path, rights if path.is_dir() else rights & ON_A_FILE)
        for device in DEVICES:
            if os.access(device, os.F_OK):
                rules.allow_path(device, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        rules.restrict()
    families: tuple[int, ...] = INTERNET if plan.has_own_network else ()
    if families and landlockpy.abi_version() >= UNIX_SOCKET_ABI:
        families += (socket.AF_UNIX,)
    syscall_filter(network=plan.network is not None, families=families).load()
