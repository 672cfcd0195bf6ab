"""The seccomp filter of both backends: it closes the ways out that are not files."""

import errno
import socket
import termios
from collections.abc import Collection

from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag, syscall_nr
from seccompy.notify import Listener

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
MSG_FASTOPEN, PR_SET_DUMPABLE = 0x2000_0000, 4
SOURCE_ROUTES = ((0, 4), (41, 6), (41, 57))  # IP_OPTIONS, IPV6_2292PKTOPTIONS and IPV6_RTHDR.
SOCK_TYPE_MASK, INT_MASK = 0xF, 0xFFFF_FFFF
INTERNET = (socket.AF_INET, socket.AF_INET6)


def numbers(names: Collection[str]) -> dict[int, str]:
    """The calls that this architecture has: arm64 lacks the oldest ones."""
    found = {}
    for name in names:
        try:
            found[syscall_nr(name)] = name
        except ValueError:
            continue
    return found


def broker(calls: Collection[str], *, uninterrupted: bool) -> Listener:
    """From now on, whoever holds the listener answers those of these calls that are not refused.

    `uninterrupted` keeps signals from a call that is being answered, and needs Linux 5.19.
    """
    waiting = FilterFlag.WAIT_KILLABLE_RECV if uninterrupted else FilterFlag.NONE
    rules = Filter(Action.ALLOW, flags=FilterFlag.NEW_LISTENER | waiting)
    rules.allow("socket", args={0: socket.AF_NETLINK})
    for number in numbers(calls):
        rules.notify(number)
    listener = rules.load()
    assert listener is not None
    return listener


def syscall_filter(*, network: bool, families: Collection[int] = ()) -> Filter:
    """The first rule that matches a call decides it. Any socket of `families` is allowed."""
    rules = Filter(Action.ERRNO | errno.ENOSYS)
    for family in families:
        rules.allow("socket", args={0: family})
    if families:
        rules.allow("socket", args={0: socket.AF_NETLINK, 2: socket.NETLINK_ROUTE})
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
        _allow_tcp(rules)
    rules.errno("socket", errno.EACCES)
    # Event loops need a connected pair. A datagram pair could still send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        unix = ArgCmp(0, CmpOp.EQ, socket.AF_UNIX)
        rules.allow("socketpair", args=[unix, ArgCmp(1, CmpOp.MASKED_EQ, kind, SOCK_TYPE_MASK)])
    rules.errno("socketpair", errno.EACCES)


def _allow_tcp(rules: Filter) -> None:
    """And no way to choose an address but `connect`, which the supervisor answers."""
    stream = ArgCmp(1, CmpOp.MASKED_EQ, socket.SOCK_STREAM, SOCK_TYPE_MASK)
    for family in INTERNET:
        for protocol in (0, socket.IPPROTO_TCP):
            args = [ArgCmp(0, CmpOp.EQ, family), stream, ArgCmp(2, CmpOp.EQ, protocol)]
            rules.allow("socket", args=args)
    rules.allow("socket", args={0: socket.AF_NETLINK, 2: socket.NETLINK_ROUTE})  # Lists interfaces.
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        fast_open = ArgCmp(flags, CmpOp.MASKED_EQ, MSG_FASTOPEN, MSG_FASTOPEN)
        rules.errno(name, errno.EOPNOTSUPP, args=[fast_open])
    for level, option in SOURCE_ROUTES:
        rules.errno("setsockopt", errno.EPERM, args=[_int_is(1, level), _int_is(2, option)])
    # The supervisor could not read the addresses of a process that may not be dumped.
    rules.errno("prctl", 0, args=[_int_is(0, PR_SET_DUMPABLE)])


def _int_is(position: int, value: int) -> ArgCmp:
    """The kernel ignores the upper half of an int, so the filter must too."""
    return ArgCmp(position, CmpOp.MASKED_EQ, value, INT_MASK)


def _limit_arguments(rules: Filter) -> None:
    for name in ONLY_ON_ITSELF:
        rules.errno(name, errno.EPERM, args=[ArgCmp(0, CmpOp.NE, 0)])
    rules.allow("setpriority", args={0: 0, 1: 0})
    rules.errno("setpriority", errno.EPERM)
    new_user = ArgCmp(0, CmpOp.MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)
    rules.errno("clone", errno.EPERM, args=[new_user])
    for request in (termios.TIOCSTI, FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR):
        rules.errno("ioctl", errno.EPERM, args=[_int_is(1, request)])
