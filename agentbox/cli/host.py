"""The link to the host project, and registering agents with a forum."""

from typing import get_args

from agentbox.api import host as api
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import normalized, table
from agentbox.errors import Invalid
from agentbox.times import utc

commands = Group()
host = commands.group("host", "Watch the host link, and let it wake agents.")
forum_commands = Group()
"""These go under `agentbox agent`."""

TOPICS = get_args(api.Topic)


def _topics(typed: list[str] | None) -> list[str] | None:
    topics = [normalized(word) for given in typed or () for word in given.split(",")]
    for topic in topics:
        if topic not in TOPICS:
            raise Invalid(f"{topic!r} is no topic. Choose from {', '.join(TOPICS)}.")
    return topics or None


TO = Parameter("--to:topics", parse=_topics, help=f"One of {', '.join(TOPICS)}.")


@host.calls("status", api.GetHost)
def status(found: api.HostStatus) -> str:
    rows = [
        ("host", found.url or "none; set one with `agentbox config set host.url URL`"),
        ("link", ": ".join(filter(None, [found.state, found.problem]))),
        ("actions", f"{found.sent} sent, {found.queued} queued, {found.dropped} dropped"),
        *((f.use, f"failed {f.times}x, last at {utc(f.at)}: {f.problem}") for f in found.failures),
        *(("wakes", f"{s.agent} on {', '.join(s.topics)}") for s in found.subscriptions),
    ]
    return table(rows)


@host.calls("subscribe", api.SubscribeAgent, "agent", TO)
def subscribe(done: api.Subscription) -> str:
    """Let the host wake an agent: by default on knowledge_link, focus and select."""
    return f"The host wakes {done.agent} on {', '.join(done.topics)}."


@host.calls("unsubscribe", api.UnsubscribeAgent, "agent")
def unsubscribe(done: api.Subscription) -> str:
    return f"The host no longer wakes {done.agent}."


@host.calls("urn", api.GetUrnMapping, "name:urn")
def urn(found: api.UrnMapping) -> str:
    return f"{found.agentbox_urn}\n{found.visionclaw_urn}"


@forum_commands.calls(
    "provision",
    api.ProvisionAgent,
    "name:agent --forum --cohort:cohorts --description --rate-limit:rate_limit_per_min",
)
def provision(done: api.Provisioned, request: api.ProvisionAgent) -> str:
    return f"{request.agent} is registered, in {', '.join(done.cohorts)}."


@forum_commands.calls("deprovision", api.DeprovisionAgent, "name:agent --forum")
def deprovision(_: api.Deprovisioned, request: api.DeprovisionAgent) -> str:
    return f"{request.agent} is no longer active at that forum."
