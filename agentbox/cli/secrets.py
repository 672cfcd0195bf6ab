"""API keys and the like, which are kept in the home."""

import typer

from agentbox.api.secrets import RemoveSecret, SetSecret
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.terminal import read_secret
from agentbox.errors import Invalid
from agentbox.home import Home
from agentbox.identity.secrets import Secrets

commands = Group()
secret = commands.group("secret", "Keep API keys for the agents' runtimes.")


@secret.reports("set", context_settings={"allow_extra_args": True})
def set_secret(context: typer.Context, name: str) -> Report:
    """Keep a secret from standard input. An agent gets it only if its settings name it."""
    if context.args:
        raise Invalid(
            "Other programs can read a command's arguments, so nothing was stored. "
            "Give only the name, and then type or pipe the value."
        )
    home, value = Home.default(), read_secret("Value")
    if home.running_url():
        call(SetSecret(name, value))
    else:  # A script may store its keys before the box first starts.
        Secrets(home).set(name, value)
    return Report({"name": name.upper()}, f"{name.upper()} is stored.")


@secret.reports("list")
def list_secrets() -> Report:
    """List the secrets' names."""
    names = Secrets(Home.default()).names()
    return Report(names, "\n".join(names) or "No secrets: `agentbox secret set NAME`.")


@secret.reports("remove")
def remove_secret(name: str) -> Report:
    """Delete a secret."""
    if (home := Home.default()).running_url():
        call(RemoveSecret(name))
    else:
        Secrets(home).remove(name)
    return Report({"name": name.upper()}, f"{name.upper()} is deleted.")
