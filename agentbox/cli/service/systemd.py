"""Asking the user's own systemd."""

import os
import shutil
import subprocess

from agentbox.errors import Unavailable

ELSEWHERE = (
    "have another supervisor run `agentbox up`: launchd on macOS, OpenRC, runit, or a container's "
    "restart policy. It stays in the foreground, logs to standard error, and stops on SIGTERM."
)


def require() -> None:
    if not shutil.which("systemctl"):
        raise Unavailable(f"This machine has no systemd. To keep the box running, {ELSEWHERE}")


def is_reachable() -> bool:
    return _run("systemctl", "--user", "show", "--property=Version").returncode == 0


def systemctl(*words: str) -> str:
    done = _run("systemctl", "--user", *words)
    if done.returncode:
        raise Unavailable(f"`systemctl --user {' '.join(words)}` failed: {done.stderr.strip()}")
    return done.stdout


def properties(unit: str) -> dict[str, str]:
    shown = systemctl("show", "--property=ActiveState,SubState,UnitFileState", unit)
    return dict(line.split("=", 1) for line in shown.splitlines())


def lingers() -> bool:
    """Whether the user's services run while the user is logged out."""
    if not shutil.which("loginctl"):
        return False
    asked = _run("loginctl", "show-user", str(os.getuid()), "--property=Linger")
    return asked.stdout.strip() == "Linger=yes"


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
