"""Applying a patch, and merging one three ways. git sees only copies of the files that it names."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from agentbox.work.checkout import paths
from agentbox.work.checkout.archive import Entry
from agentbox.work.checkout.paths import Change, Refused, files_in, folders_of
from agentbox.work.checkout.repository import Repository, own_repository
from agentbox.work.checkout.unpacking import unpack

_SUBMODULE = re.compile(rb"^(new file mode|new mode|index \S+) 160000\r?$", re.MULTILINE)
_CAUSES = {
    "13": "the patch changes {}, which your side has renamed or removed",
    "12": "the patch renames or removes {}, which your side has changed",
    "23": "both sides added {}",
}


def touched(patch: bytes) -> set[str]:
    """The paths that a patch names. Reversed, it names what it renames."""
    with tempfile.TemporaryDirectory() as empty, own_repository(Path(empty)) as repository:
        rows = repository.git("apply", "--numstat", "-z", stdin=patch)
        rows += repository.git("apply", "--numstat", "-z", "--reverse", stdin=patch)
    return {row.split("\t", 2)[2] for row in paths.split(rows)}


def apply(tree: Path, patch: bytes, only: Collection[str] | None = None) -> list[Change]:
    """Gives all of the patch's changes, even if `only` some are made."""
    if _SUBMODULE.search(patch):
        raise Refused("it names the commit of a nested repository, and not its files")
    names = touched(patch)
    with tempfile.TemporaryDirectory() as scratch:
        before = Path(scratch, "before")
        after = Path(scratch, "after")
        paths.copy(names, tree, before)
        after.mkdir()
        with own_repository(after) as repository:
            # Applied to files, a patch that puts a folder in a link's place trips on the link.
            Repository(repository.folder, before).add(files_in(before))
            repository.git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            repository.git("checkout-index", "--all")
        changes = paths.differences(before, after)
        chosen = [one for one in changes if only is None or paths.shown(one.path) in only]
        paths.install(tree, chosen, after)
    return changes


def write_versions(
    folder: Path, snapshot: Iterable[Entry], names: Collection[str], patches: Sequence[bytes]
) -> None:
    """These files as the snapshot has them, in `0`, and after each patch, in `1` and so on."""
    wanted = {*names, *(lead for name in names for lead in folders_of(name))}
    (folder / "0").mkdir()
    unpack((entry for entry in snapshot if entry.name in wanted), folder / "0")
    for number, patch in enumerate(patches, start=1):
        version = folder / str(number)
        shutil.copytree(folder / str(number - 1), version, symlinks=True)
        apply(version, patch)


def merge_histories(ours: Path, histories: Iterable[Sequence[Path]], into: Path) -> None:
    """Bring in each history's changes. A history is the versions of some files, in order."""
    with tempfile.TemporaryDirectory() as scratch:
        merged: list[tuple[Path, Path]] = []
        for history in histories:
            steps = list(pairwise(history))
            # The last step may have rewritten the others' lines, so they would no longer fit.
            if len(steps) > 1 and _has(ours, *steps[-1], scratch):
                continue
            for step in steps:
                if not any(_is_same_step(step, other) for other in merged):
                    ours = _merge(ours, *step, scratch)
                    merged.append(step)
        shutil.copytree(ours, into, symlinks=True)


def _is_same_step(one: tuple[Path, Path], other: tuple[Path, Path]) -> bool:
    return not any(map(paths.differences, one, other))


def _has(ours: Path, base: Path, theirs: Path, scratch: str) -> bool:
    try:
        return not paths.differences(ours, _merge(ours, base, theirs, scratch))
    except Refused:
        return False


def _merge(ours: Path, base: Path, theirs: Path, scratch: str) -> Path:
    """Gives a new folder. Raises `Refused` with the files that conflict."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    ours, base, theirs = (
        shutil.copytree(source, folder / name, symlinks=True)
        for name, source in (("ours", ours), ("base", base), ("theirs", theirs))
    )
    for change in paths.differences(base, theirs):
        if change.kind == "changed" and paths.file_on_the_way(ours, change.path) == change.path:
            _match_line_ends(ours / change.path, base / change.path, theirs / change.path)
    with own_repository(ours) as repository:
        start = _commit(repository, base)
        other = _commit(repository, theirs, "-p", start)
        repository.git("update-ref", "HEAD", _commit(repository, ours, "-p", start))
        # git sees only some of each folder's files, so it cannot tell that a folder has moved.
        done = repository.run("-c", "merge.directoryRenames=false", "merge", "--no-edit", other)
        if done.returncode:
            rows = paths.split(repository.git("ls-files", "--unmerged", "-z"))
            raise Refused(_conflicts(rows) or done.stderr.decode(errors="replace"))
    return ours


def _conflicts(unmerged: Iterable[str]) -> str:
    """In words. git lists each file once for each version that has it: 1 base, 2 ours, 3 theirs."""
    versions: dict[str, str] = defaultdict(str)
    for row in unmerged:
        facts, _, name = row.partition("\t")
        versions[name] += facts[-1]
    by_cause = defaultdict(list)
    for name, present in versions.items():
        by_cause[_CAUSES.get(present, "both sides changed {}")].append(name)
    return "; ".join(cause.format(paths.listed(names)) for cause, names in by_cause.items())


def _commit(repository: Repository, tree: Path, *parents: str) -> str:
    there = Repository(repository.folder, tree)
    there.git("read-tree", "--empty")
    there.add(files_in(tree))
    return there.git("commit-tree", "-m", tree.name, *parents, there.write_tree()).decode().strip()


def _match_line_ends(ours: Path, base: Path, theirs: Path) -> None:
    """Two check-outs of one commit may differ in their line ends, which is no edit."""
    if any(path.is_symlink() for path in (ours, base, theirs)) or paths.is_same(ours, theirs):
        return
    wanted = _line_end(ours.read_bytes())
    found = _line_end(base.read_bytes())
    if wanted and found and wanted != found:
        for path in (base, theirs):
            path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", wanted))


def _line_end(data: bytes) -> bytes | None:
    """That of a text whose lines all end alike."""
    if b"\0" in data or b"\n" not in data:
        return None
    return {0: b"\n", data.count(b"\n"): b"\r\n"}.get(data.count(b"\r\n"))


def compare(old: Path, new: Path) -> bytes:
    """The patch that leads from one folder's files to the other's."""
    with own_repository(new) as repository:
        start = _commit(repository, old)
        _commit(repository, new)
        return repository.patch_since(start)
