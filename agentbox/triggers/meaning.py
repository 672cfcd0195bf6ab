"""The schedule that a phrase stands for, at a time and in a zone."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from agentbox.config.operator import zone_name
from agentbox.config.section import BadSetting
from agentbox.errors import Invalid
from agentbox.triggers import phrases
from agentbox.triggers.phrases import MONTHS, NUMBERS, WEEKDAYS
from agentbox.triggers.schedule import Cron, Every, Once, Schedule, local_time, parse_cron

EXAMPLES = "17:00, in 20m, tomorrow 9am, friday at noon, 2031-12-24 18:00 or every day at 8"
JUST_PASSED_SECONDS = 60
"""A time that was worked out a moment ago may be over when it arrives. It is then due at once."""
_LONGEST_SECONDS = 100 * 365 * 86400
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_USUAL_HOURS = {"": 9, "morning": 9, "afternoon": 15, "evening": 19, "night": 21}
_NAMED_HOURS = {"noon": 12, "midday": 12, "lunch": 12, "lunchtime": 12, "midnight": 24}
_WORDS = {"half": 30, "quarter": 15, "couple": 2, **NUMBERS}
_MONTHS_IN = {"year": 12, "month": 1}
_PERIODS = {
    "hourly": "hour",
    "daily": "day",
    "everyday": "day",
    "weekly": "week",
    "monthly": "month",
    "yearly": "year",
}
_DAYS = {"relative", "weekdays", "day"}

Pieces = dict[str, str]


def parse_when(typed: str, zone: ZoneInfo, now: float) -> Schedule:
    """A phrase, a time in RFC 3339, or a cron expression."""
    if pieces := phrases.whole(typed):
        return schedule_of(pieces, zone, now)
    if re.match(r"\s*(@[a-zA-Z]+\s*$|([\d*][\d*,/-]*\s+){2}\S+\s+\S+\s+\S)", typed):
        return parse_cron(typed)
    raise Invalid(f"{typed!r:.80} is not a time that the box can read. Write one like {EXAMPLES}.")


def parse_zone(typed: str) -> ZoneInfo:
    try:
        return ZoneInfo(zone_name("time_zone", typed))
    except BadSetting:
        raise Invalid(
            f"{typed!r:.60} is not a time zone's name. Give one such as America/New_York or UTC."
        ) from None


def schedule_of(pieces: Pieces, zone: ZoneInfo, now: float) -> Schedule:
    if named := pieces.get("zone"):
        if named not in ("utc", "gmt") and "/" not in named:
            raise Invalid(f"{named.upper()} is ambiguous. Name the zone, as in America/New_York.")
        zone = parse_zone(named)
    try:
        if "every" not in pieces:
            return _ahead(_single_time(pieces, zone, now), zone, now)
        repeating = _repeating(pieces, datetime.fromtimestamp(now, zone).date())
    except Invalid:
        raise
    except (ValueError, OverflowError):
        raise Invalid(f"There is no such date or time. Write one like {EXAMPLES}.") from None
    if named and isinstance(repeating, Cron):
        return Cron(repeating.expression, str(zone))
    return repeating


def _ahead(at: float, zone: ZoneInfo, now: float) -> Once:
    if at < now - JUST_PASSED_SECONDS:
        raise Invalid(
            f"{local_time(at, zone)} has passed; it is now {local_time(now, zone)}. "
            "Give a later time."
        )
    if at > now + _LONGEST_SECONDS:
        raise Invalid("That is over 100 years away. Give an earlier time.")
    return Once(at)


def _single_time(pieces: Pieces, zone: ZoneInfo, now: float) -> float:
    if "instant" in pieces:
        return datetime.fromisoformat(pieces["instant"].upper()).timestamp()
    moment = datetime.fromtimestamp(now, zone)
    has_a_time = "clock" in pieces or "part" in pieces
    if "delay" in pieces:
        months, seconds = _length(pieces["delay"])
        units = [span["unit"] for span in re.finditer(phrases.SPAN, pieces["delay"])]
        in_days = all(unit.startswith(("d", "w", "mo", "y")) for unit in units)
        if pieces.keys() & _DAYS or (has_a_time and not in_days):
            raise Invalid("That names two times. Give a wait, or else a day and a time.")
        if not in_days:
            return now + seconds
        # Days are counted on the calendar, so that daylight saving does not shift the hour.
        day = _months_later(moment.date(), months)
        later = datetime.combine(day, moment.timetz()) + timedelta(seconds=seconds)
        if not has_a_time:
            return later.timestamp()
        days = [later.date()]
    else:
        days = _days(pieces, moment.date())
    readings, *others = _times_of_day(pieces)
    if others:
        raise Invalid("That names two times. Set a reminder for each.")
    times = [
        (datetime.combine(day, time(), zone) + reading).timestamp()
        for day in days
        # "At 8" in the afternoon is this evening.
        for reading in (readings if day == moment.date() else readings[:1])
    ]
    return next((at for at in times if at > now), times[-1])


def _days(pieces: Pieces, today: date) -> list[date]:
    """The days that may be meant, earliest first."""
    relative = " ".join(pieces.get("relative", "").split())
    if "day" in pieces:
        found = list(_dates(pieces, today))
        if not found:
            raise ValueError
    elif relative == "next month":
        found = [_months_later(today, 1)]
    elif relative == "next week":
        start = today + timedelta(7 - today.weekday())
        found = [start + timedelta(count) for count in range(7 if "weekdays" in pieces else 1)]
    elif relative:
        ahead = 2 if "after" in relative else int(relative in ("tomorrow", "tmr", "tmrw"))
        found = [today + timedelta(ahead)]
    else:
        found = [today + timedelta(count) for count in range("next" in pieces, 8)]
    if "weekdays" not in pieces:
        return found
    weekday, *others = _weekdays(pieces["weekdays"])
    if others:
        raise Invalid("That names several days. Put `every` first, or set a reminder for each.")
    if "month" in pieces:
        found = [day for day in found if day >= today][:1] or found
    if not (fitting := [day for day in found if day.weekday() == weekday]):
        raise Invalid(f"{found[0]} is a {found[0]:%A}. Check the day.")
    return fitting


def _dates(pieces: Pieces, today: date) -> Iterator[date]:
    if "year" in pieces:
        months = [(int(pieces["year"]), _month(pieces["month"]))]
    elif "month" in pieces:
        months = [(today.year + count, _month(pieces["month"])) for count in range(9)]
    else:
        skipped = "month" in pieces.get("relative", "")
        later = (_months_later(today, count) for count in range(skipped, 15))
        months = [(day.year, day.month) for day in later]
    for year, month in months:
        named = {"first": 1, "last": calendar.monthrange(year, month)[1]}
        with suppress(ValueError):  # Not every month has a 31st.
            yield date(year, month, named.get(pieces["day"]) or int(pieces["day"]))


def _repeating(pieces: Pieces, today: date) -> Cron | Every:
    period = _PERIODS.get(pieces.get("period", ""), pieces.get("period", ""))
    if pieces.keys() & {"delay", "relative", "next", "year", "instant"}:
        raise Invalid("A repeating time cannot have a start. Leave that out.")
    if "interval" in pieces or period in ("second", "minute", "hour"):
        return _interval(pieces, period)
    times = [readings[0].seconds for readings in _times_of_day(pieces)]
    if len({seconds % 3600 for seconds in times}) > 1:
        raise Invalid("Those times differ in their minutes. Set one for each.")
    hours = ",".join(str(seconds // 3600) for seconds in times)
    day = {"first": "1", "last": "L"}.get(pieces.get("day", ""), pieces.get("day", "*"))
    month = str(_month(pieces["month"])) if "month" in pieces else "*"
    weekdays = {"weekday": "mon-fri", "weekend": "sat,sun"}.get(period, "*")
    if "weekdays" in pieces:
        weekdays = ",".join(WEEKDAYS[index] for index in _weekdays(pieces["weekdays"]))
        if nth := pieces.get("nth"):
            number = _weekdays(pieces["weekdays"])[0] + 1
            weekdays = f"{number}L" if nth == "last" else f"{weekdays}#{phrases.ORDINALS[nth]}"
    elif period == "week":
        weekdays = WEEKDAYS[today.weekday()]
    if period in ("month", "year") and day == "*" and "nth" not in pieces:
        day = str(today.day)
    if period == "year" and month == "*":
        month = str(today.month)
    if day != "*" and weekdays != "*":  # To cron, that means either.
        raise Invalid("Give either a weekday or a day of the month.")
    return parse_cron(f"{times[0] // 60 % 60} {hours} {day} {month} {weekdays}")


def _interval(pieces: Pieces, period: str) -> Every:
    months, seconds = _length(pieces.get("interval", f"1 {period}").replace("other", "2"))
    if months or not seconds or pieces.keys() & {"clock", "part", *_DAYS}:
        raise Invalid(
            "Give either an interval of up to weeks, as in every 2 hours, or days and a time, as "
            "in every monday at 9. A cron expression can say more."
        )
    if seconds > _LONGEST_SECONDS:
        raise ValueError
    return Every(seconds)


def _length(text: str) -> tuple[int, int]:
    """Months, and seconds beside them."""
    months, seconds = 0, 0.0
    for span in re.finditer(phrases.SPAN, text):
        count = _number(span["count"] or "0.5") + 0.5 * bool(span["and_half"])
        if size := _MONTHS_IN.get(span["unit"].removesuffix("s")):
            months += int(count * size)
            seconds += count * size % 1 * 30 * 86400
        else:
            seconds += count * _UNIT_SECONDS[span["unit"][0]]
    return months, round(seconds)


def _times_of_day(pieces: Pieces) -> list[list[timedelta]]:
    """For each time that is named, what it may mean, the likeliest first."""
    part = pieces.get("part", "")
    clocks = re.finditer(phrases.CLOCK, pieces.get("clock", ""))
    return [_readings(clock, part) for clock in clocks] or [[timedelta(hours=_USUAL_HOURS[part])]]


def _readings(clock: re.Match[str], part: str) -> list[timedelta]:
    minute = _number(clock["minute"] or clock["words"] or "0")
    second = int(clock["second"] or 0)
    if minute > 59 or second > 59:
        raise ValueError
    if clock["fraction"]:
        minute += _number(clock["fraction"]) * (1 if clock["way"] == "past" else -1)
    return [timedelta(hours=hour, minutes=minute, seconds=second) for hour in _hours(clock, part)]


def _hours(clock: re.Match[str], part: str) -> list[int]:
    """Those from 24 on are in the night that follows the day."""
    word = clock["hour"]
    if word in _NAMED_HOURS:
        return [_NAMED_HOURS[word]]
    hour = int(_number(word))
    if (
        hour > 24
        or (hour == 24 and int(clock["minute"] or 0))
        or (hour > 12 and clock["meridiem"] == "a")
    ):
        raise ValueError
    if hour > 12:
        return [hour]
    if part == "night" and hour % 12 < 5 and clock["meridiem"] != "p":
        return [hour % 12 + 24]
    if clock["meridiem"] or part:
        is_early = clock["meridiem"] == "a" if clock["meridiem"] else part == "morning"
        return [hour % 12 + (0 if is_early else 12)]
    if hour in (0, 12) or word.startswith("0") or (len(word) == 2 and clock["minute"]):
        return [hour]
    return [hour + 12] if hour <= 5 else [hour, hour + 12]


def _number(text: str) -> float:
    """Such as `1.5`, `forty five`, `a quarter` or `an`."""
    if text[0].isdigit():
        return float(text)
    return sum(_WORDS.get(word, 0) for word in re.findall("[a-z]+", text)) or 1


def _weekdays(text: str) -> list[int]:
    """Monday is 0."""
    found: list[int] = []
    for dash, name in re.findall(rf"(-|to|through)?\s*({phrases.WEEKDAY})", text):
        index = WEEKDAYS.index(name[:3])
        while dash and found and found[-1] != index:
            found.append((found[-1] + 1) % 7)
        found.append(index)
    return sorted(set(found))


def _month(word: str) -> int:
    return int(word) if word.isdigit() else MONTHS.index(word[:3]) + 1


def _months_later(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
