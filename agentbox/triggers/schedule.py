"""Due times. Nothing here reads a clock or the database."""

from bisect import bisect
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from agentbox.errors import Invalid

LATE_SECONDS = 60
COUNTED_MISSES = 100
"""Counting stops here, so that a leap of years costs no more than one of days."""
_KEPT_SPANS = 16
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_UNITS = {"week": 7 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}

Span = tuple[float, float]


class Cron(Struct, frozen=True, tag=True):
    expression: str
    zone: str | None = None
    """With none it follows the operator's, even when that changes."""


class Every(Struct, frozen=True, tag=True):
    seconds: int


class Once(Struct, frozen=True, tag=True):
    at: float


Schedule = Cron | Every | Once


class Due(Struct, frozen=True):
    at: float
    missed: int = 0
    """How many later due times have passed too. One run stands for them all."""


class Timetable(Struct, frozen=True, omit_defaults=True):
    next_at: float | None = None
    planned_at: float | None = None
    """A clock that shows an earlier time than this has been set back."""
    ran: tuple[Span, ...] = ()
    """The due times of a cron that have had a run, so that no clock brings one back."""
    before_set_back: "Timetable | None" = None
    """It holds again if the clock leaps back into place before the next run."""


def parse_cron(typed: str) -> Cron:
    from cronsim import CronSim, CronSimError

    expression = " ".join(typed.lstrip("\ufeff").lower().split())
    expression = _NICKNAMES.get(expression, expression)
    try:
        next(CronSim(expression, datetime.fromtimestamp(0, ZoneInfo("UTC"))))
    except (CronSimError, StopIteration, TypeError, ValueError, AssertionError) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "no time matches it"
        raise Invalid(
            f"{typed!r:.80} is not a cron expression: {cause}. Give the minute, hour, day, month "
            "and weekday, as in '30 7 * * mon-fri'."
        ) from None
    return Cron(expression)


def plan(schedule: Schedule, table: Timetable, zone: ZoneInfo, now: float) -> Timetable:
    """Start from now. Only a single time is still due once it has passed."""
    match schedule:
        case Once(at):
            return Timetable(at)
        case Every(seconds):
            return Timetable(now + seconds, now)
        case Cron():
            return Timetable(_next_without_a_run(schedule, table.ran, zone, now), now, table.ran)


def replan(schedule: Schedule, table: Timetable, zone: ZoneInfo, now: float) -> Timetable:
    """After the clock was set back or the zone changed. A run that is owed stays owed."""
    if table.next_at is not None and table.next_at <= now:
        return table
    was_set_back = now < (table.planned_at or now)
    before = (table.before_set_back or table) if was_set_back else None
    return replace(plan(schedule, table, zone, now), before_set_back=before)


def take_due(
    schedule: Schedule, table: Timetable, zone: ZoneInfo, now: float
) -> tuple[Due | None, Timetable]:
    """The run that is due now, if any, and the timetable once it has been started."""
    if (due := table.next_at) is None or due > now:
        return None, table
    before = table.before_set_back
    if before and now >= (before.planned_at or now) and now > due + LATE_SECONDS:
        return take_due(schedule, before, zone, now)  # As on a machine that boots in 1970.
    match schedule:
        case Once():
            return Due(due), Timetable()
        case Every(seconds):
            missed = int((now - due) // seconds)
            return Due(due, missed), Timetable(due + (missed + 1) * seconds, now)
        case Cron():
            table = replace(table, ran=_with_run(schedule, table.ran, zone, due))
            missed = _count_between(schedule, table.ran, zone, due, now)
            return Due(due, missed), plan(schedule, table, zone, now)


def in_words(schedule: Schedule, zone: ZoneInfo) -> str:
    from cronsim import CronSim

    match schedule:
        case Once():
            return "once"
        case Every(seconds):
            unit = next(unit for unit, size in _UNITS.items() if seconds % size == 0)
            count = seconds // _UNITS[unit]
            return f"every {count} {unit}s" if count > 1 else f"every {unit}"
        case Cron(expression):
            words = CronSim(expression, datetime.fromtimestamp(0, zone)).explain()
            return f"{words[0].lower()}{words[1:]} ({zone})"


def local_time(at: float, zone: ZoneInfo) -> str:
    """Such as `Tue 3 Mar 2026 17:00 CET`."""
    moment = datetime.fromtimestamp(at, zone)
    return f"{moment:%a} {moment.day} {moment:%b %Y %H:%M %Z}"


def _following(cron: Cron, zone: ZoneInfo, after: float) -> float | None:
    from cronsim import CronSim

    moments = CronSim(cron.expression, datetime.fromtimestamp(after, zone))
    if moments.fixup_tz is None:
        return _whenever_shown(cron, zone, int(after))
    # Fixed times of day. In the hour that autumn repeats, cronsim may give one from its first pass.
    return next((at for moment in moments if (at := moment.timestamp()) > after), None)


def _whenever_shown(cron: Cron, zone: ZoneInfo, after: int) -> float | None:
    """The next time that the zone's clocks show a match, found for one UTC offset at a time.

    Given the zone itself, cronsim errs where the clocks change at midnight or by half an hour.
    """
    from cronsim import CronSim

    def offset_at(at: int) -> timedelta:
        return datetime.fromtimestamp(at, zone).utcoffset() or timedelta()

    offset = offset_at(after + 1)
    moment = next(CronSim(cron.expression, datetime.fromtimestamp(after, timezone(offset))), None)
    if moment is None:
        return None
    due = int(moment.timestamp())
    for end in (min(due, after + _UNITS["day"]), due):
        if offset_at(end) != offset:
            unchanged = bisect(range(after + 1, end), False, key=lambda at: offset_at(at) != offset)
            return _whenever_shown(cron, zone, after + unchanged)
    return due


def _next_without_a_run(
    cron: Cron, ran: tuple[Span, ...], zone: ZoneInfo, after: float
) -> float | None:
    due = _following(cron, zone, after)
    for first, last in ran:
        if due is not None and first <= due <= last:
            due = _following(cron, zone, last)
    return due


def _count_between(
    cron: Cron, ran: tuple[Span, ...], zone: ZoneInfo, after: float, until: float
) -> int:
    for count in range(COUNTED_MISSES):
        due = _next_without_a_run(cron, ran, zone, after)
        if due is None or due > until:
            return count
        after = due
    return COUNTED_MISSES


def _with_run(cron: Cron, ran: tuple[Span, ...], zone: ZoneInfo, due: float) -> tuple[Span, ...]:
    """Runs in a row share a span. If there are too many spans, the two nearest become one."""
    spans = sorted([*ran, (due, due)])
    index = spans.index((due, due))
    if not (index and _following(cron, zone, spans[index - 1][1]) == due):
        if len(spans) <= _KEPT_SPANS:
            return tuple(spans)
        gaps = [later[0] - earlier[1] for earlier, later in pairwise(spans)]
        index = gaps.index(min(gaps)) + 1
    spans[index - 1 : index + 1] = [(spans[index - 1][0], spans[index][1])]
    return tuple(spans)
