"""The verdict, from runs that are written out: `a+` passed, `a-` failed, `a~` was skipped."""

import random

import pytest

from agentbox.work.checking.reports import Report
from agentbox.work.checking.run import Run
from agentbox.work.checking.verdict import Evidence, judge
from tests.work.checking.support import outcome

SIGNS = {"+": "passed", "-": "failed", "~": "skipped"}


def runs(text):
    """`a!` did not load, a number is the exit code of a run with no report, and `|` parts runs."""
    found = []
    for words in map(str.split, filter(None, text.split("|"))):
        if words[0].isdigit():
            found.append(Run(int(words[0])))
            continue
        tests = {f"file::{word[:-1]}": SIGNS[word[-1]] for word in words if word[-1] in SIGNS}
        errors = frozenset(word[:-1] for word in words if word[-1] == "!")
        found.append(Run(int(bool(errors) or "failed" in tests.values()), Report(tests, errors)))
    return found


CASES = {
    "a failing test now passes": ("passed", "a- b+", "a+ b+"),
    "what fails either way does not count": ("passed", "a- net- c!", "a+ net- c!"),
    "a file now loads, and its tests pass": ("passed", "a+ f!", "a+ b+"),
    "it now compiles, and its tests pass": ("passed", "101", "a+"),
    "a new test fails without the patch": ("passed", "a+", "a+ n+", "a+", "a+ n-"),
    "a new test does not load without the patch": ("passed", "a+", "a+ n+", "a+", "a+ f!"),
    "a test flakes with the patch": ("passed", "a- b+", "a+ b-|a+ b+"),
    "a test has begun to fail without the patch": ("passed", "a- b+|a- b-", "a+ b-"),
    "a test has another name in each run": ("passed", "a- x+|a- y+", "a+ z+"),
    "nothing changes": ("unproven", "a- b+", "a- b+"),
    "the failing test is skipped": ("unproven", "a- b+", "a~ b+"),
    "one is fixed and another skipped": ("unproven", "a- b-", "a+ b~"),
    "the test flakes without the patch": ("unproven", "a-|a+", "a+"),
    "the test passes only at times": ("unproven", "a-", "a+|a-"),
    "a skipped test now passes": ("unproven", "a~", "a+"),
    "a stub lets a file load": ("unproven", "a+ f!", "a+ b+ c-"),
    "a run that stopped early hid a test": ("unproven", "a-", "a+ b-"),
    "a new test passes without the patch": ("unproven", "a+", "a+ n+", "a+", "a+ n+"),
    "an early exit hides that nothing loads": ("unproven", "f!", "0"),
    "a test now fails": ("failed", "a- b+", "a+ b-"),
    "a test is now skipped": ("failed", "a- b+", "a+ b~"),
    "a test is missing": ("failed", "a- b+", "a+"),
    "there is no report": ("failed", "a-", "0"),
    "a new test fails": ("failed", "a-", "a+ n-", "a+", "a- n-"),
    "new tests prop up an old one": ("failed", "a-", "a+ n+", "a-", "a+ n+"),
    "new tests hide what the code breaks": ("failed", "a- b+", "a+ b+", "a+ b-"),
    "no report: it failed, and now passes": ("passed", "1", "0"),
    "no report: it passes either way": ("unproven", "0", "0"),
    "no report: it flakes": ("unproven", "1|0", "0"),
    "no report: it now fails": ("failed", "0", "1"),
    "no report: only the tests' changes make it pass": ("failed", "1", "0", "1"),
    "it cannot start": ("inconclusive", "127", "127"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_follows_from_how_each_test_changed(case):
    expected, *sides = CASES[case]
    assert outcome(judge(Evidence(*map(runs, sides)))) == expected


def test_a_command_that_fails_either_way_goes_back_but_is_not_held_against_the_worker():
    found = judge(Evidence(runs("1"), runs("1")))
    assert (found.verdict, found.unproven) == ("failed", True)


@pytest.mark.parametrize("seed", range(4))
def test_no_pass_lacks_a_fix_or_hides_a_regression_and_no_idle_patch_passes_or_fails(seed):
    def suite():
        return {name: rng.choice("+++-~ ") for name in "abcd"}

    def side(tests):
        def one():
            signs = tests | {"flaky": rng.choice("+-")} if flakes else tests
            return " ".join(name + sign for name, sign in signs.items() if sign != " ") or "0"

        return runs("|".join(one() for _ in range(rng.randint(1, 3))))

    def always(sign, among):
        names = {name for run in among for name in run.tests}
        return {n for n in names if all(run.tests.get(n) == SIGNS[sign] for run in among)}

    rng = random.Random(seed)
    verdicts = set()
    for _ in range(300):
        flakes = rng.random() < 0.3
        old = suite() | {"e": "+"}
        new = old | dict(rng.sample(sorted(suite().items()), rng.randint(0, 2)))
        before = side(old)
        after = side(new)
        found = judge(Evidence(before, after))
        verdicts.add(outcome(found))
        fixed = always("-", before) & always("+", after)
        worse = {n for n in always("+", before) if all(r.tests.get(n) != "passed" for r in after)}

        assert (found.changes.fixed, found.changes.broken) == (fixed, worse)
        assert (found.verdict == "failed") == bool(worse)
        assert found.verdict != "passed" or fixed
        assert judge(Evidence(before[::-1], after[::-1])).verdict == found.verdict
        assert judge(Evidence(before, before)).unproven
        assert judge(Evidence(before, after, definers=["run.sh"])).verdict != "passed"
        assert judge(Evidence(before, after, aware=["code.py"])).verdict != "passed"
    assert verdicts == {"passed", "failed", "unproven"}
