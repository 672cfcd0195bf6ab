"""What an agent can run on, and how one is set up."""

from typing import Annotated

import typer

from agentbox.api import agent_setup as api
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.terminal import json_text, paragraphs, table

commands = Group()


@commands.calls("runtimes", api.ListRuntimes)
def runtimes(found: api.RuntimeChoices) -> str:
    providers = [
        (
            one.name,
            one.endpoint,
            one.secret and f"{one.secret} is {'' if one.has_key else 'not '}set",
        )
        for one in found.providers
        if one.name
    ]
    presets = [
        (one.name, "installed" if one.installed else f"not installed: {one.install}")
        for one in found.presets
    ]
    return paragraphs(
        table(providers, ["PROVIDER", "ENDPOINT", "KEY"]), table(presets, ["CODING AGENT", "STATE"])
    )


@commands.reports("models")
def models(
    provider: Annotated[str, typer.Argument(help="Such as anthropic or ollama.")] = "",
    endpoint: Annotated[str, typer.Option(help="An OpenAI-compatible base URL.")] = "",
) -> Report:
    """Ask a provider or a local server which models it has."""
    names = call(api.ListProviderModels(provider, endpoint))
    return Report(names, "\n".join(names) or "It lists no models.")


@commands.calls("show", api.GetAgent, "name")
def show(details: api.AgentDetails) -> str:
    """Show an agent's settings, and what it has used of today's budget."""
    rows = [(key, json_text(value)) for key, value in details.settings.items() if value is not None]
    rows = [(key, " ".join(text.split())) for key, text in rows]
    return paragraphs(table(rows), f"Counted against its budget today: ${details.spent_usd:,.2f}")
