"""What a program needs to read in order to start, wherever it was installed."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_INTERPRETER_DEPTH = 3


def locate(program: str) -> Path | None:
    found = shutil.which(Path(program).expanduser())
    return Path(found).absolute() if found else None


def is_file(word: str) -> bool:
    """Whether a word of a command line, which may be any text, is a file's full path."""
    with suppress(OSError):
        return word.startswith("/") and Path(word).is_file()
    return False


def needs(program: Path, depth: int = _INTERPRETER_DEPTH) -> Iterator[Path]:
    """The program, the package or environment that it belongs to, and its interpreter's too."""
    real = program.resolve()
    yield program
    yield real
    yield from [folder for folder in real.parents if folder.name == "node_modules"][-1:]
    if ((environment := program.parent.parent) / "pyvenv.cfg").exists():
        yield environment
    # The libraries of an installed runtime, as under pyenv, nvm or conda.
    if real.parent.name == "bin" and (libraries := real.parent.with_name("lib")).is_dir():
        yield libraries
    if depth and (interpreter := _interpreter(real)):
        yield from needs(interpreter, depth - 1)


def search_path(program: Path) -> list[str]:
    """The folders in which a script's `#!/usr/bin/env` line finds what it finds outside."""
    interpreter = _interpreter(program.resolve())
    return [str(interpreter.parent)] if interpreter else []


def _interpreter(script: Path) -> Path | None:
    with script.open("rb") as file:
        line = file.readline(512).decode(errors="replace")
    words = [word for word in line[2:].split() if not word.startswith("-")]
    names = [word for word in words if Path(word).name != "env"]
    return locate(names[0]) if line.startswith("#!") and names else None
