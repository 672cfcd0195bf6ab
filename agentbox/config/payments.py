import re
from functools import lru_cache
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import force_setattr

from agentbox.config.section import BadSetting, Section, base_url

ANY_ORIGIN = "*"
WALLET_SECRET = "NWC_CONNECTION"
_MOST = 21 * 10**14
_PATH = re.compile(r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)+")
_TAKEN = ("v1", "pods", "pay", "console", "mcp", "livez", "ready", "health", "metrics")


@lru_cache(256)
def origin_of(url: str, key: str = "url") -> str:
    """The scheme, host and port, in the one spelling that policies compare."""
    parts = urlsplit(base_url(key, url))
    return f"{parts.scheme}://{parts.netloc}"


class AgentBudget(Section, frozen=True):
    """One table for each agent that has a budget of its own."""

    daily_budget_sats: Annotated[
        int | None,
        Meta(description="In place of agent_daily_budget_sats.", examples=[500]),
    ] = None

    def __post_init__(self) -> None:
        _check_budget("daily_budget_sats", self.daily_budget_sats)


class ConsumerSettings(Section, frozen=True):
    """What the box may spend, in satoshis. A cost equal to a limit passes. Days are in UTC."""

    enabled: Annotated[bool, Meta(description="Nothing is paid until this is true.")] = False
    max_sats_per_call: Annotated[
        int, Meta(ge=1, le=_MOST, description="A dearer payment is denied.")
    ] = 100
    approval_threshold_sats: Annotated[
        int, Meta(ge=0, le=_MOST, description="A dearer payment waits for your approval.")
    ] = 50
    daily_budget_sats: Annotated[
        int, Meta(ge=0, le=_MOST, description="For the whole box, with routing fees.")
    ] = 1000
    agent_daily_budget_sats: Annotated[
        int | None, Meta(description="For each agent, within the box's.", examples=[200])
    ] = None
    allow_origins: Annotated[
        tuple[str, ...],
        Meta(
            description='Sellers that may be paid, such as ["https://maps.example"]. Empty means '
            'the enrolled peers, and "*" adds every public address. Agents can fetch only from '
            "these, even what is free."
        ),
    ] = ()
    deny_origins: Annotated[
        tuple[str, ...], Meta(description="Sellers that are never paid, whatever allows them.")
    ] = ()
    agents: dict[str, AgentBudget] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_budget("agent_daily_budget_sats", self.agent_daily_budget_sats)
        allowed = (
            ANY_ORIGIN if url.strip() == ANY_ORIGIN else origin_of(url, "allow_origins")
            for url in self.allow_origins
        )
        force_setattr(self, "allow_origins", tuple(allowed))
        denied = (origin_of(url, "deny_origins") for url in self.deny_origins)
        force_setattr(self, "deny_origins", tuple(denied))
        force_setattr(self, "agents", {name.lower(): own for name, own in self.agents.items()})

    def budget_of(self, agent: str | None) -> int:
        """An agent's budget for a day, or with `None` the operator's."""
        if agent is None:
            return self.daily_budget_sats
        own = self.agents.get(agent, AgentBudget()).daily_budget_sats
        limits = (own, self.agent_daily_budget_sats, self.daily_budget_sats)
        return next(limit for limit in limits if limit is not None)


class SaleRoute(Section, frozen=True):
    path: str
    upstream: str
    price_sats: Annotated[int, Meta(ge=0, le=_MOST)]
    description: str = ""

    def __post_init__(self) -> None:
        path = "/" + self.path.strip().removesuffix("*").strip("/")
        if not _PATH.fullmatch(path):
            raise BadSetting("path", "must be a plain path below /, such as /weather")
        if (first := path.split("/")[1].lower()) in _TAKEN:
            raise BadSetting("path", f"is under /{first}, which the box itself serves; move it")
        force_setattr(self, "path", path)
        slash = "/" * self.upstream.strip().endswith("/")
        force_setattr(self, "upstream", base_url("upstream", self.upstream) + slash)


class PaymentSettings(Section, frozen=True):
    """What the box sells. A pod's resources are priced in their ACLs."""

    routes: Annotated[
        tuple[SaleRoute, ...],
        Meta(
            description="One [[payments.routes]] table for each HTTP service on sale, with "
            'path = "/weather", upstream = "http://127.0.0.1:9000" and price_sats = 5.'
        ),
    ] = ()
    consumer: ConsumerSettings = field(default_factory=ConsumerSettings)

    def __post_init__(self) -> None:
        paths = [route.path.lower() for route in self.routes]
        if twice := next((path for path in paths if paths.count(path) > 1), None):
            raise BadSetting("routes", f"has the path {twice} twice; keep one")


def _check_budget(key: str, sats: int | None) -> None:
    if sats is not None and not 0 <= sats <= _MOST:
        raise BadSetting(key, "must be a number of satoshis, from 0 up")
