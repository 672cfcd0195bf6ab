"""Times as records and messages give them, and durations as people type them."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from agentbox.errors import Invalid

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = r"([0-9]{1,9})\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)"


def utc(at: float) -> str:
    """RFC 3339, to the second."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")[:-6] + "Z"


def timestamp(at: float) -> str:
    """RFC 3339, to the millisecond."""
    second, microseconds = divmod(round(at * 1_000_000), 1_000_000)
    return f"{_up_to_seconds(second)}.{microseconds // 1000:03}Z"


@lru_cache(maxsize=4)  # Each write is stamped, and many share a second.
def _up_to_seconds(second: int) -> str:
    return utc(second).removesuffix("Z")


def unix_time(text: str) -> float:
    """The time that `utc` or `timestamp` wrote."""
    return datetime.fromisoformat(text).timestamp()


def seconds(duration: str) -> int:
    text = duration.strip().lower()
    if re.fullmatch(rf"(?:{_SPAN}\s*)+", text):
        total = sum(int(count) * _UNITS[unit[0]] for count, unit in re.findall(_SPAN, text))
        if 0 < total <= 100 * 365 * 86400:
            return total
    raise Invalid(f"{duration!r} is not a duration. Write one such as 90s, 30m, 12h, 7d or 2w.")
