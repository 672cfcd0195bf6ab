"""New triggers: what sets each off, whom it is for, and which grants it ends with."""

import secrets
import time
from zoneinfo import ZoneInfo

from agentbox.api.triggers import MAX_TRIGGER_CHARACTERS, AddTrigger
from agentbox.core.authentication import TOKEN_PREFIX
from agentbox.core.behalf import guest
from agentbox.core.core import Core
from agentbox.core.sources import current_sources
from agentbox.errors import Forbidden, Invalid
from agentbox.identity.rights import Right, Role, Terms
from agentbox.pod import paths
from agentbox.triggers import lifetime
from agentbox.triggers.meaning import parse_when, parse_zone
from agentbox.triggers.schedule import Cron, Every, Once, Schedule, parse_cron
from agentbox.triggers.store import Cause, PodPath, Trigger, Webhook

SHORTEST_OWN_INTERVAL_SECONDS = 60
_PERIODS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}


def cause_in(core: Core, order: AddTrigger) -> Cause:
    given = [order.cron, order.every, order.at, order.pod, order.webhook or None]
    if sum(each is not None for each in given) != 1:
        raise Invalid("Give exactly one of --cron, --every, --at, --webhook and --pod.")
    if order.signed and not order.webhook:
        raise Invalid("Only a webhook's calls are signed. Add --webhook, or leave --signed out.")
    named = None if order.time_zone is None else parse_zone(order.time_zone)
    if order.webhook:
        # With this prefix, the privacy filter knows both for secrets.
        token, secret = (TOKEN_PREFIX + secrets.token_urlsafe(32) for _ in range(2))
        return Webhook(token, secret if order.signed else None)
    if order.pod is not None:
        if not order.pod.strip():
            raise Invalid("--pod needs a path. Give / for the whole pod.")
        return PodPath(paths.canonical(order.pod.strip()), core.activity.last_seq())
    schedule = _schedule_in(order, named or core.time_zone)
    if named and isinstance(schedule, Cron) and not schedule.zone:
        return Cron(schedule.expression, str(named))
    return schedule


def _schedule_in(order: AddTrigger, zone: ZoneInfo) -> Schedule:
    if order.cron is not None:
        return parse_cron(order.cron)
    if order.every is not None:
        words = order.every.strip().lower().removeprefix("every ")
        first, _, rest = words.partition(" ")
        return parse_when(f"every {_PERIODS.get(first, first)} {rest}".strip(), zone, time.time())
    schedule = parse_when(order.at or "", zone, time.time())
    if not isinstance(schedule, Once):
        raise Invalid("--at takes a single time. For one that repeats, use --every or --cron.")
    return schedule


def persons_sources(core: Core, person: str, agent: str) -> Terms:
    return lifetime.new_sources(core.grants, agent, core.grants.require(person, Right.COMMAND).term)


def by_person(
    core: Core, person: str, agent: str, text: str, cause: Cause, *, plain: bool
) -> Trigger:
    return Trigger(
        agent=agent,
        sender=person,
        party=core.operator,
        sources=persons_sources(core, person, agent),
        text=_checked(core, text),
        plain=plain,
        cause=cause,
    )


def by_agent(core: Core, agent: str, text: str, schedule: Schedule, *, plain: bool) -> Trigger:
    """It is for whoever the present turn is for, and ends with that turn's grants."""
    has_seconds = isinstance(schedule, Cron) and len(schedule.expression.split()) > 5
    if has_seconds or (
        isinstance(schedule, Every) and schedule.seconds < SHORTEST_OWN_INTERVAL_SECONDS
    ):
        raise Invalid("An agent's trigger runs at most once a minute. Give a longer interval.")
    party = party_of_turn(core)
    lineage = filter(None, core.grants.lineage(current_sources.get()))
    devices = (grant.key for grant in lineage if grant.role is Role.DEVICE)
    return Trigger(
        agent=agent,
        sender=next(devices, party) if party == core.operator else party,
        party=party,
        sources=lifetime.new_sources(core.grants, agent),
        by_agent=True,
        text=_checked(core, text),
        plain=plain,
        cause=schedule,
    )


def party_of_turn(core: Core) -> str:
    """The operator's key, or that of a caller who can be sent mail."""
    if not (other := guest(core.grants)):
        return core.operator
    lineage = filter(None, core.grants.lineage(current_sources.get()))
    roles = {grant.role for grant in lineage if grant.key == other}
    if Role.CALLER not in roles or Role.TOKEN in roles:
        raise Forbidden(
            "This turn has no triggers, since whoever it is for cannot be sent a message later. "
            "Do the work now, or tell them to ask again then."
        )
    return other


def _checked(core: Core, typed: str) -> str:
    text = typed.replace("\r\n", "\n").lstrip("\ufeff").strip()
    if not text:
        raise Invalid("The text is empty. Say what to do, or what to be reminded of.")
    if len(text) > MAX_TRIGGER_CHARACTERS:
        raise Invalid(f"The text may have {MAX_TRIGGER_CHARACTERS} characters. Shorten it.")
    core.privacy.check(text, "this trigger")
    return text
