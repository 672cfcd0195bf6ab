"""Reading and changing agentbox.toml, whether or not the box runs."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import typer

from agentbox.cli.shared.group import Group, Report
from agentbox.config import file
from agentbox.home import Home

commands = Group()
config = commands.group("config", "Read and change agentbox.toml.")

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
    """Change one setting. Comments survive, and a bad value changes nothing."""
    home = Home.default()
    home.make()
    file.set_value(home.config, key, value)
    return _change(home, key)


@config.reports("unset")
def unset(key: Dotted) -> Report:
    """Put one setting back to its default."""
    home = Home.default()
    home.make()
    file.unset_value(home.config, key)
    return _change(home, key)


def _change(home: Home, key: str) -> Report:
    value = file.get_value(home.config, key)
    running = home.is_serving()
    state = f"{key} is unset." if value is None else f"{key} = {_toml(value)}"
    when = "Restart the box to apply it." if running else "It applies at the next `agentbox up`."
    change = {"key": key, "value": value, "restart_needed": running}
    return Report(change, f"{state}\n{when}")


def _assignments(table: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name} = {_toml(value)}"


def _toml(value: Any) -> str:
    return msgspec.json.encode(value).decode()
