"""Taking a snapshot of the user's repository: which files go in it, and sending it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from agentbox.api.work_records import Artifact, Task
from agentbox.cli.work import files
from agentbox.cli.work.user_git import answer, git
from agentbox.client import Client
from agentbox.errors import Invalid, TooLarge, Unprocessable
from agentbox.work.checkout import archive, paths, sources

_SUBMODULE = "160000"
_NAME = re.compile(r"input-[0-9a-f]{12}\.tar\.gz")


@dataclass
class Contents:
    """Each is a set of names from the snapshot's top."""

    tracked: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    """The source files that go in it although git ignores them."""
    private: set[str] = field(default_factory=set)
    untracked: set[str] = field(default_factory=set)
    empty_submodules: set[str] = field(default_factory=set)

    @property
    def names(self) -> list[str]:
        return sorted(self.tracked | self.ignored)

    def notes(self) -> list[str]:
        every = {
            "Also taken, though git ignores them: {}. "
            "--leave-out keeps a file at home.": self.ignored,
            "Left out, as git ignores them and they may hold credentials: {}. "
            "`git add -f` takes one in.": self.private,
            "Left out, as git does not track them: {}. `git add` takes one in.": self.untracked,
            "Left out, as these submodules are not checked out: {}. "
            "Run `git submodule update --init --recursive`.": self.empty_submodules,
        }
        # Whatever leaves the machine is named, however much it is.
        return [
            text.format(paths.listed(names, len(names) if names is self.ignored else 10))
            for text, names in every.items()
            if names
        ]


def take(box: Client, repo: Path, leave_out: Sequence[str] = ()) -> tuple[Artifact, list[str]]:
    """Upload the files as they now are, committed or not. Also gives notes for the user."""
    root = repo.resolve()
    found = contents(root, leave_out)
    try:
        stored = files.upload_pieces(box, archive.pack(root, found.names))
    except paths.Refused as refusal:
        raise Invalid(
            f"Cannot take a snapshot: {refusal}. Try again, with --leave-out PATH or with a "
            "subfolder as --repo if it is too large."
        ) from None
    except (TooLarge, Unprocessable) as refusal:
        cure = "--leave-out FILE keeps a file at home, and so does `git rm --cached FILE`."
        raise type(refusal)(f"{refusal} {cure}") from None
    return replace(stored, name=_name(root)), found.notes()


def posted_from(task: Task) -> Path:
    """The folder of a task's snapshot, in the repository that we are in.

    For a snapshot that does not say where it was taken, it is the current folder.
    """
    here = Path.cwd()
    names = {one.name for one in task.artifacts if _NAME.fullmatch(one.name)}
    if not names:
        return here
    with suppress(Invalid):  # This is no repository.
        top = Path(answer(here, "rev-parse", "--show-toplevel"))
        common = _common_folder(top)
        tracked = paths.split(git(top, "ls-files", "-z"))
        above = {folder for name in tracked for folder in paths.folders_of(name)}
        for prefix in ("", answer(here, "rev-parse", "--show-prefix"), *above):
            if _name_of(common / prefix) in names:
                return top / prefix
    raise Invalid(
        f"The task was posted from another project than {here}, so nothing was changed. "
        "Run this in that project, or name the folder with --repo."
    )


def _name(root: Path) -> str:
    """The same for all worktrees of a repository. Only tasks whose names agree share results."""
    return _name_of(_common_folder(root) / answer(root, "rev-parse", "--show-prefix"))


def _common_folder(root: Path) -> Path:
    return (root / answer(root, "rev-parse", "--git-common-dir")).resolve()


def _name_of(place: Path) -> str:
    return f"input-{sha256(os.fsencode(place)).hexdigest()[:12]}.tar.gz"


def contents(root: Path, leave_out: Sequence[str] = ()) -> Contents:
    found = Contents()
    try:
        _add_repository(root, "", found)
        if not found.tracked:
            raise Invalid("git tracks no file there")
    except Invalid as why:
        has_its_cure = "\n" in str(why)  # git adds its own advice on further lines.
        cure = "" if has_its_cure else ". Run `git init` and `git add`."
        raise Invalid(f"Cannot take a snapshot of {root}: {why}{cure}") from None
    for pattern in leave_out:
        bare = os.path.normpath(pattern.strip().removeprefix(f"{root}/"))
        if not (matching := {name for name in found.names if _matches(name, bare)}):
            raise Invalid(f"--leave-out {pattern} matches no file. Give it as a path from {root}.")
        found.tracked -= matching
        found.ignored -= matching
    return found


def _matches(name: str, pattern: str) -> bool:
    return any(
        one == pattern or fnmatchcase(one, pattern) for one in (*paths.folders_of(name), name)
    )


def _add_repository(folder: Path, prefix: str, found: Contents) -> None:
    """Its own files, and those of its submodules."""

    def listing(*options: str) -> list[str]:
        return paths.split(git(folder, "ls-files", "-z", *options))

    @cache
    def is_real(parent: str) -> bool:
        """A tracked folder may have become a link, which could lead anywhere."""
        path = folder / parent
        return not parent or (is_real(parent.rpartition("/")[0]) and not path.is_symlink())

    tracked = set()
    for row in listing("--stage"):
        name = row.partition("\t")[2]
        if not is_real(name.rpartition("/")[0]):
            continue
        if not (row.startswith(_SUBMODULE) and is_real(name)):
            tracked.add(name)
        elif (folder / name / ".git").exists():
            _add_repository(folder / name, f"{prefix}{name}/", found)
        else:
            found.empty_submodules.add(prefix + name)
    found.tracked |= {prefix + name for name in tracked if os.path.lexists(f"{folder}/{name}")}

    # A person's own exclude files name what is theirs, so only the project's are looked at.
    ignored = listing("--others", "--directory", "--ignored", "--exclude-per-directory=.gitignore")
    for name in sources.among(tracked, ignored, built=True):
        (found.private if sources.may_be_private(folder, name) else found.ignored).add(
            prefix + name
        )
    untracked = listing("--others", "--directory", "--no-empty-directory", "--exclude-standard")
    found.untracked |= {prefix + name for name in untracked}
