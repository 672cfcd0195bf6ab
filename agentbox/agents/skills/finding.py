"""Finding the skills in a folder or a zip file, and reading their files."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from agentbox.api.agent_skills import MAIN_FILE, MAX_SKILL_BYTES, MAX_SKILL_FILES, SkillFile
from agentbox.errors import Invalid, TooLarge

MAX_DEPTH = 5
MAX_UNZIPPED_BYTES = 512 << 20
_NOT_PART_OF_ONE = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX", ".DS_Store", ".env"}


def skills_in(given: Path, stack: ExitStack) -> list[tuple[Path, Path]]:
    """Each skill's path as the operator knows it, and the folder to read."""
    if given.is_file() and given.name.lower() == MAIN_FILE.lower():
        given = given.parent
    root = given.resolve()
    if root.is_file():
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()), given.stem)
        _unzip(given, root)
    if not (found := list(_folders(root, MAX_DEPTH, set()))):
        raise Invalid(f"{given} holds no {MAIN_FILE}. Give a skill's folder, or one above it.")
    return [(given / folder.relative_to(root), folder) for folder in found]


def _unzip(file: Path, into: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNZIPPED_BYTES:
                raise TooLarge(
                    f"{file} holds over {MAX_UNZIPPED_BYTES >> 20} MiB. Unpack it first."
                )
            into.mkdir()
            for entry in archive.infolist():
                entry.filename = entry.filename.replace("\\", "/")  # As PowerShell writes them.
                if entry.filename:
                    archive.extract(entry, into)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise Invalid(
            f"{file} is no folder, {MAIN_FILE} or zip file that can be read. Give a skill's folder."
        ) from None


def _folders(folder: Path, depth: int, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, since installers link each skill's folder into place."""
    if folder.resolve() in seen or not os.access(folder, os.R_OK | os.X_OK):
        return
    seen.add(folder.resolve())
    entries = sorted(folder.iterdir())
    if any(entry.name.lower() == MAIN_FILE.lower() for entry in entries):
        yield folder
    elif depth:
        for entry in entries:
            if entry.is_dir() and entry.name not in _NOT_PART_OF_ONE:
                yield from _folders(entry, depth - 1, seen)


def files_of(folder: Path, warnings: list[str]) -> Iterator[SkillFile]:
    size = 0
    for count, path in enumerate(_paths(folder), start=1):
        # A downloaded skill could otherwise bring any file of the operator's to an agent.
        if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
            warnings.append(f"warning: {path} is left out, as it is no file within the skill.")
            continue
        size += path.stat().st_size
        if size > MAX_SKILL_BYTES or count > MAX_SKILL_FILES:
            raise TooLarge(
                f"A skill may hold {MAX_SKILL_BYTES >> 20} MiB in {MAX_SKILL_FILES} files. "
                "Take out what it does not need."
            )
        name = os.fsencode(path.relative_to(folder)).decode(errors="replace")
        yield SkillFile(name, path.read_bytes(), bool(path.stat().st_mode & 0o100))


def _paths(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name not in _NOT_PART_OF_ONE:
            yield from _paths(entry) if entry.is_dir() and not entry.is_symlink() else [entry]
