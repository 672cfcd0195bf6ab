"""Bringing a task's result into the user's files. git reads the patch in the sandbox, on copies."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentbox.api.work import TaskDetail
from agentbox.cli.work import branches, files
from agentbox.client import Client
from agentbox.errors import Conflict, Unprocessable
from agentbox.sandbox.launcher import Sandbox
from agentbox.work.checkout import archive, paths, trees
from agentbox.work.checkout.paths import Change

_MOST_LINKS = 40
"""In one path, as on Linux."""


@dataclass
class Result:
    """A snapshot's bytes, and the patches that lead from it to the worker's tree."""

    snapshot: Iterable[bytes]
    patches: Sequence[bytes]
    message: str = ""

    @classmethod
    def of(cls, box: Client, task: TaskDetail) -> "Result":
        snapshots = [one for one in task.task.artifacts if one.role == "snapshot"]
        which = "accepted" if task.accepted else "unaccepted"
        return cls(
            files.stream(box, snapshots[0].sha256) if snapshots else (),
            [files.download(box, one.sha256) for one in (task.inherited, task.patch) if one],
            f"{task.title}\n\nThe {which} result of task {task.id[:12]}.",
        )


def apply(
    repo: Path,
    result: Result,
    *,
    branch: str | None = None,
    with_blockers: bool = True,
    allow_links: bool = False,
) -> list[Change]:
    """Merge all of a result or none of it, or else commit it to a new branch. Gives its changes."""
    root = repo.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        try:
            old, new, history = asyncio.run(
                _prepare(root, result, scratch, merges=branch is None, with_blockers=with_blockers)
            )
            changes = paths.differences(old, new)
            if not allow_links:
                _refuse_links_that_leave(root, new, changes)
            if branch is None:
                _require_unchanged(root, old, changes)
                paths.install(root, changes, new)
            else:
                branches.make(root, branch, history, result.message)
        except (paths.Refused, Unprocessable, OSError) as refusal:
            cure = "Commit your own changes, add `--branch NAME`, and then run `git merge NAME`."
            if len(result.patches) > 1 and with_blockers:
                cure += " `--without-blockers` leaves out the results that it started from."
            raise Conflict(
                f"The patch does not fit {root}, and nothing was changed: {refusal}.\n"
                + (cure if branch is None else "`agentbox task get` prints it.")
            ) from None
    return [Change(paths.shown(path), kind) for path, kind in changes]


def summary(changes: Sequence[Change]) -> str:
    """`git status` would mix them with the user's own."""
    lines = []
    for kind in ("changed", "added", "removed"):
        if names := [change.path for change in changes if change.kind == kind]:
            lines.append(f"  {kind}: {paths.listed(names)}")
    return "\n".join(["Applied.", *lines]) if lines else "The files already have it."


async def _prepare(
    root: Path, result: Result, scratch: Path, *, merges: bool, with_blockers: bool
) -> tuple[Path, Path, list[Path]]:
    """Folders with the files that it concerns: before, after, and as each patch left them."""
    spawn = Sandbox(scratch).spawn_helper
    folder = scratch / "files"
    names = await trees.touched(spawn, folder, result.patches)
    ours = folder / "ours"
    paths.copy(names, root, ours)
    snapshot = result.snapshot
    if not snapshot:  # The task had none, so a patch that was made by hand is to the user's files.
        snapshot = archive.pack(ours, paths.files_in(ours))
    history = await trees.versions(spawn, folder, _one_by_one(snapshot), names, result.patches)
    history = history if with_blockers else history[-2:]
    if merges:
        return ours, await trees.merge(spawn, folder, ours, [history]), history
    return history[0], history[-1], history


async def _one_by_one(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk


def _require_unchanged(root: Path, copies: Path, changes: list[Change]) -> None:
    for name in (change.path for change in changes if change.kind != "added"):
        if not paths.is_same(root / name, copies / name):
            raise Conflict(
                f"{paths.shown(name)} was saved just now, so nothing was changed. Try again."
            )


def _refuse_links_that_leave(root: Path, new: Path, changes: list[Change]) -> None:
    changed = {change.path for change in changes}

    def target_of(name: str) -> str | None:
        """As the files will be."""
        is_new = not changed.isdisjoint([name, *paths.folders_of(name)])
        folder = new if is_new else root
        is_link = paths.file_on_the_way(folder, name) == name and (folder / name).is_symlink()
        return os.readlink(folder / name) if is_link else None  # noqa: PTH115

    def leaves(name: str) -> bool:
        reached: list[str] = []
        due = name.split("/")
        followed = 0
        while due and followed <= _MOST_LINKS:
            part = due.pop(0)
            if part == ".." and reached:
                reached.pop()
            elif part in ("", "."):
                continue
            elif not paths.is_safe(part):  # It is above the top, or in `.git`.
                return True
            elif (target := target_of("/".join([*reached, part]))) is None:
                reached.append(part)
            elif target.startswith("/"):
                return True
            else:
                due[:0] = target.split("/")
                followed += 1
        return False

    if links := [f"{n} -> {target_of(n)}" for n in changed if target_of(n) and leaves(n)]:
        named = paths.listed(links, len(links))
        raise Conflict(
            f"The patch makes links that lead out of your files: {named}.\n"
            "Nothing was changed. If you want them, add --allow-links."
        )
