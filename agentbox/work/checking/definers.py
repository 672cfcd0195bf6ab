"""The files of a tree that say what a command runs: its scripts, and theirs in turn."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agentbox.work.checking import files

_LONGEST_SCRIPT_BYTES = 1 << 20
_MOST_STEPS = 10_000
_SHELLS = ("sh", "bash", "dash", "zsh", "source", ".")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|perl|ruby|php|lua|\$[({]?\w+[)}]?")
_WRAPPERS = {"env", "exec", "time", "nice", "npx", "uv", "poetry", "run", "if", "then", "do", "!"}
_MAKEFILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn")
_RULE = re.compile(r"^([^\s:=#][^:=\n]*):(?!=)(.*)\n((?:[ \t].*\n|\n)*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\w+=")

Read = Callable[[str], str]


def definers(command: Sequence[str], tree: Path) -> set[str]:
    """It names files that are absent too, since adding one would change what runs."""

    def read(path: str) -> str:
        return (files.read(tree / path, _LONGEST_SCRIPT_BYTES) or b"").decode(errors="replace")

    found: set[str] = set()
    seen: set[tuple[str, ...]] = set()
    waiting = [tuple(command)]
    while waiting and len(seen) < _MOST_STEPS:
        words = waiting.pop()
        if words not in seen:
            seen.add(words)
            paths, scripts = _step(words, read)
            found.update(map(posixpath.normpath, paths))
            waiting += [inner for script in scripts for inner in _commands(script)]
    return found


def _step(words: Sequence[str], read: Read) -> tuple[Sequence[str], Sequence[str]]:
    """The files that one command starts, and the shell scripts that it runs."""
    while words and (words[0] in _WRAPPERS or _ASSIGNMENT.match(words[0])):
        words = words[1:]
    if not words:
        return (), ()
    program = "make" if words[0] == "$(MAKE)" else posixpath.basename(words[0]) or words[0]
    operands = [word for word in words[1:] if not word.startswith("-")]
    first = operands[:1]
    if program in _MAKEFILES:
        named = first if "-f" in words else _MAKEFILES[program]
        text = "\n".join(map(read, named)) + "\n"
        included = " ".join(re.findall(r"^-?include (.*)", text, re.MULTILINE)).split()
        targets = [word for word in operands if word not in named and "=" not in word]
        return [*named, *included], list(_recipes(text, targets))
    if program in _PACKAGE_MANAGERS:
        return ["package.json"], _package_scripts(read("package.json"), operands)
    if program in _SHELLS:
        is_inline = any(re.fullmatch(r"-\w*c", word) for word in words)
        return ((), first) if is_inline else (first, list(map(read, first)))
    if _INTERPRETER.fullmatch(program):
        if "-m" in words:
            module = "".join(first).replace(".", "/")
            return [f"{module}.py", f"{module}/__main__.py", f"{module}/__init__.py"], ()
        return first, ()
    text = read(words[0]) if "/" in words[0] else ""
    is_shell_script = re.match(r"#!.*sh\b", text)
    return [words[0]] if "/" in words[0] else (), [text] if is_shell_script else ()


def _commands(script: str) -> Iterator[tuple[str, ...]]:
    """Roughly: it finds the programs that a script plainly names, and is no shell."""
    for command in re.split(r"[;&|\n]", script.replace("\\\n", " ")):
        words = command.strip().lstrip("@+-(").split()
        yield tuple(word.strip("'\"") for word in words)


def _recipes(makefile: str, targets: Sequence[str]) -> Iterator[str]:
    rules = [(names.split(), needs, body) for names, needs, body in _RULE.findall(makefile)]
    default = [names[0] for names, _, _ in rules if not names[0].startswith(".")][:1]
    wanted = set(targets or default)
    while reached := [rule for rule in rules if wanted.intersection(rule[0])]:
        rules = [rule for rule in rules if not wanted.intersection(rule[0])]
        for _, needs, body in reached:
            wanted.update(needs.split())
            yield body


def _package_scripts(package: str, operands: Sequence[str]) -> list[str]:
    try:
        scripts = dict(json.loads(package)["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    names = [lead + name for name in operands for lead in ("pre", "", "post")]
    return [str(scripts[name]) for name in names if name in scripts]
