"""The `agentbox` command. Apart from starting a box and editing its home, it is an API client."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from agentbox import __version__
from agentbox.cli.terminal import warn
from agentbox.errors import AgentboxError

MODULES = (
    "box",
    "doctor",
    "console",
    "chat",
    "phone",
    "approvals",
    "agents",
    "secrets",
    "work",
    "pod",
    "harness",
    "peers",
    "mail",
    "payments",
    "ledger",
    "work_evidence",
    "work_spaces",
    "setup",
    "knowledge",
    "host",
    "relay",
    "access",
    "slots",
    "config",
    "keys",
    "backup",
    "demo",
)


def build(command: str | None = None) -> typer.Typer:
    """All commands, or just the module with this one, which spares importing the rest."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_options)
    groups = []
    for module in MODULES:
        groups.append(group := import_module(f"{__name__}.{module}").commands)
        names = [each.name or each.callback.__name__ for each in group.registered_commands]
        if command in [*names, *(each.name for each in group.registered_groups)]:
            groups = [group]
            break
    for group in groups:
        app.add_typer(group)
    return app


def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """A self-hosted home for AI agents. AGENTBOX_HOME names its folder."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        build(*sys.argv[1:2])(prog_name="agentbox")
    except AgentboxError as error:
        warn(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        warn(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
    except UnicodeError:
        warn("error: An argument or the input is not UTF-8 text. Convert it, and try again.")
        sys.exit(1)
