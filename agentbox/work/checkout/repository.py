"""Running git on a tree of files, with a repository of our own, which the tree cannot configure."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentbox.work.checkout.paths import Refused, joined

AUTHOR = "agentbox"
EMAIL = "agentbox@localhost"
_SETTINGS = f"[user]\nname = {AUTHOR}\nemail = {EMAIL}\n[core]\nprotectNTFS = false\n"
_BYTES_AS_THEY_ARE = "* -text -ident -filter !diff !merge !working-tree-encoding\n"
_MISREAD = re.compile(rb"^diff --git a/(?=.* /)(.*) b/\1$", re.MULTILINE)
"""If a folder's name ends in a space, `git apply` 2.39 can read the header only with quotes."""


@dataclass(frozen=True)
class Repository:
    folder: Path
    tree: Path

    def start(self) -> None:
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        with (self.folder / "config").open("a") as settings:
            settings.write(_SETTINGS)
        (self.folder / "info").mkdir()
        (self.folder / "info/attributes").write_text(_BYTES_AS_THEY_ARE)

    def run(
        self, *words: str, stdin: bytes = b"", **env: str
    ) -> subprocess.CompletedProcess[bytes]:
        env |= {"PATH": os.environ.get("PATH", os.defpath)}
        env |= {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(self.tree)}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *words]
        return subprocess.run(command, cwd=self.tree, env=env, input=stdin, capture_output=True)

    def git(self, *words: str, stdin: bytes = b"") -> bytes:
        done = self.run(*words, stdin=stdin)
        complaint = done.stderr.decode(errors="replace").strip()
        if done.returncode or "Ignoring path" in complaint:  # It goes on without such a file.
            raise Refused(complaint.replace("Ignoring path", "git cannot hold"))
        return done.stdout

    def add(self, names: Iterable[str]) -> None:
        """Unlike `git add`, this heeds no ignore file, and looks inside nested repositories."""
        self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=joined(names))

    def remove(self, names: Iterable[str]) -> None:
        self.git("update-index", "--force-remove", "-z", "--stdin", stdin=joined(names))

    def write_tree(self) -> str:
        return self.git("write-tree").decode().strip()

    def patch_since(self, tree: str) -> bytes:
        patch = self.git("diff", "--cached", "--binary", "--no-renames", tree)
        return _MISREAD.sub(rb'diff --git "a/\1" "b/\1"', patch)


@contextmanager
def own_repository(tree: Path) -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder), tree)
        repository.start()
        yield repository
