"""Times as people type them. It is Tuesday 3 March 2026, 14:10, in Berlin."""

from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.triggers.meaning import JUST_PASSED_SECONDS, parse_when, schedule_of
from agentbox.triggers.phrases import within
from agentbox.triggers.schedule import Cron, Every, Once
from tests.support.long import THOROUGH
from tests.triggers.support import berlin

ZONE, NOW = ZoneInfo("Europe/Berlin"), berlin("2026-03-03 14:10")
SINGLE = {
    "03-03 17:00": "17:00|at 17:00|17.00|at five|5|5pm|5 PM|5\u202fp.m.|at 5 o'clock",
    "03-03 17:30": "5:30|half past five|at five thirty|530pm|at 1730|17:30h|2026-03-03 17:30",
    "03-03 17:45": "at quarter to six|at a quarter to 6",
    "03-03 20:00": "at 8|tonight at 8|8pm today|at 8 in the evening|19:00 UTC|2pm America/New_York",
    "03-03 14:30": "in 20m|20m|in 20 minutes|in 20 mins|+20m|20 min from now|\ufeff In 20M\r\n",
    "03-03 14:55": "in forty five minutes|in forty-five mins",
    "03-03 16:10": "in a couple of hours|in two hours",
    "03-03 14:40": "in half an hour",
    "03-03 15:40": "in 1h30m|in 1.5 hours|in an hour and a half|in 1 hour and 30 minutes|in 90min",
    "03-04 09:00": "tomorrow|tomorrow 9am|9am tomorrow|09:00|tomorrow morning|Tomorrow at 9|wed",
    "03-04 10:30": "10:30",
    "03-04 00:00": "midnight|tonight at midnight|12am|at 0:00",
    "03-04 01:00": "tonight at 1",
    "03-04 12:00": "noon|12pm|at 12 noon|tomorrow 12|tomorrow lunchtime",
    "03-04 19:00": "tomorrow evening|tomorrow evening at 7|7pm wednesday|at 7 tomorrow night",
    "03-05 09:00": "day after tomorrow|in 2 days at 9|thursday|on the 5th|5 march|March 5th, 2026",
    "03-06 12:00": "friday at noon|on Fri 12:00|noon on friday|next friday 12pm|fri 6 mar 12:00",
    "03-10 09:00": "tuesday|next tuesday|tuesday next week",
    "03-03 16:00": "tuesday at 4|2026-03-03T15:00:00Z|2026-03-03t16:00+01:00|2026-03-03T16:00:00",
    "03-31 09:00": "on the last day of the month|on the 31st",
    "04-02 14:10": "in 30 days",  # The clocks go forward in between.
    "04-03 14:10": "in a month",
    "03-29 03:30": "29 March 02:30",  # That time is skipped.
}
REPEATING = {
    Cron("0 8 * * *"): "every day at 8|daily at 8am|at 8 every day|every morning at 8|0 8 * * *",
    Cron("0 20 * * *"): "every evening at 8|each day 20:00|8pm daily",
    Cron("0 8,20 * * *"): "every day at 8am and 8pm|every day at 08:00, 20:00",
    Cron("30 7 * * mon-fri"): "every weekday at 7:30|weekdays 7:30|30 7 * * MON-FRI",
    Cron("0 18 * * mon,thu"): "every monday and thursday at 18:00|on mondays and thursdays 6pm",
    Cron("0 9 * * mon,tue,wed"): "every mon-wed|every monday to wednesday at 9",
    Cron("0 9 * * fri"): "every week on friday|every friday morning",
    Cron("0 9 1 * *"): "every month on the 1st|on the first of every month|monthly on the 1st at 9",
    Cron("0 9 15 * *"): "every 15th|every 15th at 9",
    Cron("0 9 * * mon#1"): "every first monday|on the first monday of every month at 9",
    Cron("0 9 * * 5l"): "every last friday|the last friday of the month",
    Cron("0 9 24 12 *"): "every year on 24 december|every Dec 24",
    Cron("0 8 * * *", "Asia/Tokyo"): "every day at 8 asia/tokyo",
    Cron("0 0 * * *"): "@daily|every day at midnight",
    Every(7200): "every 2 hours|every 2h|every two hours|every other hour",
    Every(3600): "every hour|hourly",
    Every(1800): "every 30m|every half an hour",
}


@pytest.mark.parametrize(("meant", "spellings"), [*SINGLE.items(), *REPEATING.items()])
def test_a_time_means_the_same_however_it_is_typed(meant, spellings):
    meant = Once(berlin(f"2026-{meant}")) if isinstance(meant, str) else meant
    found = {typed: parse_when(typed, ZONE, NOW) for typed in spellings.split("|")}
    assert {typed: it for typed, it in found.items() if it != meant} == {}


@pytest.mark.parametrize(
    ("typed", "at", "text"),
    [
        ("17:00 call mum", "03-03 17:00", "call mum"),
        ("me at five to call mum", "03-03 17:00", "call mum"),
        ("me to call mum at 5pm tomorrow.", "03-04 17:00", "call mum"),
        ("me to call mum at 5, please", "03-03 17:00", "call mum"),
        ("call mum in 20 minutes", "03-03 14:30", "call mum"),
        ("me tomorrow to call mum at 5", "03-04 17:00", "call mum at 5"),
        ("in 20m: 2 eggs\nand milk", "03-03 14:30", "2 eggs\nand milk"),
        ("in 20m 3 sandwiches", "03-03 14:30", "3 sandwiches"),
        ("5 to call mum", "03-03 17:00", "call mum"),
        ("tomorrow 3 things to buy", "03-04 09:00", "3 things to buy"),
        ("17:00 sun cream", "03-03 17:00", "sun cream"),
        ("17:00 daily standup", "03-03 17:00", "daily standup"),
        ("9am morning run", "03-04 09:00", "morning run"),
        ("17:00 - 20m of yoga", "03-03 17:00", "20m of yoga"),
        ("at 5 and 2 eggs", "03-03 17:00", "and 2 eggs"),
        ("meeting in room 5 at 4pm", "03-03 16:00", "meeting in room 5"),
        ("17:00 ママに電話", "03-03 17:00", "ママに電話"),
    ],
)
def test_a_reminder_has_its_time_first_or_last_and_keeps_the_rest(typed, at, text):
    pieces, rest = within(typed)
    assert (schedule_of(pieces, ZONE, NOW), rest) == (Once(berlin(f"2026-{at}")), text)


@pytest.mark.parametrize(
    "typed",
    [
        "18:00 24/12 gifts",
        "5.12. gifts",
        "every hour between 9 and 5 x",
        "every day except sunday x",
    ],
)
def test_what_cannot_be_read_of_a_time_does_not_pass_for_the_reminders_text(typed):
    with pytest.raises(Invalid, match="cannot read the time"):
        within(typed)


@pytest.mark.parametrize("typed", ["check room 5", "5 apples", "buy 2 m", "", "may I go"])
def test_a_number_in_a_reminder_is_not_taken_for_its_time(typed):
    assert within(typed)[0] == {}


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("soon", "not a time"),
        ("25:00", "no such date or time"),
        ("24.12", "no such date or time"),
        ("30 february", "no such date or time"),
        ("today 9am", "has passed"),
        ("2020-01-01T00:00:00Z", "has passed"),
        ("in 999999999 weeks", "no such date"),
        ("monday 6 march", "is a Friday"),
        ("9am EST", "ambiguous"),
        ("every 2 days at 9", "either an interval"),
        ("every 0m", "either an interval"),
        ("every day at 8:00 and 9:30", "differ in their minutes"),
        ("61 * * * *", "bad minute"),
        ("0 0 30 2 *", "bad day-of-month"),
    ],
)
def test_a_time_that_cannot_be_met_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Invalid, match=cause):
        parse_when(typed, ZONE, NOW)


WORDS = sorted(
    {word for row in (SINGLE | REPEATING).values() for word in row.replace("|", " ").split()}
)


@settings(max_examples=5000 if THOROUGH else 200)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=6).map(" ".join))
def test_any_words_give_a_time_that_is_ahead_or_a_clear_refusal(typed):
    def as_a_reminder(typed, *when):
        pieces, rest = within(typed)
        assert rest in typed.replace("\u202f", " ").replace("\xa0", " ")
        return schedule_of(pieces, *when)

    for read in (parse_when, as_a_reminder):
        with suppress(Invalid):
            found = read(typed, ZONE, NOW)
            assert not isinstance(found, Once) or found.at >= NOW - JUST_PASSED_SECONDS
