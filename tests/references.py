"""The references that are made from the code. `python -m tests.references` writes them."""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

from typer.main import get_command

import agentbox.api
from agentbox.api.operation import Operation
from agentbox.cli import build
from agentbox.cli.help.topics import TOPICS
from agentbox.config.schema import template

ROOT = Path(__file__).parents[1]
MADE = "<!-- Made by `python -m tests.references`. -->"


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def commands(group=None, words="agentbox"):
    """Each command that can be run, with all its words."""
    for name, command in (group or get_command(build())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{words} {name}")
        if not hasattr(command, "commands") or command.invoke_without_command:
            yield f"{words} {name}", command


def command_reference():
    lines = [
        MADE,
        "",
        "# Commands",
        "",
        "Add `--help` to a command to read more of it, with examples.",
        "",
        "On a terminal, tables have headings and fit the window, and long work shows its progress.",
        "A pipe gets one line for each row, and nothing else. Each command that reports takes",
        "`--json`, which is the best form for a script.",
    ]
    every = list(commands())
    for title, first_words in TOPICS.items():
        lines += ["", f"## {title}", "", "| Command | Does | Options |", "|---|---|---|"]
        for first in first_words:
            lines += command_rows(each for each in every if each[0].split()[1] == first)
    return "\n".join([*lines, ""])


def command_rows(found):
    for words, command in found:
        given = [p for p in command.params if p.param_type_name == "argument"]
        names = [
            p.metavar or (p.name.upper() if p.required else f"[{p.name.upper()}]") for p in given
        ]
        flags = [p.opts[0] for p in command.params if p not in given and p.opts[0] != "--json"]
        usage, does = (
            " ".join([words.removeprefix("agentbox "), *names]),
            command.help.split("\n\n")[0],
        )
        yield f"| `{cell(usage)}` | {cell(does)} | {' '.join(f'`{f}`' for f in flags)} |"


def operations():
    for module in pkgutil.iter_modules(agentbox.api.__path__):
        found = vars(import_module(f"agentbox.api.{module.name}")).values()
        for kind in filter(inspect.isclass, found):
            ours = issubclass(kind, Operation) and kind.__module__.endswith(f".{module.name}")
            if ours and hasattr(kind, "route"):
                yield kind


def operation_reference():
    lines = [MADE, "", "# Operations", "", "[The API](api.md) says how to call them."]
    module = None
    for kind in operations():
        if kind.__module__ != module:
            lines += ["", f"## `{(module := kind.__module__)}`", ""]
            lines += ["| Operation | Route | Open to | Does |", "|---|---|---|---|"]
        route, does = kind.route, inspect.getdoc(kind).split("\n\n")[0]
        roles = ", ".join(route.right.roles) or "anyone"
        lines.append(
            f"| `{kind.__name__}` | `{route.method} {route.path}` | {roles} | {cell(does)} |"
        )
    return "\n".join([*lines, ""])


REFERENCES = {
    "agentbox.toml": template,
    "docs/commands.md": command_reference,
    "docs/operations.md": operation_reference,
}

if __name__ == "__main__":
    for name, make in REFERENCES.items():
        (ROOT / name).write_text(make(), encoding="utf-8")
