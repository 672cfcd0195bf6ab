"""Names that someone else chose, and moving the files that they name between folders."""

import filecmp
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, NamedTuple

REFUSED = 3
"""The exit code that stands for `Refused`."""
# Some file systems take each of these for `.git`.
_UNSAFE = re.compile(r"(^|/)(\.{0,2}|(\.git|git~1)[. ]*)(/|\Z)", re.IGNORECASE)


class Refused(Exception):
    """The fault is in the input."""


class Change(NamedTuple):
    path: str
    kind: Literal["added", "changed", "removed"]


def is_safe(name: str) -> bool:
    return not _UNSAFE.search(name)


def shown(name: str) -> str:
    """A name need not be UTF-8, but a record or a message must be."""
    return os.fsencode(name).decode(errors="replace")


def listed(names: Iterable[str], most: int = 10) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    plain = (name if name.isprintable() else repr(shown(name)) for name in ordered[:most])
    return ", ".join(plain) + rest


def split(listing: bytes) -> list[str]:
    """Names as git prints them with `-z`."""
    return [os.fsdecode(name) for name in listing.split(b"\0")[:-1]]


def joined(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def folders_of(name: str) -> list[str]:
    """From the top down."""
    parts = name.split("/")
    return ["/".join(parts[:n]) for n in range(1, len(parts))]


def files_in(root: Path, folder: str = "") -> Iterator[str]:
    """Each file and link, by its name from the root."""
    for found in list(os.scandir(root / folder)):
        name = f"{folder}/{found.name}" if folder else found.name
        if found.is_dir(follow_symlinks=False):
            yield from files_in(root, name)
        else:
            yield name


def file_on_the_way(root: Path, name: str) -> str | None:
    """The file or link with that name, or the one that stands where a folder of it would."""
    if not is_safe(name):
        raise Refused(f"{shown(name)!r:.200} leaves the tree")
    for lead in (*folders_of(name), name):
        try:
            if not stat.S_ISDIR((root / lead).lstat().st_mode):
                return lead
        except FileNotFoundError:
            break
    return None


def copy(names: Iterable[str], source: Path, target: Path) -> None:
    """Into a new folder, copy what stands at these names, or on the way to them."""
    target.mkdir(parents=True)
    for name in {found for name in names if (found := file_on_the_way(source, name))}:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, target / name, follow_symlinks=False)


def differences(old: Path, new: Path) -> list[Change]:
    before = set(files_in(old))
    after = set(files_in(new))
    changes = [Change(name, "removed") for name in before - after]
    changes += [Change(name, "added") for name in after - before]
    changes += [Change(n, "changed") for n in before & after if not is_same(old / n, new / n)]
    return sorted(changes)


def is_same(one: Path, other: Path) -> bool:
    """As git sees it: by kind, content and the right to run."""
    if one.is_symlink() or other.is_symlink():
        both = one.is_symlink() and other.is_symlink()
        return both and os.readlink(one) == os.readlink(other)  # noqa: PTH115
    if (one.stat().st_mode ^ other.stat().st_mode) & stat.S_IXUSR:
        return False
    filecmp.clear_cache()
    return filecmp.cmp(one, other, shallow=False)


def install(root: Path, changes: Collection[Change], source: Path) -> None:
    """Make these changes with the files in `source`: all of them, or none."""
    going = {change.path for change in changes if change.kind != "added"}
    coming = [change.path for change in changes if change.kind != "removed"]
    for name in coming:
        _require_room(root, name, going)
    # Beside the files, so that each step is a rename, and can be undone on a full disk.
    held = Path(tempfile.mkdtemp(prefix=".agentbox-", dir=root))
    with ExitStack() as undo:
        undo.callback(_remove_drafts, held)
        for number, name in enumerate(coming):
            _draft(source / name, held / f"new-{number}", root / name if name in going else None)
        for number, name in enumerate(going):
            _move(root / name, held / f"old-{number}", undo)
        for number, name in enumerate(coming):
            _make_way(root, name, undo)
            _move(held / f"new-{number}", root / name, undo)
        undo.pop_all()
    shutil.rmtree(held)
    for name in going.difference(coming):
        for lead in reversed(folders_of(name)):  # As git does, remove the folders left empty.
            with suppress(OSError):
                (root / lead).rmdir()


def _remove_drafts(held: Path) -> None:
    """An old file that could not be put back stays, and the error names its folder."""
    for path in held.iterdir():
        if path.name.startswith("new-"):
            path.unlink()
    held.rmdir()


def _require_room(root: Path, name: str, going: set[str]) -> None:
    if blocker := file_on_the_way(root, name):
        blockers = {blocker}
    else:
        blockers = set(files_in(root, name)) if (root / name).is_dir() else set()
    if kept := blockers - going:
        raise Refused(f"{shown(min(kept))} is in the way of {shown(name)}")


def _draft(source: Path, draft: Path, replaced: Path | None) -> None:
    """A file keeps who may read and write it. Only the right to run comes with the change."""
    shutil.copyfile(source, draft, follow_symlinks=False)
    if not source.is_symlink():
        model = replaced if replaced and not replaced.is_symlink() else draft
        mode = model.stat().st_mode & 0o666
        may_run = (mode & 0o444) >> 2 if source.stat().st_mode & stat.S_IXUSR else 0
        draft.chmod(mode | may_run)


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    source.rename(target)
    undo.callback(target.rename, source)


def _make_way(root: Path, name: str, undo: ExitStack) -> None:
    for folder in (root / lead for lead in folders_of(name)):
        if folder.is_symlink():  # Where case is ignored, another name can have put it there.
            raise Refused(f"{shown(name)} is behind a link")
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    if (root / name).is_dir() and not (root / name).is_symlink():
        for empty, _, _ in os.walk(root / name, topdown=False):
            Path(empty).rmdir()
            undo.callback(Path(empty).mkdir)
    if os.path.lexists(root / name):
        raise Refused(f"another file is in the way of {shown(name)}")
