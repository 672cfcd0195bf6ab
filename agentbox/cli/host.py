"""The link to the host project, and registering agents with a forum."""

from typing import Annotated, get_args

import typer

from agentbox.api import host as api
from agentbox.cli.terminal import AsJson, report, table
from agentbox.client import Client
from agentbox.errors import Invalid

commands = typer.Typer()
host = typer.Typer(no_args_is_help=True)
commands.add_typer(host, name="host", help="Watch the host link, and let it wake agents.")
forum_commands = typer.Typer()
"""These go under `agentbox agent`."""

Forum = Annotated[str, typer.Option(help="The base URL of the forum's API.")]
_TOPICS: dict[str, api.Topic] = {topic: topic for topic in get_args(api.Topic)}


@host.command()
def status(as_json: AsJson = False) -> None:
    """Show how the link stands."""
    found = Client.local()(api.GetHost())
    rows = [
        ("host", found.url or "none; set one with `agentbox config set host.url URL`"),
        ("link", ": ".join(filter(None, [found.state, found.problem]))),
        ("actions", f"{found.sent} sent, {found.queued} queued, {found.dropped} dropped"),
        *(("wakes", f"{s.agent} on {', '.join(s.topics)}") for s in found.subscriptions),
    ]
    report(found, table(rows), as_json=as_json)


@host.command()
def subscribe(
    agent: str,
    to: Annotated[list[str] | None, typer.Option(help=f"One of {', '.join(_TOPICS)}.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let the host wake an agent: by default on knowledge_link, focus and select."""
    try:
        topics = tuple(_TOPICS[w.strip().lower()] for given in to or () for w in given.split(","))
    except KeyError as unknown:
        raise Invalid(f"{unknown} is no topic. Choose from {', '.join(_TOPICS)}.") from None
    done = Client.local()(api.SubscribeAgent(agent, topics or api.DEFAULT_TOPICS))
    report(done, f"The host wakes {done.agent} on {', '.join(done.topics)}.", as_json=as_json)


@host.command()
def unsubscribe(agent: str, as_json: AsJson = False) -> None:
    """Stop the host from waking an agent."""
    done = Client.local()(api.UnsubscribeAgent(agent))
    report(done, f"The host no longer wakes {done.agent}.", as_json=as_json)


@host.command()
def urn(name: str, as_json: AsJson = False) -> None:
    """Show both names of something that has crossed to the host, given either."""
    found = Client.local()(api.GetUrnMapping(name))
    report(found, f"{found.agentbox_urn}\n{found.visionclaw_urn}", as_json=as_json)


@forum_commands.command()
def provision(
    name: str,
    forum: Forum,
    cohort: Annotated[list[str] | None, typer.Option(help="By default, agents.")] = None,
    description: str = "",
    rate_limit: Annotated[int, typer.Option(help="Events a minute.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Register an agent with a forum of which you are an admin."""
    order = api.ProvisionAgent(name, forum, tuple(cohort or ["agents"]), description, rate_limit)
    done = Client.local()(order)
    report(done, f"{name} is registered, in {', '.join(done.cohorts)}.", as_json=as_json)


@forum_commands.command()
def deprovision(name: str, forum: Forum, as_json: AsJson = False) -> None:
    """End an agent's right to publish panels at a forum."""
    done = Client.local()(api.DeprovisionAgent(name, forum))
    report(done, f"{name} is no longer active at that forum.", as_json=as_json)
