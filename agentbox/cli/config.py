"""Reading and changing agentbox.toml, whether or not the box runs."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import typer

from agentbox.cli.shared.terminal import AsJson, report
from agentbox.config import file
from agentbox.home import Home

commands = typer.Typer()
config = typer.Typer(no_args_is_help=True)
commands.add_typer(config, name="config", help="Read and change agentbox.toml.")

Dotted = Annotated[str, typer.Argument(metavar="KEY", help="Such as server.port.")]


@config.command()
def get(key: Dotted = "", as_json: AsJson = False) -> None:
    """Show one setting, one table or all, defaults included."""
    value = file.get_value(Home.default().config, key)
    if isinstance(value, dict):
        text = "\n".join(_assignments(value, f"{key}." if key else ""))
    else:
        text = value if isinstance(value, str) else "" if value is None else _toml(value)
    report(value, text, as_json=as_json)


@config.command("set", context_settings={"ignore_unknown_options": True})
def set_(
    key: Dotted,
    value: Annotated[str, typer.Argument(help="A TOML value; a string needs no quotes.")],
    as_json: AsJson = False,
) -> None:
    """Change one setting. Comments survive, and a bad value changes nothing."""
    (home := Home.default()).make()
    file.set_value(home.config, key, value)
    _report_change(home, key, as_json)


@config.command()
def unset(key: Dotted, as_json: AsJson = False) -> None:
    """Put one setting back to its default."""
    (home := Home.default()).make()
    file.unset_value(home.config, key)
    _report_change(home, key, as_json)


def _report_change(home: Home, key: str, as_json: bool) -> None:
    value, running = file.get_value(home.config, key), home.running_url() is not None
    state = f"{key} is unset." if value is None else f"{key} = {_toml(value)}"
    when = "Restart the box to apply it." if running else "It applies at the next `agentbox up`."
    change = {"key": key, "value": value, "restart_needed": running}
    report(change, f"{state}\n{when}", as_json=as_json)


def _assignments(table: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name} = {_toml(value)}"


def _toml(value: Any) -> str:
    return msgspec.json.encode(value).decode()
