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
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from agentbox.runtime.workspaces import SIDE_HOME

MAX_TREE_BYTES, MAX_TREE_FILES = 1 << 30, 200_000
REFUSED = 3
"""The exit code when the fault is in the input."""
TESTS = (
    *(
        "tests",
        "test",
        "test_*.py",
        "*_test.py",
        "conftest.py",
        "__tests__",
        "*.test.*",
        "*.spec.*",
    ),
    *("*_test.go", "pyproject.toml", "setup.cfg", "tox.ini", "package.json"),
    # These would stand in for pytest, configure it, or be loaded by it.
    *("pytest", "_pytest", "pytest.*", ".pytest.*", "*customize.py", "*.dist-info", "*.egg-info"),
)
_LITTER = (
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
    size, into = 0, into.resolve()
    try:
        with tarfile.open(fileobj=io.BytesIO(snapshot), mode="r|gz") as archive:
            for count, member in enumerate(archive):
                if (size := size + member.size) > MAX_TREE_BYTES or count >= MAX_TREE_FILES:
                    raise Refused("the snapshot unpacks to over 1 GiB or 200,000 files")
                in_git = ".git" in member.name.lower().split("/")
                if not in_git and (member.isfile() or member.issym()):
                    _extract(archive, member, into)
    except (tarfile.TarError, EOFError) as error:
        raise Refused(f"the snapshot is no valid tar.gz: {error}") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, into: Path) -> None:
    """tarfile's own filters came with Python 3.11.4, and Debian 12 has 3.11.2."""
    path = into / member.name
    inside = into in path.parents and ".." not in path.parts
    if not inside or os.path.realpath(path.parent) != str(path.parent):
        raise Refused(f"the snapshot's {member.name!r:.200} leaves the tree, or is behind a link")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
    elif content := archive.extractfile(member):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(0o755 if member.mode & 0o100 else 0o644)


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


def diff(tree: Path, snapshot: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as original:
        unpack(snapshot, Path(original))
        with _tracking(Path(original)) as (repository, base):
            git(tree, repository, "add", "--all")
            return git(tree, repository, "diff", "--cached", "--binary", "--no-renames", base)


def check_out(tree: Path, snapshot: bytes) -> None:
    """As a repository with one commit, since coding agents expect one."""
    unpack(snapshot, tree)
    _start(tree, repository := tree / ".git")
    _add_everything(tree, repository)
    git(tree, repository, "config", "user.name", "agentbox")
    git(tree, repository, "config", "user.email", "agentbox@localhost")
    git(tree, repository, "rm", "-rq", "--cached", "--ignore-unmatch", SIDE_HOME)
    git(tree, repository, "commit", "--quiet", "--allow-empty", "--message", "The task's input")


@contextmanager
def own_repository(tree: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        _start(tree, Path(folder))
        yield Path(folder)


@contextmanager
def _tracking(tree: Path) -> Iterator[tuple[Path, str]]:
    with own_repository(tree) as repository:
        _add_everything(tree, repository)
        yield repository, git(tree, repository, "write-tree").decode().strip()


def _start(tree: Path, repository: Path) -> None:
    git(tree, repository, "init", "--quiet", "--template=")
    (info := repository / "info").mkdir()
    (info / "attributes").write_text("* -text -ident -filter !diff !working-tree-encoding\n")
    (info / "exclude").write_text("\n".join(_LITTER))


def _add_everything(tree: Path, repository: Path) -> None:
    git(tree, repository, "-c", "core.compression=0", "add", "--all", "--force")


def main(verb: str) -> None:
    tree, given = Path.cwd(), sys.stdin.buffer.read()
    verbs = {"unpack": lambda: unpack(given, tree), "check-out": lambda: check_out(tree, given)}
    finders = {"apply": lambda: apply(tree, given), "diff": lambda: diff(tree, given)}
    try:
        sys.stdout.buffer.write((verbs | finders)[verb]() or b"")
    except (Refused, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, Refused) else 1)


if __name__ == "__main__":
    main(sys.argv[1])
