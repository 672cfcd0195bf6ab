"""chmod, chown and utime for a Landlock sandbox, on its writable paths only.

Landlock does not govern these calls, so confined code could open up or lock away any file of its
user. seccomp hands them to the supervisor, which makes the change itself: letting the call continue
after a check would leave time to swap the path.
"""

import ctypes
import errno
import os
from pathlib import Path

from agentbox.sandbox.supervisor.calls import Call
from agentbox.sandbox.supervisor.plan import within

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
PATH_MAX, TWO_TIMESPECS = 4096, 32

# Each call's arguments, in order.
CALLS = {
    "chmod": ("path", "mode"),
    "fchmod": ("fd", "mode"),
    "fchmodat": ("fd", "path", "mode"),
    "fchmodat2": ("fd", "path", "mode", "flags"),
    "chown": ("path", "user", "group"),
    "lchown": ("path", "user", "group"),
    "fchown": ("fd", "user", "group"),
    "fchownat": ("fd", "path", "user", "group", "flags"),
    "utimensat": ("fd", "path", "times", "flags"),
}


def perform(call: Call, writable: list[Path]) -> None:
    fd = _open_target(call)
    try:
        target = Path(f"/proc/self/fd/{fd}")
        if not within(target.readlink(), writable):
            raise OSError(errno.EPERM, "outside the sandbox")
        _change(target, call)
    finally:
        os.close(fd)


def _open_target(call: Call) -> int:
    fd = call.integer("fd", AT_FDCWD)
    flags = AT_SYMLINK_NOFOLLOW if call.name == "lchown" else call.integer("flags")
    start = f"{call.process}/cwd" if fd == AT_FDCWD else f"{call.process}/fd/{fd}"
    if not call.args.get("path"):
        return os.open(start, os.O_PATH)
    path = os.fsdecode(call.memory("path", PATH_MAX).partition(b"\0")[0])
    if not path:
        return os.open(start if flags & AT_EMPTY_PATH else "", os.O_PATH)
    if path.startswith("/proc/self/"):
        path = path.replace("/proc/self", call.process, 1)
    nofollow = os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW else 0
    return os.open(path if path.startswith("/") else f"{start}/{path}", os.O_PATH | nofollow)


def _change(target: Path, call: Call) -> None:
    if "mode" in call.args:
        target.chmod(call.args["mode"] & 0o7777)
    elif "user" in call.args:
        os.chown(target, call.integer("user"), call.integer("group"))
    else:
        # os.utime cannot say UTIME_NOW or UTIME_OMIT, so the times pass through as they are.
        times = None
        if call.args["times"]:
            times = call.memory("times", TWO_TIMESPECS).ljust(TWO_TIMESPECS, b"\0")
        if ctypes.CDLL(None, use_errno=True).utimensat(AT_FDCWD, bytes(target), times, 0):
            raise OSError(ctypes.get_errno(), "utimensat")
