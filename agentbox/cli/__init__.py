"""The `agentbox` command. Apart from starting a box and editing its home, it is an API client."""

import sys
from typing import Annotated

import typer

from agentbox import __version__
from agentbox.cli import (
    access,
    agents,
    approvals,
    box,
    chat,
    config,
    doctor,
    harness,
    keys,
    phone,
    pod,
    relay,
)
from agentbox.cli.terminal import warn
from agentbox.errors import AgentboxError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (
    box,
    doctor,
    chat,
    phone,
    approvals,
    agents,
    harness,
    pod,
    relay,
    access,
    config,
    keys,
):
    app.add_typer(group.commands)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """A self-hosted home for AI agents. AGENTBOX_HOME names its folder."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="agentbox")
    except AgentboxError as error:
        warn(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        warn(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
    except UnicodeError:
        warn("error: An argument or the input is not UTF-8 text. Convert it, and try again.")
        sys.exit(1)
