"""git in the user's own repository."""

import os
import subprocess
from pathlib import Path

from agentbox.errors import Invalid, Unavailable

# These are the only ways in which a repository's own config can make ls-files run a program.
_INERT = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never")
_OF_ONE_REPOSITORY = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
"""git sets these for a hook or an alias, and they would hold in every folder."""


def git(folder: Path, *words: str, stdin: bytes = b"", **env: str) -> bytes:
    """Raises `Invalid` with git's complaint."""
    usual = {name: value for name, value in os.environ.items() if name not in _OF_ONE_REPOSITORY}
    try:
        done = subprocess.run(
            ["git", *_INERT, *words],
            cwd=folder,
            env=usual | {"GIT_ALLOW_PROTOCOL": ""} | env,
            input=stdin,
            capture_output=True,
        )
    except FileNotFoundError:
        raise Unavailable("This needs git. Install it, and try again.") from None
    if done.returncode:
        raise Invalid(done.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
    return done.stdout


def answer(folder: Path, *words: str, stdin: bytes = b"", **env: str) -> str:
    """For a command that prints one line."""
    return os.fsdecode(git(folder, *words, stdin=stdin, **env)).removesuffix("\n")
