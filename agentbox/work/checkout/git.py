"""Trees of files: unpacking a snapshot, applying a patch, and finding what changed.

The box runs this as a program in the sandbox, on the working directory. git is always given a
repository of our own, so that nothing in the tree can configure it.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from agentbox.core.workspaces import SIDE_HOME

MAX_TREE_BYTES = 1 << 30
MAX_TREE_FILES = 200_000
REFUSED = 3
"""The exit code when the fault is in the input."""
TESTS = (
    *("tests", "test", "test_*.py", "*_test.py", "conftest.py"),
    *("__tests__", "*.test.*", "*.spec.*", "*_test.go"),
    *("pyproject.toml", "setup.cfg", "tox.ini", "package.json"),
    # These would stand in for pytest, configure it, or be loaded by it.
    *("pytest", "_pytest", "pytest.*", ".pytest.*", "*customize.py", "*.dist-info", "*.egg-info"),
)
_NOT_WORK = (
    *(f"/{SIDE_HOME}/", "__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/"),
    *("/.cache/", "/.config/", "/.local/", "/.ipython/", "/.venv/", "node_modules/"),
    *("/.claude/", "/.codex/", "/.pi/", "/.agents/", "/.mcp.json"),
)


class Refused(Exception):
    pass


def protects(patterns: Iterable[str], path: str) -> bool:
    """A pattern with a slash inside starts at the top; any other matches a name at any depth."""
    parts = PurePosixPath(path).parts
    leads = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    for pattern in (pattern.rstrip("/") for pattern in patterns):
        names = leads if "/" in pattern else parts
        bare = pattern.removeprefix("./").lstrip("/")
        if any(name == bare or fnmatchcase(name, bare) for name in names):
            return True
    return False


def unpack(snapshot: bytes, into: Path) -> None:
    if not snapshot:
        return
    size = 0
    into = into.resolve()
    try:
        with tarfile.open(fileobj=io.BytesIO(snapshot), mode="r|gz") as archive:
            for count, member in enumerate(archive):
                size += member.size
                if size > MAX_TREE_BYTES or count >= MAX_TREE_FILES:
                    raise Refused("the snapshot unpacks to over 1 GiB or 200,000 files")
                in_git = ".git" in member.name.lower().split("/")
                if not in_git and (member.isfile() or member.issym()):
                    _extract(archive, member, into)
    except (tarfile.TarError, EOFError) as error:
        raise Refused(f"the snapshot is no valid tar.gz: {error}") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, into: Path) -> None:
    """tarfile's own filters came with Python 3.11.4, and Debian 12 has 3.11.2."""
    path = place(into, member.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
    elif content := archive.extractfile(member):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(0o755 if member.mode & 0o100 else 0o644)


def place(tree: Path, name: str) -> Path:
    """Where a name that someone else chose lies in a tree."""
    path = tree / name
    inside = tree in path.parents and {"..", ".git"}.isdisjoint(name.lower().split("/"))
    if not inside or os.path.realpath(path.parent) != str(path.parent):
        raise Refused(f"{name!r:.200} leaves the tree, or is behind a link")
    return path


def git(tree: Path, repository: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    env = {"PATH": os.environ.get("PATH", os.defpath)}
    env |= {"GIT_DIR": str(repository), "GIT_WORK_TREE": str(tree)}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=tree, env=env, input=stdin, capture_output=True)
    if done.returncode:
        raise Refused(done.stderr.decode(errors="replace").strip())
    return done.stdout


def apply(tree: Path, patch: bytes) -> bytes:
    """Gives the paths that changed, each ended by a NUL."""
    with _tracking(tree) as (repository, base):
        git(tree, repository, "apply", "--index", "--whitespace=nowarn", stdin=patch)
        return git(tree, repository, "diff", "--cached", "--name-only", "--no-renames", "-z", base)


def fit(tree: Path, patch: bytes) -> bytes:
    """Apply a patch. Gives nothing if the files already have it."""
    with _own_repository(tree) as repository:
        try:
            git(tree, repository, "apply", "--whitespace=nowarn", stdin=patch)
        except Refused:
            with suppress(Refused):
                git(tree, repository, "apply", "--reverse", "--check", stdin=patch)
                return b""
            raise
    return b"applied"


def touched(tree: Path, patch: bytes) -> bytes:
    """The paths that a patch names, each ended by a NUL. Reversed, it names what it renames."""
    with _own_repository(tree) as repository:
        rows = git(tree, repository, "apply", "--numstat", "-z", stdin=patch)
        rows += git(tree, repository, "apply", "--numstat", "-z", "--reverse", stdin=patch)
    names = {row.split(b"\t", 2)[2] for row in rows.split(b"\0")[:-1]}
    return b"".join(name + b"\0" for name in sorted(names))


def pack_touched(tree: Path, patch: bytes) -> bytes:
    """The files that a patch names, as they now are, as a tar.gz."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name in paths_in(touched(tree, patch)):
            if (tree / name).is_file():
                archive.add(tree / name, name)
    return packed.getvalue()


def paths_in(listing: bytes) -> list[str]:
    return [os.fsdecode(name) for name in listing.split(b"\0")[:-1]]


def diff(tree: Path, snapshot: bytes, since: int) -> bytes:
    """A file that has not changed `since` that time is its owner's, and no part of the work."""
    with tempfile.TemporaryDirectory() as original:
        unpack(snapshot, Path(original))
        with _tracking(Path(original)) as (repository, base):
            git(tree, repository, "add", "--all")
            if since:
                _unstage_older(tree, repository, base, since)
            return git(tree, repository, "diff", "--cached", "--binary", "--no-renames", base)


def _unstage_older(tree: Path, repository: Path, base: str, since: int) -> None:
    present = ("diff", "--cached", "--name-only", "--no-renames", "--diff-filter=d", "-z", base)
    changed = paths_in(git(tree, repository, *present))
    # Unlike the time of modification, this one also moves when a file is renamed or copied.
    if older := [name for name in changed if (tree / name).lstat().st_ctime < since]:
        reset = ("reset", "--quiet", base, "--pathspec-from-file=-", "--pathspec-file-nul")
        names = b"\0".join(map(os.fsencode, older))
        git(tree, repository, "--literal-pathspecs", *reset, stdin=names)


def check_out(tree: Path, snapshot: bytes) -> None:
    """As a repository with one commit, since coding agents expect one."""
    unpack(snapshot, tree)
    repository = tree / ".git"
    _start(tree, repository)
    _add_everything(tree, repository)
    git(tree, repository, "config", "user.name", "agentbox")
    git(tree, repository, "config", "user.email", "agentbox@localhost")
    git(tree, repository, "rm", "-rq", "--cached", "--ignore-unmatch", SIDE_HOME)
    git(tree, repository, "commit", "--quiet", "--allow-empty", "--message", "The task's input")


@contextmanager
def _own_repository(tree: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        _start(tree, Path(folder))
        yield Path(folder)


@contextmanager
def _tracking(tree: Path) -> Iterator[tuple[Path, str]]:
    with _own_repository(tree) as repository:
        _add_everything(tree, repository)
        yield repository, git(tree, repository, "write-tree").decode().strip()


def _start(tree: Path, repository: Path) -> None:
    git(tree, repository, "init", "--quiet", "--template=")
    info = repository / "info"
    info.mkdir()
    (info / "attributes").write_text("* -text -ident -filter !diff !working-tree-encoding\n")
    (info / "exclude").write_text("\n".join(_NOT_WORK))


def _add_everything(tree: Path, repository: Path) -> None:
    git(tree, repository, "-c", "core.compression=0", "add", "--all", "--force")


def main(verb: str, since: str = "0") -> None:
    tree = Path.cwd()
    given = sys.stdin.buffer.read()
    verbs: dict[str, Callable[[], bytes | None]] = {
        "unpack": lambda: unpack(given, tree),
        "check-out": lambda: check_out(tree, given),
        "apply": lambda: apply(tree, given),
        "fit": lambda: fit(tree, given),
        "touched": lambda: touched(tree, given),
        "pack-touched": lambda: pack_touched(tree, given),
        "diff": lambda: diff(tree, given, int(since)),
    }
    try:
        sys.stdout.buffer.write(verbs[verb]() or b"")
    except (Refused, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, Refused) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
