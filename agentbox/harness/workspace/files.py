"""Reading and editing workspace files from outside the sandbox.

The workspace's code can swap any name for a link at any moment. So a path is opened first, the
place that was really reached is checked, and all later steps go through that descriptor.
"""

import contextlib
import os
import re
import secrets
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentbox.api.harness import MAX_VIEW_LINES, AciEditFile, AciViewFile, FileEdit, FileView
from agentbox.clip import clip
from agentbox.errors import Forbidden, Invalid, NotFound, TooLarge
from agentbox.home import sync
from agentbox.sandbox.supervisor.paths import runtime_paths
from agentbox.sandbox.supervisor.plan import changeable_in, within

MAX_FILE_BYTES = 16 << 20
CONTEXT_LINES = 3
BOM = b"\xef\xbb\xbf"

_LINES = re.compile(rb"[^\n]*\n|[^\n]+")


@dataclass
class Workspace:
    root: Path
    home: Path

    def view(self, wanted: AciViewFile) -> FileView:
        with _explained(wanted.path):
            lines = _LINES.findall(self._read(self._locate(wanted.path))[0].removeprefix(BOM))
        end = wanted.start_line - 1 + min(wanted.max_lines, MAX_VIEW_LINES)
        content = _text(lines[wanted.start_line - 1 : end])
        shown = clip(content)
        return FileView(shown, len(lines), truncated=end < len(lines) or shown != content)

    def edit(self, wanted: AciEditFile) -> FileEdit:
        start = wanted.start_line - 1
        end = wanted.end_line
        with _explained(wanted.path):
            path = self._locate(wanted.path)
            new_file = (start, end) == (0, 0) and not os.path.lexists(path)
            old, mode = (b"", 0o644) if new_file else self._read(path)
            lines = _LINES.findall(old.removeprefix(BOM))
            if not start <= end <= len(lines):
                return FileEdit("", "oob", len(lines))
            newline = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
            added = [
                line.removesuffix(b"\n").removesuffix(b"\r") + newline
                for line in _LINES.findall(wanted.replacement.encode())
            ]
            before = lines[:start]
            after = lines[end:]
            if added and before and not before[-1].endswith(b"\n"):
                before[-1] += newline
            mark = BOM if old.startswith(BOM) else b""
            self._write(path, b"".join([mark, *before, *added, *after]), mode)
        diff = _diff(wanted.path, before, lines[start:end], added, after)
        return FileEdit(diff, "ok", len(before) + len(added) + len(after))

    def _locate(self, name: str) -> Path:
        return self._checked(Path(os.path.realpath(self.root / name)))

    def _check_changeable(self, path: Path) -> None:
        runtime = [Path(name) for name in runtime_paths(network=False)]
        if not within(path, changeable_in(self.root, self.home, runtime)):
            raise Forbidden(
                "That would change the box's own code, or a folder that holds it or the box's "
                "home. Use another folder."
            )

    def _checked(self, path: Path) -> Path:
        home_is_inside = self.home.is_relative_to(self.root)
        if not path.is_relative_to(self.root) or (
            home_is_inside and path.is_relative_to(self.home)
        ):
            raise Forbidden("That path leads out of your workspace. Name a file inside it.")
        return path

    @contextlib.contextmanager
    def _pinned(self, path: Path) -> Iterator[Path]:
        """A name for the file that no later change to the workspace can redirect."""
        fd = os.open(path, os.O_PATH)
        try:
            pinned = Path(f"/proc/self/fd/{fd}")
            self._checked(pinned.readlink())
            yield pinned
        finally:
            os.close(fd)

    def _read(self, path: Path) -> tuple[bytes, int]:
        with self._pinned(path) as file:
            if not stat.S_ISREG(mode := file.stat().st_mode):
                raise Invalid("That is not a plain file. List folders with os.listdir in a cell.")
            with file.open("rb") as opened:
                data = opened.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise TooLarge(f"That file is over {MAX_FILE_BYTES >> 20} MiB. Work on it in a cell.")
        if b"\0" in data:
            raise Invalid("That file is binary or UTF-16, not UTF-8 text. Work on it in a cell.")
        return data, mode & 0o777

    def _write(self, path: Path, data: bytes, mode: int) -> None:
        for missing in reversed([folder for folder in path.parents if not folder.exists()]):
            with self._pinned(missing.parent) as parent:
                self._check_changeable(parent.readlink() / missing.name)
                (parent / missing.name).mkdir(exist_ok=True)
        with self._pinned(path.parent) as folder:
            self._check_changeable(folder.readlink() / path.name)
            draft = folder / f".edit-{secrets.token_hex(8)}"
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fchmod(file.fileno(), mode)
                    os.fsync(file.fileno())
                draft.replace(folder / path.name)
            finally:
                draft.unlink(missing_ok=True)
            sync(folder)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    if "\0" in name:
        raise Invalid("A path cannot contain a NUL character.")
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"Your workspace has no file {name!r:.200}.") from None
    except OSError as error:
        raise Invalid(f"Cannot use {name!r:.200}: {error.strerror}.") from None


def _text(lines: list[bytes]) -> str:
    return b"".join(lines).decode(errors="replace").replace("\r\n", "\n")


def _diff(
    name: str, before: list[bytes], removed: list[bytes], added: list[bytes], after: list[bytes]
) -> str:
    above = before[-CONTEXT_LINES:]
    below = after[:CONTEXT_LINES]
    first = len(before) - len(above) + 1
    context = len(above) + len(below)
    old = context + len(removed)
    new = context + len(added)
    hunk = [
        sign + line.removesuffix(b"\n") + b"\n"
        for sign, lines in ((b" ", above), (b"-", removed), (b"+", added), (b" ", below))
        for line in lines
    ]
    ranges = f"-{first if old else 0},{old} +{first if new else 0},{new}"
    return clip(f"--- a/{name}\n+++ b/{name}\n@@ {ranges} @@\n{_text(hunk)}")
