"""What a program needs to read in order to start, wherever it was installed."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_INTERPRETER_DEPTH = 3
# A virtual environment, a conda environment, and a runtime as nvm, pyenv or uv unpack it.
_MARKS_OF_A_PREFIX = ("pyvenv.cfg", "conda-meta", "include")
# Never the whole prefix: `python -m venv .` makes one of a project.
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg")


def locate(program: str) -> Path | None:
    found = shutil.which(Path(program).expanduser())
    return Path(found).absolute() if found else None


def is_file(word: str) -> bool:
    """Whether a word of a command line, which may be any text, is a file's full path."""
    with suppress(OSError):
        return word.startswith("/") and Path(word).is_file()
    return False


def needs(program: Path, depth: int = _INTERPRETER_DEPTH) -> Iterator[Path]:
    """The program, the packages or environment that it belongs to, and its interpreter's too."""
    real = program.resolve()
    yield from [folder for folder in real.parents if folder.name == "node_modules"][-1:]
    for file in (program, real):
        yield file
        if file.parent.name == "bin" and _is_prefix(prefix := file.parent.parent):
            yield from (prefix / part for part in _PARTS_OF_A_PREFIX)
    if depth and (interpreter := _interpreter(program)):
        yield from needs(interpreter, depth - 1)


def search_path(program: Path) -> list[str]:
    """The folders in which a script's `#!/usr/bin/env` line finds its interpreter."""
    interpreter = _interpreter(program)
    return [str(interpreter.parent)] if interpreter else []


def command(program: Path, path: str) -> list[str]:
    """A script keeps its own interpreter where a project's comes first on the PATH."""
    own = _interpreter(program)
    first = own and shutil.which(own.name, path=path)
    return [str(own), str(program)] if first and Path(first) != own else [str(program)]


def _is_prefix(folder: Path) -> bool:
    """A user's ~/bin and ~/.local/bin hold their own scripts, and belong to no one installation."""
    home = Path.home().resolve()
    personal = folder.resolve() in (home, home / ".local")
    return not personal and any((folder / mark).exists() for mark in _MARKS_OF_A_PREFIX)


def _interpreter(script: Path) -> Path | None:
    line = ""
    with suppress(OSError), script.open("rb") as file:  # A program may be executable only.
        line = file.readline(512).decode(errors="replace")
    words = [word for word in line[2:].split() if not word.startswith("-") and "=" not in word]
    names = [word for word in words if Path(word).name != "env"]
    if not line.startswith("#!") or not names or "\0" in line:
        return None
    # The Node that installed a package lies beside it, and the first on PATH may be older.
    return locate(str(script.parent / names[0])) or locate(names[0])
