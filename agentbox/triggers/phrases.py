"""Finding a time in what people type: "17:00", "in 20m", "every weekday at half past seven".

A phrase is a row of pieces in any order. `meaning.py` works out the schedule that they stand for.
"""

import re
from dataclasses import dataclass, field

from agentbox.errors import Invalid

LONGEST_PHRASE = 200
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ONE_TO_TWELVE = "one two three four five six seven eight nine ten eleven twelve"
NUMBERS = {word: number for number, word in enumerate(_ONE_TO_TWELVE.split(), 1)}
NUMBERS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "ninety": 90}
ORDINALS = {
    "first": 1,
    "1st": 1,
    "second": 2,
    "2nd": 2,
    "third": 3,
    "3rd": 3,
    "fourth": 4,
    "4th": 4,
}

_WORD_NUMBER = rf"(?:(?:twenty|thirty|forty|fifty)[ -]five|{'|'.join(NUMBERS)})\b"
_UNIT = (
    r"(?:years?|months?|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|"
    r"h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"
)
SPAN = (
    rf"(?:half\s+an?\s+|(?P<count>\d{{1,9}}(?:\.\d{{1,3}})?\s*|"
    rf"(?:a\s+couple(?:\s+of)?|an?|{_WORD_NUMBER})\s+))"
    rf"(?P<unit>{_UNIT})(?![a-z])(?P<and_half>\s+and\s+a\s+half)?"
)
WEEKDAY = (
    r"(?:mon(?:day)?|tue(?:s|sday)?|wed(?:nesday)?|thu(?:rs?|rsday)?|fri(?:day)?|"
    r"sat(?:urday)?|sun(?:day)?)"
)
CLOCK = (
    rf"(?:(?P<fraction>half|(?:a\s+)?quarter|\d\d?|{_WORD_NUMBER})\s+(?P<way>past|to)\s+)?"
    rf"(?P<hour>\d\d?(?!\d(?!\d))|{_WORD_NUMBER}|noon|lunch(?:time)?|midday|midnight)"
    r"(?:[:.h]?(?P<minute>\d\d)(?::(?P<second>\d\d))?h?|\s+(?P<words>fifteen|thirty|forty.five))?"
    r"(?:\s*o['\u2019]?clock|\s+noon)?(?:\s*(?P<meridiem>[ap])\.?m\b\.?)?"
)


def _without_groups(pattern: str) -> str:
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


_SPANS = rf"{_without_groups(SPAN)}(?:\s*(?:and\s+)?{_without_groups(SPAN)})*"
_CLOCK = _without_groups(CLOCK)
_LAST = r"(?=\s+(?:to|at|on|that|and)\b|\s*[,:.!]|\s*$)"
"""Follows words that might otherwise begin the reminder's own text."""
_SURELY_A_CLOCK = (
    r"(?=\d\d?[:.]\d\d|\w+\s*(?:[ap]\.?m\b|o['\u2019]?clock|past\b)|noon|mid|lunchtime)"
)
_MORE_CLOCKS = rf"(?:(?:\s*,\s*|\s+and\s+)(?:(?:at\s+|{_SURELY_A_CLOCK}){_CLOCK}|{_CLOCK}{_LAST}))*"
_MORE_WEEKDAYS = rf"(?:(?:\s*[,&/-]\s*|,?\s+(?:and|to|through)\s+){WEEKDAY}s?)*"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?:,?\s+(?P<year>\d{4}))?"
_PART = r"(?P<part>morning|afternoon|evening|night)"
_EVERY = r"(?P<every>every|each)\s+"

_ANYWHERE = (
    r"(?:at\s+)?(?P<instant>\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d))",
    r"(?:on\s+|at\s+)?(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:t(?P<clock>\d\d:\d\d(?::\d\d)?)(?:\.\d+)?)?",
    rf"(?:in\s+|after\s+|\+)(?P<delay>{_SPANS})(?:\s+from\s+now)?",
    rf"(?P<delay>{_SPANS})\s+from\s+now",
    rf"(?:on\s+the\s+|the\s+|each\s+|every\s+)(?P<nth>{'|'.join(ORDINALS)}|last)\s+"
    rf"(?P<weekdays>{WEEKDAY})\s+of\s+(?:the|each|every)\s+(?P<every>)(?P<period>month)",
    rf"{_EVERY}(?P<nth>first|1st|last)\s+(?P<weekdays>{WEEKDAY})",
    rf"{_EVERY}(?P<day>\d\d?)(?:st|nd|rd|th)(?!\s+(?:day|week|hour|of|{WEEKDAY}|{_without_groups(_MONTH)})\b)",
    rf"{_EVERY}(?P<interval>{_SPANS}|other\s+\w+)",
    rf"{_EVERY}(?P<period>second|minute|hour|day|weekday|weekend|week|month|year)",
    rf"{_EVERY}{_PART}",
    rf"{_EVERY}(?P<weekdays>{WEEKDAY}s?{_MORE_WEEKDAYS})",
    rf"(?:on\s+)?(?P<every>)(?P<weekdays>(?=\w+days){WEEKDAY}s{_MORE_WEEKDAYS})",
    r"(?:on\s+|at\s+)?(?P<every>)(?P<period>weekday|weekend)s",
    r"(?P<every>)(?P<period>hourly|daily|weekly|monthly|yearly|everyday)" + _LAST,
    r"(?P<relative>to)(?P<part>night)",
    rf"(?P<relative>tomorrow)\s+{_PART}",
    rf"(?P<relative>this)\s+{_PART}",
    r"(?P<relative>today|tomorrow|tmrw?|(?:the\s+)?day\s+after\s+tomorrow)",
    r"(?P<relative>next\s+(?:week|month))",
    r"(?:(?:on\s+)?(?:(?P<next>next)|this)\s+|on\s+|(?=\w+day))"
    rf"(?P<weekdays>{WEEKDAY}{_MORE_WEEKDAYS})",
    rf"(?:on\s+|{_EVERY})?(?:the\s+)?{_DAY}\s+(?:of\s+)?{_MONTH}{_YEAR}",
    rf"(?:on\s+|{_EVERY})?{_MONTH}\s+(?:the\s+)?{_DAY}{_YEAR}",
    r"(?:on\s+the|(?=the\s+\S+\s+(?:day\s+)?(?:of|at)\b)the)\s+"
    r"(?P<day>\d\d?(?=[snrt])|first|last(?=\s+day))(?:st|nd|rd|th)?(?:\s+day)?"
    rf"(?:\s+of\s+(?:the\s+month|{_EVERY}(?P<period>month)))?",
    rf"(?:at\s+|@\s*|{_SURELY_A_CLOCK})(?P<clock>{_CLOCK}{_MORE_CLOCKS})",
    rf"(?:in\s+the|at)\s+{_PART}",
)
_AT_THE_START = (
    rf"(?=\d)(?P<delay>{_SPANS})",
    r"(?P<every>)(?P<period>hourly|daily|weekly|monthly|yearly|everyday)",
    rf"(?P<weekdays>{WEEKDAY}{_MORE_WEEKDAYS})",
    rf"(?P<clock>{_CLOCK})(?=\s*$|\s+(?:to|today|tomorrow|tonight)\b)",
)
_AFTER_A_DAY = (_PART, rf"(?P<clock>{_CLOCK}){_LAST}", rf"(?P<weekdays>{WEEKDAY}){_LAST}")
_AFTER_A_CLOCK = (
    r"(?P<zone>utc|gmt|(?:africa|america|asia|atlantic|australia|europe|indian|pacific)/[\w/+-]+|"
    r"(?-i:[ECMP][SD]?T|[CEW]ES?T|[BIJ]ST|A[CEW][SD]T))",
    rf"(?P<weekdays>{WEEKDAY}){_LAST}",
)
_UNREAD = (
    r"\s*,?\s*(?P<it>(?:until|till|except|starting|between|from\s+\d)\b|of\s+(?:each|every)\b|"
    r"(?:on\s+)?\d\d?(?:/\d\d?\b(?!\s+(?:of|a|cup))|\.\d\d?\.))"
)
"""More about the time, which must not pass for the reminder's text."""
_DOTTED_DATE = r"\s*(?P<it>\d\d?\.\d\d?\.)"
_GAP, _END = r"[\s,]*", r"(?=[\s,;!?]|[.:](?!\d)|$)"
_FLAGS = re.IGNORECASE | re.ASCII


@dataclass(frozen=True)
class Phrase:
    pieces: dict[str, str] = field(default_factory=dict)
    """In lower case, by the names of the groups above."""
    end: int = 0


def whole(text: str) -> dict[str, str]:
    """The pieces of a text that is only a time. There are none if it holds anything else."""
    text = " ".join(text.lstrip("\ufeff").split())
    phrase = _read(text)
    return {} if text[phrase.end :].strip(" .!") else phrase.pieces


def within(text: str) -> tuple[dict[str, str], str]:
    """The pieces of the time with which a reminder begins or ends, and the rest of it."""
    text = re.sub("[\xa0\u202f]", " ", text)  # Phones put these before AM and PM.
    text = re.sub(r"(?i)^\s*me\b\s*", "", text)
    first = _read(text)
    rest = text[first.end :]
    if unread := re.match(_UNREAD, rest if first.pieces else "", _FLAGS) or re.match(
        _DOTTED_DATE, text
    ):
        raise Invalid(
            f"I cannot read the time from {unread['it']!r} on. Write a date as 24 december. For "
            "more than /remind can say, there is `agentbox trigger add --plain --cron`."
        )
    if not first.pieces:
        last, start = _at_the_end(rest)
        return last, _trimmed(rest[:start])
    if "clock" not in first.pieces and not first.pieces.keys() & {"delay", "interval", "instant"}:
        last, _ = _at_the_end(rest)  # As in "tomorrow to call mum at 5".
        if "clock" in last and last.keys() <= {"clock", "zone"}:
            return first.pieces | last, _trimmed(rest)
    return first.pieces, _trimmed(rest)


def _at_the_end(text: str) -> tuple[dict[str, str], int]:
    for word in re.finditer(r"(?<=\s)\S", text[-LONGEST_PHRASE:]):
        start = max(0, len(text) - LONGEST_PHRASE) + word.start()
        phrase = _read(text[start:], at_the_start=False)
        after = text[start + phrase.end :].strip(" \n,.!?").lower()
        if phrase.pieces and after in ("", "please", "thanks"):
            return phrase.pieces, start
    return {}, len(text)


def _trimmed(text: str) -> str:
    """Without the punctuation and the small words that join it to the time."""
    text = re.sub(r"^[\s,;:]*(?:[-\u2013\u2014.]\s+)?", "", text)
    return re.sub(r"(?i)^(?:me\s+)?(?:to|that)\s+", "", text).rstrip(" \n,")


def _read(text: str, *, at_the_start: bool = True) -> Phrase:
    text, phrase = text[:LONGEST_PHRASE], Phrase()
    while longer := _with_next_piece(text, phrase, at_the_start):
        phrase = longer
    return phrase


def _with_next_piece(text: str, phrase: Phrase, at_the_start: bool) -> Phrase | None:
    """No piece comes twice, and one that does not fit is left to the reminder's text."""
    if "instant" in phrase.pieces:
        return None
    patterns: tuple[str, ...]
    if "clock" in phrase.pieces:
        patterns = (*_ANYWHERE, *_AFTER_A_CLOCK)
    elif phrase.pieces:
        patterns = (*_ANYWHERE, *_AFTER_A_DAY)
    else:
        patterns = (*_ANYWHERE, *(_AT_THE_START if at_the_start else ()))
    for pattern in patterns:
        if found := re.compile(f"{_GAP}(?:{pattern}){_END}", _FLAGS).match(text, phrase.end):
            new = {name: it.lower() for name, it in found.groupdict().items() if it is not None}
            if not new.keys() & phrase.pieces.keys():
                return Phrase(phrase.pieces | new, found.end())
    return None
