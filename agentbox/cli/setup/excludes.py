"""Keeping what `setup` writes out of `git status`, since it holds this machine's paths."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from agentbox.cli.work.project import Project
from agentbox.cli.work.user_git import answer
from agentbox.errors import Invalid, Unavailable


def update(root: Path, project: Project) -> None:
    """List them in git's local exclude file, in a block that holds nothing of the user's."""
    try:
        path = root / answer(root, "rev-parse", "--git-path", "info/exclude")
        prefix = answer(root, "rev-parse", "--show-prefix")
    except (Invalid, Unavailable):  # It is no repository.
        return
    before = path.read_bytes() if path.exists() else b""
    # The worktrees and subfolders of a repository share the file, so a block names its project.
    title = os.fsencode(f"agentbox setup in {str(root)!r}")
    block = rb"^# Start of %s\r?\n.*?^# End of %s(\r?\n|\Z)" % (re.escape(title), re.escape(title))
    text = re.sub(block, b"", before, flags=re.DOTALL | re.MULTILINE)
    if patterns := [_exactly(prefix + name) for name in sorted(set(_written(project)))]:
        text += b"\n" if text and not text.endswith(b"\n") else b""
        text += b"\n".join([b"# Start of " + title, *patterns, b"# End of " + title, b""])
    if text != before:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text)


def _written(project: Project) -> Iterable[str]:
    for installed in project.runtimes.values():
        yield from installed.files
        yield from (edit.file for edit in installed.edits)


def _exactly(name: str) -> bytes:
    return os.fsencode("/" + re.sub(r"[][*?\\]", r"\\\g<0>", name).replace("\n", "?"))
