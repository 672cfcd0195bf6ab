"""The calls that an ACP agent makes unasked in a task's workspace: its edits, and its checks.

The workspace is a copy, and the patch is judged before anything in it reaches the user's files.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agentbox.core.workspaces import SIDE_HOME
from agentbox.sandbox.launcher import Equipment

# A program keeps its own permissions and hooks in these.
_SETTINGS = {SIDE_HOME, ".git", ".claude", ".codex", ".gemini", ".mcp.json"}
_SHELL = re.compile(r"(/usr)?(/bin/)?(ba|z)?sh")
_LAUNCHERS = (("python", "-m"), ("python3", "-m"), ("npx",))
_TRIMMERS = ("head", "tail", "grep")


def needs_no_approval(call: dict[str, Any], folder: Path, equipment: Equipment) -> bool:
    kind = call.get("kind")
    if kind == "execute":
        given = call.get("rawInput")
        command = given.get("command") if isinstance(given, dict) else call.get("title")
        return _runs_a_check(command, folder, equipment.commands)
    paths = [_resolved(folder, path) for path in _paths(call)]
    if kind in ("edit", "delete", "move"):
        return bool(paths) and all(_is_work(path, folder) for path in paths)
    return False


def _paths(call: dict[str, Any]) -> Iterator[str]:
    yield from (place["path"] for place in call.get("locations", []))
    yield from (item["path"] for item in call.get("content", []) if item["type"] == "diff")


def _resolved(folder: Path, path: str) -> Path:
    return Path(os.path.realpath(folder / path.replace("\0", "")))


def _is_work(path: Path, folder: Path) -> bool:
    return folder in path.parents and path.relative_to(folder).parts[0] not in _SETTINGS


def _runs_a_check(command: object, folder: Path, checks: Sequence[Sequence[str]]) -> bool:
    """Also with other arguments, after `cd` to the workspace, or piped to `tail`."""
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if not isinstance(command, str):
        return False
    try:
        whole = shlex.split(command)
        if len(whole) == 3 and _SHELL.fullmatch(whole[0]) and whole[1] in ("-c", "-lc"):
            command = whole[2] if shlex.join(whole) not in map(shlex.join, checks) else command
        if command.strip() in map(shlex.join, checks):
            return True
        lexer = shlex.shlex(
            command.strip().replace(" 2>&1", ""), posix=True, punctuation_chars=True
        )
        lexer.whitespace_split = True
        lexer.commenters = ""
        words = list(lexer)
    except ValueError:
        return False
    if re.search(r"[$`\n]", command.strip()):
        return False
    if words[:1] == ["cd"] and words[2:3] == ["&&"] and _resolved(folder, words[1]) == folder:
        words = words[3:]
    run, *piped = _split(words, "|")
    plain = not any(re.fullmatch(r"[();<>&|]+", word) for part in (run, *piped) for word in part)
    trims = all(part and part[0] in _TRIMMERS for part in piped)
    return plain and trims and any(_starts_as(run, check) for check in checks)


def _starts_as(run: list[str], check: Sequence[str]) -> bool:
    """A runner may get any arguments. What a general program does depends on them."""
    given = _unlaunched(run)
    wanted = _unlaunched(list(check))
    is_runner = wanted[:1] in (["pytest"], ["unittest"], ["jest"], ["vitest"], ["mocha"])
    if is_runner:
        wanted = wanted[:1]
    elif wanted[:2] in (["cargo", "test"], ["go", "test"], ["node", "--test"]):
        wanted = wanted[:2]
    return bool(wanted) and given[: len(wanted)] == wanted


def _unlaunched(words: list[str]) -> list[str]:
    lead = next((lead for lead in _LAUNCHERS if tuple(words[: len(lead)]) == lead), ())
    return words[len(lead) :]


def _split(words: list[str], at: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for word in words:
        if word == at:
            parts.append([])
        else:
            parts[-1].append(word)
    return parts
