"""Over zones, clock changes and kills: a due time runs at most once, and none is silently lost."""

import json
from datetime import datetime, timedelta
from functools import cache
from random import Random
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.api.triggers import RunTrigger
from agentbox.triggers.schedule import (
    COUNTED_MISSES,
    Cron,
    Every,
    Timetable,
    plan,
    replan,
    take_due,
)
from tests.soak.clock import Clock
from tests.support.box import BoxProcess
from tests.support.long import THOROUGH, long
from tests.triggers.support import add, after_a_run, fired, notices, when_it_is

HOUR, DAY = 3600, 86400
CHANGES = [
    ("Europe/Berlin", "2026-03-29"),
    ("Europe/Berlin", "2026-10-25"),
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
    ("Australia/Lord_Howe", "2026-04-05"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Santiago", "2026-04-05"),  # At midnight.
    ("America/Santiago", "2026-09-06"),
    ("America/Havana", "2026-03-08"),
    ("America/Havana", "2026-11-01"),
    ("Pacific/Chatham", "2026-09-27"),
    ("Antarctica/Troll", "2026-10-25"),  # By two hours.
    ("Pacific/Apia", "2011-12-30"),  # That day was left out.
    ("Asia/Kathmandu", "2026-06-01"),
]
MINUTES = {"0": {0}, "30": {30}, "15,45": {15, 45}, "*/30": {0, 30}}
HOURS = {"0": {0}, "2": {2}, "1-3": {1, 2, 3}, "8,23": {8, 23}, "*": set(range(24))}
HOURS["*/6"] = {0, 6, 12, 18}
WEEKDAYS = {"*": set(range(7)), "sun": {6}, "mon-sat": set(range(6))}


@cache
def due_times(zone, day, minute, hour, weekday):
    """By watching a wall clock for three weeks. As in Debian's cron, a fixed time that is skipped
    is due right after the gap, and one that is repeated is due the first time only."""

    def matches(wall):
        is_the_time = wall.minute in MINUTES[minute] and wall.hour in HOURS[hour]
        return is_the_time and wall.weekday() in WEEKDAYS[weekday]

    if "*" in minute + hour:
        return [at for at, wall, _ in wall_clock(zone, day) if matches(wall)]
    return [at for at, _, passed in wall_clock(zone, day) if any(map(matches, passed))]


@cache
def wall_clock(zone, day):
    """Each quarter of an hour: what it shows, and the times that it passes for the first time."""
    middle, step, latest, readings = int(noon_of(day)), timedelta(minutes=15), None, []
    for at in range(middle - 10 * DAY, middle + 10 * DAY, 900):
        wall = datetime.fromtimestamp(at, ZoneInfo(zone)).replace(tzinfo=None)
        latest = latest or wall
        passed = [latest + step * (n + 1) for n in range((wall - latest) // step)]
        readings.append((at, wall, passed))
        latest = max(latest, wall)
    return readings


def noon_of(day):
    return datetime.fromisoformat(f"{day}T12:00Z").timestamp()


def stored(table):
    return msgspec.json.decode(msgspec.json.encode(table), type=Timetable)


fields = st.tuples(*(st.sampled_from(list(each)) for each in (MINUTES, HOURS, WEEKDAYS)))
lengths = st.sampled_from([1, 61, 1700, HOUR, 5 * HOUR, 20 * HOUR]) | st.integers(1, 20 * HOUR)
events = st.lists(st.tuples(st.sampled_from(["up", "up", "down", "back"]), lengths), max_size=9)


@settings(max_examples=5000 if THOROUGH else 100)
@given(st.sampled_from(CHANGES), fields, st.integers(0, 40 * HOUR), events)
def test_each_due_time_runs_at_most_once_or_is_counted_in_a_late_run(change, fields, early, events):
    """To a timetable, a kill and a leap ahead are the same: time passes unseen."""
    zone, cron = ZoneInfo(change[0]), Cron("{} {} * * {}".format(*fields))
    expected, ran = due_times(*change, *fields), []
    now = furthest = noon_of(change[1]) - early
    table = plan(cron, Timetable(), zone, now)
    for kind, seconds in events:
        if kind == "back":
            table = stored(replan(cron, table, zone, now := now - seconds))
            continue
        until = now + seconds
        owed = [at for at in expected if now < at <= until and at not in ran]
        runs = []
        while table.next_at <= until:
            due, table = take_due(
                cron, stored(table), zone, table.next_at if kind == "up" else until
            )
            runs += [due] * bool(due)
        if kind == "up":
            assert [(due.at, due.missed) for due in runs] == [(at, 0) for at in owed]
        else:
            # A time that the clock had passed before it was set back need not be made up for.
            covered = [at for at in owed if runs and at >= runs[0].at]
            assert set(covered) >= {at for at in owed if at > furthest}
            late = [(at, min(len(covered) - 1, COUNTED_MISSES)) for at in covered[:1]]
            assert [(due.at, due.missed) for due in runs] == late
        ran += [due.at for due in runs]
        now, furthest = until, max(furthest, until)
    assert len(ran) == len(set(ran))


@pytest.mark.parametrize(("zone", "day"), CHANGES if THOROUGH else CHANGES[:6])
def test_every_kind_of_expression_agrees_with_a_wall_clock_across_a_change(zone, day):
    start, end = noon_of(day) - 2 * DAY, noon_of(day) + DAY
    for minute in MINUTES:
        for hour in HOURS:
            cron, found = Cron(f"{minute} {hour} * * *"), []
            table = plan(cron, Timetable(), ZoneInfo(zone), start)
            while table.next_at <= end:
                found.append(table.next_at)
                _, table = take_due(cron, table, ZoneInfo(zone), table.next_at)
            wanted = [at for at in due_times(zone, day, minute, hour, "*") if start < at <= end]
            assert found == wanted, cron


@given(st.integers(1, DAY), st.lists(st.integers(0, 10 * DAY), max_size=20))
def test_an_interval_keeps_its_beat_and_counts_every_run_that_it_missed(seconds, waits):
    zone, now, counted = ZoneInfo("UTC"), 0, 0
    table = plan(Every(seconds), Timetable(), zone, now)
    for wait in waits:
        due, table = take_due(Every(seconds), table, zone, now := now + wait)
        if due:
            assert due.at == (counted + 1) * seconds
            counted += 1 + due.missed
    assert counted == now // seconds


@pytest.mark.parametrize("schedule", [Cron("0 8 * * *"), Every(DAY)], ids=str)
def test_a_machine_that_boots_in_1970_makes_no_extra_run(schedule):
    zone, now = ZoneInfo("UTC"), noon_of("2026-03-03")
    table = plan(schedule, Timetable(), zone, now)
    assert take_due(schedule, replan(schedule, table, zone, 30), zone, now + 60) == (None, table)


def test_a_clock_that_was_years_ahead_leaves_no_years_of_silence():
    zone, cron, now = ZoneInfo("UTC"), Cron("0 8 * * *"), noon_of("2026-03-03")
    table = plan(cron, Timetable(), zone, now)
    for days in range(3000, 3200, 5):
        first, table = take_due(cron, table, zone, now + days * DAY)
        assert first.missed
    assert replan(cron, table, zone, now).next_at == now + 44 * HOUR  # Tomorrow's has been made.


@long
@pytest.mark.parametrize("seed", range(3))
def test_a_real_box_keeps_that_promise_through_kills_and_clock_changes(tmp_path, monkeypatch, seed):
    random, clock = Random(seed), Clock(tmp_path / "clock")
    scribe = ["sh", "-c", "grep -o '^Trigger.*Do what' | tee -a asked"]
    box = BoxProcess(tmp_path / "home", f"[agents.assistant]\ncommand = {json.dumps(scribe)}\n")
    box.command = clock.command
    monkeypatch.setattr("time.time", clock.now)
    zone, day = random.choice([change for change in CHANGES if change[1] > "2026"])
    began = noon_of(day) - 20 * HOUR + 100
    clock.jump(began - clock.now())
    try:
        box.start()
        triggers = [
            (
                add(
                    box,
                    f"{kind} {plain}",
                    cron="{} {} * * {}".format(*kind),
                    time_zone=zone,
                    plain=plain,
                ),
                kind,
            )
            for kind in [("0", "2", "*"), ("30", "1-3", "*"), ("15,45", "*", "*")]
            for plain in (False, True)
        ]
        for _ in range(10):
            leap_and_kill(box, clock, random, [trigger for trigger, _ in triggers])
        said, asked = notices(box), (box.home.workspaces / "assistant/asked").read_text()
        for trigger, kind in triggers:
            runs = fired(box, trigger)
            timed = [(due, missed) for due, missed in runs if due]
            assert len({due for due, _ in timed}) == len(timed)
            expected, covered, ran = due_times(zone, day, *kind), set(), set()
            for due, missed in timed:
                covered |= set([at for at in expected if at >= due and at not in ran][: missed + 1])
                ran.add(due)
            assert ran <= set(expected)
            assert covered >= {at for at in expected if began < at <= clock.now()}
            mark = f"Reminder: {trigger.text}" if trigger.plain else f"Trigger {trigger.id} "
            assert sum(mark in text for text in said) == len(runs), "an answer or a failure each"
        timed_prompts = [line for line in asked.splitlines() if " due " in line]
        assert len(timed_prompts) == len(set(timed_prompts)) > 0
    finally:
        box.kill()


def leap_and_kill(box, clock, random, triggers):
    kill = random.choice(["before the leap", "among the runs", None])
    if kill == "before the leap":
        box.kill()
    clock.jump(random.choice([HOUR // 2, HOUR, 4 * HOUR, 9 * HOUR, -HOUR]))
    if kill == "among the runs":
        when_it_is(box, triggers[-1], lambda info: info.next_at > clock.now())
        box.kill()
    if kill:
        box.start()
    for trigger in triggers:
        info = when_it_is(box, trigger, lambda t: t.state == "waiting" and t.next_at > clock.now())
        if info.last_run and info.last_run.outcome == "failed":
            box.call(RunTrigger(trigger.id))
            after_a_run(box, trigger)
