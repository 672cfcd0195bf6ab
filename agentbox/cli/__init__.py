"""The `agentbox` command. Apart from starting a box and editing its home, it is an API client."""

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from agentbox import __version__
from agentbox.cli.help.pages import FrontPage
from agentbox.cli.shared.terminal import warn
from agentbox.errors import AgentboxError

MODULES = {
    "lifecycle.commands": ["up", "init", "status"],
    "service.commands": ["service"],
    "doctor.command": ["doctor"],
    "jobs": ["job"],
    "disk": ["disk", "prune"],
    "console": ["open", "device"],
    "chat": ["chat"],
    "history": ["history", "now", "lately"],
    "notices": ["notify", "notices"],
    "triggers": ["trigger"],
    "phone": ["pair", "unpair", "blossom"],
    "approvals": ["approvals", "approve", "deny", "rule"],
    "agents": ["agent", "usage"],
    "skills": ["skill"],
    "secrets": ["secret"],
    "work.tasks": ["task"],
    "pod": ["pod"],
    "apps": ["app"],
    "web": ["web"],
    "memory": ["memory"],
    "harness": ["run", "mcp"],
    "cells": ["cell"],
    "peers": ["peer", "moderator"],
    "mail": ["send", "outbox", "inbox"],
    "payments": ["fetch", "receipts", "budget", "wallet"],
    "ledger": ["ledger"],
    "work.evidence": ["trace", "verify", "trust"],
    "work.spaces": ["space"],
    "work.cluster": ["cluster"],
    "setup.command": ["setup", "tool"],
    "knowledge": ["kg"],
    "host": ["host"],
    "relay": ["relay"],
    "access": ["grants", "member", "token"],
    "slots": ["events", "tenant"],
    "config": ["config"],
    "keys": ["key"],
    "backup": ["backup", "restore", "repair", "resume"],
    "demo": ["demo"],
}
"""Each module with commands, and their first words."""


def build(command: str | None = None) -> typer.Typer:
    """All commands, or just the module with this one, which spares importing the rest."""
    app = typer.Typer(
        cls=FrontPage,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_options)
    if command in ("-h", "--help", "--version"):
        return app
    matching = [module for module, words in MODULES.items() if command in words]
    for module in matching or MODULES:
        app.add_typer(import_module(f"{__name__}.{module}").commands)
    return app


def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """A self-hosted home for AI agents. AGENTBOX_HOME names its folder."""
    if version:
        print(__version__)
        raise typer.Exit


def _built_quickly(command: str | None = None) -> typer.Typer:
    """Imports make no garbage, so looking for it among them, then and at the exit, is lost time."""
    gc.disable()
    app = build(command)
    gc.freeze()
    gc.enable()
    return app


def main() -> None:
    typed = sys.argv[1:]
    if typed[:1] == ["help"]:
        typed = [*typed[1:], "--help"]
    try:
        _built_quickly(*typed[:1])(typed, prog_name="agentbox")
    except AgentboxError as error:
        warn(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        file = f": {error.filename}" if error.filename else ""
        warn(f"error: {error.strerror or error}{file}")
        sys.exit(1)
    except UnicodeError:
        warn("error: An argument or the input is not UTF-8 text. Convert it, and try again.")
        sys.exit(1)
