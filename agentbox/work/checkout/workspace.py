"""A worker's folder: checking the input out as a repository, and finding all that changed in it."""

import os
import tempfile
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from agentbox.core.workspaces import SIDE_HOME
from agentbox.work.checkout import patches, paths, sources
from agentbox.work.checkout.archive import Entry, mode_of
from agentbox.work.checkout.objects import PACK, Pack, Stored, id_of, write_index
from agentbox.work.checkout.paths import Refused
from agentbox.work.checkout.repository import AUTHOR, EMAIL, Repository, own_repository
from agentbox.work.checkout.unpacking import unpack

_LISTING = ".git/agentbox-input"
_MARKS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})
"""A folder that holds one of these is a virtualenv or a cache, whatever its name."""
_SETTINGS = {
    ".claude": "/.claude/settings.local.json",
    ".config": "/.config/*/",
    ".local": "/.local/",
}
"""What programs leave in a workspace that is their `HOME`. A project may have such a folder too."""


class Original(Struct, array_like=True, gc=False):
    """A file of the snapshot, and how it stood on disk when it was checked out."""

    mode: int
    id: bytes
    inode: int = 0
    modified: int = 0
    changed: int = 0


Originals = dict[str, Original]


def check_out(tree: Path, snapshot: Iterable[Entry], inherited: bytes) -> None:
    """As a repository, since coding agents expect one."""
    repository = Repository(tree / ".git", tree)
    repository.start()
    with _packing(repository) as pack:
        unpack(map(pack.passing, _outside_home(snapshot)), tree)
    statuses = {name: os.lstat(f"{tree}/{name}") for name in pack.files}
    write_index(repository.folder / "index", pack.files, statuses)
    repository.git("fast-import", "--quiet", stdin=_first_commit(pack.files))
    unwanted = [f"/{SIDE_HOME}/", *sorted(_unwanted_names(pack.files) - _MARKS)]
    (repository.folder / "info/exclude").write_text("\n".join(unwanted + _settings(pack.files)))
    if inherited:
        changes = patches.apply(tree, inherited)
        repository.remove(name for name, kind in changes if kind == "removed")
        repository.add(name for name, kind in changes if kind != "removed")
        repository.git(
            "commit", "--quiet", "--allow-empty", "-m", "The accepted results of its blockers"
        )
    listing = {}
    for name, found in statuses.items():
        times = found.st_mtime_ns, found.st_ctime_ns
        listing[os.fsencode(name)] = Original(*pack.files[name], found.st_ino, *times)
    (tree / _LISTING).write_bytes(msgspec.msgpack.encode(listing))


def _outside_home(snapshot: Iterable[Entry]) -> Iterator[Entry]:
    return (entry for entry in snapshot if entry.name.partition("/")[0] != SIDE_HOME)


@contextmanager
def _packing(repository: Repository) -> Iterator[Pack]:
    path = repository.folder / PACK
    with path.with_suffix(".pack").open("x+b", buffering=1 << 18) as file:
        pack = Pack(file)
        pack.start()
        yield pack
        path.with_suffix(".idx").write_bytes(pack.finish())
    path.with_suffix(".keep").touch()  # So that `git gc` leaves it for `diff`.


def _first_commit(files: dict[str, Stored]) -> bytes:
    """In the language of git-fast-import(1), which writes all the folders to one pack."""
    message = "The task's input"
    start = f"commit refs/heads/main\ncommitter {AUTHOR} <{EMAIL}> 946684800 +0000\n"
    lines = [f"{start}data {len(message)}\n{message}\n"]
    for name, (mode, object_id) in files.items():
        quoted = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'M {mode:o} {object_id.hex()} "{quoted}"\n')
    return os.fsencode("".join(lines))


def diff(tree: Path, snapshot: Iterable[Entry], inherited: bytes, since: int) -> bytes:
    """How the tree differs from the input.

    With `since`, it is a person's own folder: a file that has not changed since that time is
    theirs, and no part of the work.
    """
    with own_repository(tree) as repository, tempfile.TemporaryDirectory() as scratch:
        originals = None if since else _as_checked_out(repository)
        if originals is None:
            originals = _stored(repository, snapshot)
        handed_on = patches.touched(inherited) if inherited else set()
        written, removed = _work(repository, originals, handed_on, since)
        concerned = (written | removed | handed_on) & originals.keys()
        rows = (f"{originals[n].mode:o} {originals[n].id.hex()}\t{n}" for n in concerned)
        repository.git("update-index", "-z", "--index-info", stdin=paths.joined(rows))
        posted = start = repository.write_tree()
        if inherited:
            repository.git("apply", "--cached", "--whitespace=nowarn", stdin=inherited)
            start = repository.write_tree()
            repository.git("read-tree", posted)
        repository.remove(removed)
        repository.add(written)
        if inherited and since:
            return _beside_inherited(repository, posted, start, Path(scratch))
        return repository.patch_since(start)


def _beside_inherited(repository: Repository, posted: str, start: str, scratch: Path) -> bytes:
    """A person's folder may lack the blockers' results, and that does not undo them."""
    versions = {"ours": repository.write_tree(), "posted": posted, "start": start}
    for name, tree in versions.items():
        (scratch / name).mkdir()
        repository.git("read-tree", tree)
        Repository(repository.folder, scratch / name).git("checkout-index", "--all")
    result = scratch / "ours"
    with suppress(Refused):  # The folder has them, and the work went on in the same lines.
        patches.merge_histories(result, [[scratch / "posted", scratch / "start"]], scratch / "both")
        result = scratch / "both"
    return patches.compare(scratch / "start", result)


def _as_checked_out(repository: Repository) -> Originals | None:
    """What `check_out` noted, if it is still there. A false note spoils only the patch."""
    theirs = [repository.tree / f".git/{PACK}{suffix}" for suffix in (".pack", ".idx")]
    path = repository.tree / _LISTING
    try:
        listing = msgspec.msgpack.decode(path.read_bytes(), type=dict[bytes, Original])
        noted_at = path.stat().st_ctime_ns
    except (OSError, msgspec.DecodeError):
        return None
    if not all(file.is_file() for file in theirs):
        return None
    for file in theirs:
        (repository.folder / PACK).with_name(file.name).symlink_to(file)
    for original in listing.values():
        if original.changed >= noted_at:  # An edit in the same tick of the clock would not show.
            original.changed = 0
    return {os.fsdecode(name): original for name, original in listing.items()}


def _stored(repository: Repository, snapshot: Iterable[Entry]) -> Originals:
    with _packing(repository) as pack:
        for entry in _outside_home(snapshot):
            deque(pack.passing(entry).content, maxlen=0)
    return {name: Original(*stored) for name, stored in pack.files.items()}


def _work(
    repository: Repository, originals: Originals, handed_on: set[str], since: int
) -> tuple[set[str], set[str]]:
    """The files that may have been written, and those that are gone."""
    known = originals.keys() | handed_on
    unwanted = _unwanted_names(known)
    kept_folders = {lead for name in known for lead in paths.folders_of(name)}
    found, passed_over = _walk(repository.tree, [""], unwanted, kept_folders)
    removed = originals.keys() - found.keys()
    # Unlike the time of modification, this one also moves when a file is renamed or copied.
    touched = {
        name
        for name, status in found.items()
        if status.st_ctime >= since and not _is_as_it_was(originals.get(name), status)
    }
    new = touched - known
    written = (touched & known) | (new - _ignored(repository, new, known, removed, since))
    # Whatever the rules say of its new name, a patch never holds just half of a move.
    if removed and since:
        written |= _copies(repository.tree, found.keys() - known, removed, originals)
    elif removed:
        others = found | _walk(repository.tree, passed_over, frozenset(), set())[0]
        written |= _moved(others, removed, originals)
    return written, removed


def _moved(others: dict[str, os.stat_result], removed: set[str], originals: Originals) -> set[str]:
    """A move keeps a file's inode. As a new file may get that too, its time or name must agree."""
    by_inode = {originals[name].inode: name for name in removed}
    return {
        name
        for name, status in others.items()
        if (old := by_inode.get(status.st_ino))
        and (originals[old].modified == status.st_mtime_ns or Path(old).name == Path(name).name)
    }


def _copies(tree: Path, others: set[str], removed: set[str], originals: Originals) -> set[str]:
    """Removed files that are now in another folder. Moving a folder dates none of its files."""
    ids = {(name.rpartition("/")[2], originals[name].id) for name in removed}
    names = {name for name, _ in ids}
    alike = (other for other in others if other.rpartition("/")[2] in names)
    return {other for other in alike if (other.rpartition("/")[2], id_of(tree / other)) in ids}


def _is_as_it_was(original: Original | None, status: os.stat_result) -> bool:
    now = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return original is not None and (original.inode, original.modified, original.changed) == now


def _unwanted_names(known: Iterable[str]) -> frozenset[str]:
    """A project that tracks such a folder has it as part of its source."""
    used = {part for name in known for part in name.split("/")}
    return (sources.DEPENDENCIES_AND_CACHES | _MARKS) - used


def _settings(known: Iterable[str]) -> list[str]:
    tops = {name.partition("/")[0] for name in known} - {".claude"}
    return [pattern for top, pattern in _SETTINGS.items() if top not in tops]


def _walk(
    tree: Path, folders: list[str], unwanted: frozenset[str], kept_folders: set[str]
) -> tuple[dict[str, os.stat_result], list[str]]:
    """The files and links, in nested repositories too, and the folders that it passed over."""
    files = {}
    passed_over = []
    due = list(folders)
    while due:
        folder = due.pop()
        try:
            inside = list(os.scandir(tree / folder))
        except PermissionError:
            if folder in kept_folders:  # Its files would look as if they had been removed.
                raise
            continue
        is_marked = any(one.name in _MARKS & unwanted for one in inside)
        if folder and is_marked and folder not in kept_folders:
            passed_over.append(folder)
            continue
        for one in inside:
            name = f"{folder}/{one.name}" if folder else one.name
            if one.name == ".git" or name == SIDE_HOME:
                continue
            if one.is_dir(follow_symlinks=False):
                (passed_over if one.name in unwanted else due).append(name)
            elif one.name not in unwanted and mode_of(status := one.stat(follow_symlinks=False)):
                files[name] = status
    return files, passed_over


def _ignored(
    repository: Repository, new: set[str], known: Collection[str], removed: set[str], since: int
) -> set[str]:
    """The new files that an ignore rule leaves out of the patch."""
    if not new:
        return set()
    own = repository.tree / ".git/info/exclude"
    rules = own.read_bytes() if since and own.is_file() else b""
    (repository.folder / "info/exclude").write_bytes(
        b"\n".join([rules, *map(str.encode, _settings(known))])
    )
    # A removed file's folder may now be a link, and git answers for no name behind one.
    gone = {name for name in removed if not paths.file_on_the_way(repository.tree, name)}
    asked = paths.joined(f"./{name}" for name in new | gone)  # Else a colon would start a pattern.
    done = repository.run("check-ignore", "--no-index", "--verbose", "-z", "--stdin", stdin=asked)
    if done.returncode > 1:
        raise Refused(done.stderr.decode(errors="replace"))
    fields = iter(paths.split(done.stdout))
    rule_of = {
        name.removeprefix("./"): (file, line)
        for file, line, pattern, name in zip(fields, fields, fields, fields, strict=True)
        if not pattern.startswith("!")
    }
    # The project tracked a file in spite of such a rule, and this may be its new name.
    plain = (name for name in gone if sources.DEPENDENCIES_AND_CACHES.isdisjoint(name.split("/")))
    overruled = {rule_of[name] for name in plain if name in rule_of}
    ignored = {name for name in new & rule_of.keys() if rule_of[name] not in overruled}
    shared = (name for name in ignored if rule_of[name][0].endswith(".gitignore"))
    wanted = {
        n for n in sources.among(known, shared) if not sources.may_be_private(repository.tree, n)
    }
    index = str(repository.tree / ".git/index")
    added = paths.split(repository.run("ls-files", "-z", GIT_INDEX_FILE=index).stdout)
    return ignored.difference(wanted, added)
