"""API keys and the like, which are kept in the home."""

import typer

from agentbox.cli.shared.terminal import AsJson, read_secret, report
from agentbox.errors import Invalid
from agentbox.home import Home
from agentbox.identity.secrets import Secrets

commands = typer.Typer()
secret = typer.Typer(no_args_is_help=True)
commands.add_typer(secret, name="secret", help="Keep API keys for the agents' runtimes.")


@secret.command("set", context_settings={"allow_extra_args": True})
def set_secret(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    """Keep a secret from standard input. An agent gets it only if its settings name it."""
    if context.args:
        raise Invalid(
            "Other programs can read a command's arguments, so nothing was stored. "
            "Give only the name, and then type or pipe the value."
        )
    Secrets(Home.default()).set(name, read_secret("Value"))
    report({"name": name.upper()}, f"{name.upper()} is stored.", as_json=as_json)


@secret.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets' names."""
    names = Secrets(Home.default()).names()
    report(names, "\n".join(names) or "No secrets: `agentbox secret set NAME`.", as_json=as_json)


@secret.command("remove")
def remove_secret(name: str, as_json: AsJson = False) -> None:
    """Delete a secret."""
    Secrets(Home.default()).remove(name)
    report({"name": name.upper()}, f"{name.upper()} is deleted.", as_json=as_json)
