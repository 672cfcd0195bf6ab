"""The seccomp filter of both backends: it closes the ways out that are not files."""

import errno
import socket
import termios
from collections.abc import Collection

from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag, syscall_nr

# Later calls answer ENOSYS, as on an older kernel, until someone has looked at what they can do.
NEWEST_REVIEWED = "mseal"

# fmt: off
FORBIDDEN = (
    # Other processes, and the machine itself.
    "ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd",
    "migrate_pages", "move_pages", "ioprio_set", "perf_event_open", "bpf", "userfaultfd",
    "syslog", "fanotify_init", "open_by_handle_at", "unshare", "setns", "mount",
    # Stores that all processes of one user share.
    "add_key", "keyctl", "request_key", "mq_open", "mq_unlink", "msgget", "msgctl", "msgsnd",
    "msgrcv", "semget", "semctl", "semop", "semtimedop", "shmget", "shmctl", "shmat",
)
# Programs fall back on older calls when these seem absent. io_uring and clone3 hide their
# arguments from the filter, and a memfd holds memory that no process is charged for.
ABSENT = ("io_uring_setup", "clone3", "memfd_create", "memfd_secret", "utime", "utimes",
          "futimesat")
EXTENDED_ATTRIBUTES = ("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr",
                       "fremovexattr")
# Their first argument is a process, and 0 means the caller.
ONLY_ON_ITSELF = ("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam",
                  "sched_setscheduler")
# fmt: on

CLONE_NEWUSER = 0x1000_0000
FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR = 0x4008_6602, 0x401C_5820
SOCK_TYPE_MASK, INT_MASK = 0xF, 0xFFFF_FFFF


def numbers(names: Collection[str]) -> dict[int, str]:
    """The calls that this architecture has: arm64 lacks the oldest ones."""
    found = {}
    for name in names:
        try:
            found[syscall_nr(name)] = name
        except ValueError:
            continue
    return found


def syscall_filter(*, network: bool, brokered: Collection[str] = ()) -> Filter:
    """The first rule that matches a call decides it. `brokered` calls go to the supervisor."""
    listen = FilterFlag.NEW_LISTENER | FilterFlag.WAIT_KILLABLE_RECV
    rules = Filter(Action.ERRNO | errno.ENOSYS, flags=listen if brokered else FilterFlag.NONE)
    for number in numbers(brokered):
        rules.notify(number)
    for names, error in (
        (FORBIDDEN, errno.EPERM),
        (ABSENT, errno.ENOSYS),
        (EXTENDED_ATTRIBUTES, errno.EOPNOTSUPP),
    ):
        for number in numbers(names):
            rules.errno(number, error)
    _limit_sockets(rules, network=network)
    _limit_arguments(rules)
    for number in range(syscall_nr(NEWEST_REVIEWED) + 1):
        rules.allow(number)
    return rules


def _limit_sockets(rules: Filter, *, network: bool) -> None:
    # Unix sockets stay shut even with the network: behind them are Docker, D-Bus and ssh-agent.
    if network:
        rules.allow("socket", args={0: socket.AF_INET})
        rules.allow("socket", args={0: socket.AF_INET6})
        rules.allow("socket", args={0: socket.AF_NETLINK, 2: socket.NETLINK_ROUTE})
    rules.errno("socket", errno.EACCES)
    # Event loops need a connected pair. A datagram pair could still send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        unix = ArgCmp(0, CmpOp.EQ, socket.AF_UNIX)
        rules.allow("socketpair", args=[unix, ArgCmp(1, CmpOp.MASKED_EQ, kind, SOCK_TYPE_MASK)])
    rules.errno("socketpair", errno.EACCES)


def _limit_arguments(rules: Filter) -> None:
    for name in ONLY_ON_ITSELF:
        rules.errno(name, errno.EPERM, args=[ArgCmp(0, CmpOp.NE, 0)])
    rules.allow("setpriority", args={0: 0, 1: 0})
    rules.errno("setpriority", errno.EPERM)
    new_user = ArgCmp(0, CmpOp.MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)
    rules.errno("clone", errno.EPERM, args=[new_user])
    for request in (termios.TIOCSTI, FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR):
        rules.errno("ioctl", errno.EPERM, args=[ArgCmp(1, CmpOp.MASKED_EQ, request, INT_MASK)])
