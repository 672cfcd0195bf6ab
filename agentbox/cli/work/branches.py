"""Committing a task's result to a new branch, with no change to the user's files or index."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentbox.cli.work.user_git import answer, git
from agentbox.errors import Conflict, Invalid
from agentbox.work.checkout import paths
from agentbox.work.checkout.archive import LINK, mode_of

_COMMITS_SEARCHED = 200
_INPUT = "The files that the task started from"
_INHERITED = "The accepted results of the task's blockers"

_Files = dict[str, str]
"""The mode and id of each, by its name from the repository's top."""


def make(root: Path, branch: str, history: Sequence[Path], message: str) -> None:
    """It starts at the latest commit that has the files of a version, so git can merge it well.

    With no such commit, it starts at HEAD, with one that sets them to the first version.
    """
    try:
        prefix = answer(root, "rev-parse", "--show-prefix")
        top = Path(answer(root, "rev-parse", "--show-toplevel"))
        head = answer(root, "rev-parse", "--verify", "HEAD")
    except Invalid as why:
        raise Invalid(
            f"A branch needs a repository with a commit, and {root} has none: {why}"
        ) from None
    _require_free(top, branch)
    versions = [_stored(top, prefix, version) for version in history]
    names = {name for version in versions for name in version}
    _require_no_submodule(top, head, names)
    start, reached = _start(top, head, names, versions[:-1])
    messages = [*(_INPUT, _INHERITED)[: len(versions) - 1], message]
    with tempfile.TemporaryDirectory() as scratch:
        index = f"{scratch}/index"
        git(top, "read-tree", start, GIT_INDEX_FILE=index)
        for version, text in list(zip(versions, messages, strict=True))[reached:]:
            rows = [f"0 {'0' * len(head)}\t{name}" for name in names - version.keys()]
            rows += [f"{entry}\t{name}" for name, entry in version.items()]
            git(
                top,
                "update-index",
                "-z",
                "--index-info",
                stdin=paths.joined(rows),
                GIT_INDEX_FILE=index,
            )
            tree = answer(top, "write-tree", GIT_INDEX_FILE=index)
            start = answer(top, "commit-tree", "-p", start, tree, stdin=f"{text}\n".encode())
    git(top, "branch", "--", branch, start)


def _require_free(top: Path, branch: str) -> None:
    git(top, "check-ref-format", "--branch", branch)
    with suppress(Invalid):
        git(top, "show-ref", "--verify", f"refs/heads/{branch}")
        raise Conflict(f"The branch {branch} exists. Choose another name.")


def _stored(top: Path, prefix: str, version: Path) -> _Files:
    """As `git add` would store them, with the line ends and filters that the user has set up."""
    stored = {}
    for name in paths.files_in(version):
        path = version / name
        if (mode := mode_of(path.lstat())) == LINK:
            data = os.fsencode(os.readlink(path))  # noqa: PTH115
            how = "--no-filters"
        else:
            data = path.read_bytes()
            how = f"--path={prefix}{name}"
        object_id = answer(top, "hash-object", "-w", "--stdin", how, stdin=data)
        stored[prefix + name] = f"{mode:o} {object_id}"
    return stored


def _files_at(top: Path, commit: str, names: set[str]) -> _Files:
    listing = git(top, "--literal-pathspecs", "ls-tree", "-z", commit, "--", *names)
    rows = (row.split("\t", 1) for row in paths.split(listing))
    kinds = ((name, *entry.split()) for entry, name in rows)
    return {name: f"{mode} {object_id}" for name, mode, kind, object_id in kinds if kind != "tree"}


def _require_no_submodule(top: Path, head: str, names: set[str]) -> None:
    folders = {folder for name in names for folder in paths.folders_of(name)}
    for name, entry in _files_at(top, head, folders).items():
        if name in folders and entry.startswith("160000"):
            raise Conflict(
                f"The patch changes the submodule {paths.shown(name)}, whose files no branch here "
                "can hold. Apply it without --branch."
            )


def _start(top: Path, head: str, names: set[str], versions: list[_Files]) -> tuple[str, int]:
    """A commit, and how many of the versions it has reached."""
    search = ("rev-list", "--first-parent", f"--max-count={_COMMITS_SEARCHED}", head, "--", *names)
    changing = answer(top, "--literal-pathspecs", *search).split()
    for commit in (head, *(f"{one}^" for one in changing)):
        with suppress(Invalid):  # The first commit has none before it.
            found = {n: entry for n, entry in _files_at(top, commit, names).items() if n in names}
            if found in versions:
                return commit, len(versions) - versions[::-1].index(found)
    return head, 0
