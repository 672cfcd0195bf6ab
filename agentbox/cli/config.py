"""Reading and changing agentbox.toml, whether or not the box runs."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import typer

from agentbox.api.settings import AppliedSettings, ApplySettings
from agentbox.cli import embedding_model
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.progress import is_watched
from agentbox.config import file
from agentbox.errors import AgentboxError
from agentbox.home import Home

commands = Group()
config = commands.group("config", "Read and change agentbox.toml.")

_RESTART = "Restart the box to apply it."

Dotted = Annotated[str, typer.Argument(metavar="KEY", help="Such as server.port.")]
Value = Annotated[str, typer.Argument(help="A TOML value; a string needs no quotes.")]


@config.reports("get")
def get(key: Dotted = "") -> Report:
    """Show one setting, one table or all, defaults included."""
    value = file.get_value(Home.default().config, key)
    if isinstance(value, dict):
        return Report(value, "\n".join(_assignments(value, f"{key}." if key else "")))
    if value is None or isinstance(value, str):
        return Report(value, value or "")
    return Report(value, _toml(value))


@config.reports("set", context_settings={"ignore_unknown_options": True})
def set_(key: Dotted, value: Value) -> Report:
    """Change one setting. Comments survive, and a bad value changes nothing.

    A running box takes it at once, or the command says that it needs a restart.
    """
    home = Home.default()
    home.make()
    file.set_value(home.config, key, value)
    change = _change(home, key)
    if _plain_key(key) == "harness.embedding_model" and is_watched():
        model = file.get_value(home.config, key)
        change.warnings = [*change.warnings, *embedding_model.download(model)]
    return change


@config.reports("unset")
def unset(key: Dotted) -> Report:
    """Put one setting back to its default."""
    home = Home.default()
    home.make()
    file.unset_value(home.config, key)
    return _change(home, key)


@config.calls("apply", ApplySettings)
def apply(applied: AppliedSettings) -> str:
    """Have the running box read agentbox.toml again, after you have edited it."""
    if applied.need_restart:
        return f"{_still_waiting(applied.need_restart)} All else applies now."
    return "All of the settings apply now."


def _change(home: Home, key: str) -> Report:
    value = file.get_value(home.config, key)
    state = f"{key} is unset." if value is None else f"{key} = {_toml(value)}"
    change = {"key": key, "value": value, "restart_needed": False}
    if not home.is_serving():
        return Report(change, f"{state}\nIt applies at the next `agentbox up`.")
    try:
        waiting = call(ApplySettings()).need_restart
    except AgentboxError as error:  # Such as from an older box, which runs on through an upgrade.
        problem = f"warning: It is saved, but the running box did not take it: {error}"
        return Report(change | {"restart_needed": True}, f"{state}\n{_RESTART}", [problem])
    own = [each for each in waiting if f"{each}.".startswith(f"{_plain_key(key)}.")]
    others = [each for each in waiting if each not in own]
    when = _RESTART if own else "It applies now."
    notes = [_still_waiting(others)] if others else []
    return Report(change | {"restart_needed": bool(own)}, f"{state}\n{when}", notes)


def _plain_key(typed: str) -> str:
    return "".join(typed.lower().split())


def _still_waiting(keys: list[str]) -> str:
    return f"These changes wait for a restart of the box: {', '.join(keys)}."


def _assignments(table: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name} = {_toml(value)}"


def _toml(value: Any) -> str:
    return msgspec.json.encode(value).decode()
