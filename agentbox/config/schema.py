"""The keys that agentbox.toml may hold, as the sections declare them."""

import difflib
import textwrap
from collections.abc import Iterator
from functools import cache
from inspect import getdoc
from typing import Any, TypeGuard, get_args, get_origin

import msgspec

from agentbox.config import Settings
from agentbox.config.agents import FIRST_AGENT
from agentbox.config.section import BadSetting, Key, Section
from agentbox.config.timing import applies_at_once

_FIRST_ENTRIES = {"agents": FIRST_AGENT, "checks": "pytest"}


def is_section(kind: Any) -> TypeGuard[type[Section]]:
    return isinstance(kind, type) and issubclass(kind, Section)


def is_table(kind: Any) -> bool:
    return is_section(kind) or get_origin(kind) is dict


def type_at(key: Key) -> Any:
    kind: Any = Settings
    for depth, name in enumerate(key, start=1):
        if get_origin(kind) is dict:
            kind = get_args(kind)[1]
        elif name in (fields := _fields(kind)):
            kind = fields[name]
        else:
            raise BadSetting(".".join(key[:depth]), f"is not a setting{_hint(key[:depth], fields)}")
    return kind


@cache
def template() -> str:
    """The agentbox.toml of a new home: every setting, commented out, at its default."""
    lines = [
        "# agentbox settings, shown at their defaults. `agentbox config set` applies a change at",
        "# once, unless the setting needs a restart. After editing, run `agentbox config apply`.",
    ]
    for key, section in _sections(Settings, ()):
        if settings := [f for f in msgspec.structs.fields(section) if not is_table(f.type)]:
            lines += ["", *_comment(getdoc(section) or ""), f"[{'.'.join(key)}]"]
        for setting in settings:
            meta, default = get_args(setting.type)[1], getattr(section(), setting.name)
            shown = msgspec.json.encode(meta.examples[0] if default is None else default).decode()
            when = "" if applies_at_once((*key, setting.name)) else " Needs a restart."
            lines += [*_comment(meta.description + when), f"# {setting.name} = {shown}"]
    return "\n".join([*lines, ""])


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="## ", subsequent_indent="## ")


@cache
def _fields(kind: Any) -> dict[str, Any]:
    return {f.name: f.type for f in msgspec.structs.fields(kind)} if is_section(kind) else {}


def _sections(section: type[Section], key: Key) -> Iterator[tuple[Key, type[Section]]]:
    yield key, section
    for name, kind in _fields(section).items():
        if is_section(kind):
            yield from _sections(kind, (*key, name))
        elif name in _FIRST_ENTRIES:
            yield from _sections(get_args(kind)[1], (*key, name, _FIRST_ENTRIES[name]))


def _hint(key: Key, siblings: dict[str, Any]) -> str:
    """Name the nearest spelling in this table, or else the table that has this key."""
    name = key[-1].lower()
    near = [(*key[:-1], match) for match in difflib.get_close_matches(name, siblings, n=1)]
    elsewhere = [(*at, name) for at, section in _sections(Settings, ()) if name in _fields(section)]
    if guesses := near + elsewhere:
        return f"; did you mean {'.'.join(guesses[0])}?"
    return f"; choose from {', '.join(siblings)}" if siblings else ""
