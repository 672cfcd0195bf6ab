"""The terms under which a passage is indexed, and those that a question looks for."""

import re
from datetime import date, datetime, timedelta, tzinfo

from agentbox.recall.passages import Passage
from agentbox.storage.terms import stems_of
from agentbox.words import words

MAX_QUESTION_TERMS = 24
"""Each costs a look-up. A longer message is searched by its start and its end."""

TIMED = "§t"
"""A term of each passage that says when something is, and of each question that asks."""

_COMMON = """
a about after all also am an and any are as at be been before being both but by can could d did do
does doing don for from had has have having he hello her hers hey hi him his how i if in into is it
its just ll m me my no not of ok okay on or our please re s she should so some t than thanks that
the their them then there these they this those to too us ve very was we were what when where which
who whom whose why will with would yes you your
"""
_IRREGULAR = """
begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven,
eat ate eaten, feel felt, find found, fly flew flown, forget forgot forgotten, get got gotten,
give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden, hold held,
keep kept, know knew known, leave left, lend lent, lose lost, make made, meet met, pay paid,
person people, ride rode ridden, run ran, say said, see saw seen, sell sold, send sent,
sing sang sung, sleep slept, speak spoke spoken, spend spent, steal stole stolen, swim swam,
take took taken, teach taught, tell told, think thought, throw threw thrown, wake woke woken,
wear wore worn, win won, write wrote written
"""
_TIMES = """
ago friday last monday month months next recently saturday sunday thursday today tomorrow tonight
tuesday wednesday week weekend weeks year years yesterday
"""
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)

_COMMON_WORDS = frozenset(_COMMON.split())
_TIME_WORDS = frozenset(_TIMES.split())
_ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|time))\b")
_PLAIN_FORMS = {
    form: forms[0] for forms in map(str.split, _IRREGULAR.split(",")) for form in forms[1:]
}
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_DAY = re.compile("([0-9]{1,2})(?:st|nd|rd|th)?")
_YEAR = re.compile("20[0-9][0-9]")
_LEADS_A_MONTH = frozenset({"in", "of", "last", "since", "during", "early", "late"})


def of_passage(passage: Passage, zone: tzinfo) -> list[str]:
    said = words(passage.text)
    terms = _stems(said)
    if not _TIME_WORDS.isdisjoint(said):
        terms.append(TIMED)
    if passage.date:
        day = datetime.fromisoformat(passage.date).astimezone(zone)
        terms += [_year(day.year), _month(day.month), _day(day.month, day.day)]
    return terms


def of_question(text: str, today: date, *, keep_common: bool = False) -> list[str]:
    asked = words(text)
    telling = [word for word in asked if keep_common or word not in _COMMON_WORDS]
    terms = list(dict.fromkeys([*_dates(asked, today), *_stems(telling)]))
    half = MAX_QUESTION_TERMS // 2
    timed = [TIMED] if terms and _ASKS_WHEN.search(" ".join(asked)) else []
    return terms[:half] + terms[half:][-half:] + timed


def _stems(plain_words: list[str]) -> list[str]:
    return stems_of([_PLAIN_FORMS.get(word, word) for word in plain_words])


def _dates(asked: list[str], today: date) -> list[str]:
    """So that "what did I say on 8 May?" finds what was said then."""
    terms = []
    padded = ["", *asked, ""]
    for before, word, after in zip(padded, asked, padded[2:], strict=False):
        if _YEAR.fullmatch(word):
            terms.append(_year(int(word)))
        elif word == "yesterday":
            yesterday = today - timedelta(days=1)
            terms.append(_day(yesterday.month, yesterday.day))
        elif month := _MONTHS.get(word):
            if day := _DAY.fullmatch(before) or _DAY.fullmatch(after):
                terms += [_month(month), _day(month, int(day[1]))]
            elif word != "may" or before in _LEADS_A_MONTH or _YEAR.fullmatch(after):
                terms.append(_month(month))
    return terms


# No word holds a section sign, and the index takes it for a letter.
def _year(year: int) -> str:
    return f"§y{year}"


def _month(month: int) -> str:
    return f"§m{month}"


def _day(month: int, day: int) -> str:
    return f"§m{month}d{day}"
