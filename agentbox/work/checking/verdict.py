"""What the runs with and without a patch show. No I/O.

A test counts, for the worker or against, only if every run on one side agrees about it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from agentbox.api.work_records import Verdict
from agentbox.work.checking.run import CANNOT_START, Run

Runs = Sequence[Run]
_NAMED = 3


@dataclass(frozen=True)
class Evidence:
    before: Runs
    after: Runs
    code_only: Runs = ()
    """With the patch, less what it does to the tests. Empty if it does nothing to them."""
    tests_only: Runs = ()
    """With only what the patch does to the tests."""
    rewritten: frozenset[str] = frozenset()
    """Files in which the patch may have changed a test, though none is protected."""
    definers: Sequence[str] = ()
    """The files that it changes of those that say what the check runs."""
    aware: Sequence[str] = ()
    """The source files in which it refers to a test runner."""
    doubt: str = ""
    """Why an exit code of 0 would prove nothing for this patch."""


@dataclass(frozen=True)
class Changes:
    fixed: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()
    """New tests that fail without the patch and pass with it."""
    broken: frozenset[str] = frozenset()
    flaky: frozenset[str] = frozenset()
    failing: frozenset[str] = frozenset()
    """With the patch and without."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    reason: str
    unproven: bool = False
    """Nothing got worse, and nothing was shown."""
    changes: Changes = field(default_factory=Changes)
    log: str = ""


def judge(evidence: Evidence) -> Finding:
    runs = [*evidence.before, *evidence.after]
    if all(run.exit_code in CANNOT_START and not run.tests for run in runs):
        return Finding("inconclusive", f"it cannot start: {last_line(evidence.after[0])}")
    has_report = any(run.report is not None for run in runs)
    found = _by_tests(evidence) if has_report else _by_exit_code(evidence)
    if evidence.definers and (found.verdict == "passed" or found.unproven):
        changed = f"the patch changes what the check runs: {some(evidence.definers)}"
        return _unproven(changed, found.changes)
    if evidence.aware and found.verdict == "passed":
        aware = f"it passes, but the patch's code refers to the test runner: {some(evidence.aware)}"
        return _unproven(aware, found.changes)
    return found


def _by_exit_code(evidence: Evidence) -> Finding:
    after = evidence.after
    ending = f"{after[0].ending}: {last_line(after[0])}".removesuffix(": ")
    passed_before = all(run.succeeded for run in _fresh(evidence.before))
    failed_before = _never_succeeded(evidence.before)
    if _never_succeeded(_fresh(after)):
        if passed_before:
            return Finding("failed", f"it passed without the patch, and now: {ending}")
        if failed_before:
            return Finding("failed", f"it still fails, with {ending}", unproven=True)
    elif _never_succeeded(evidence.code_only) and (passed_before or failed_before):
        return Finding("failed", "it passes only with the patch's changes to the tests")
    elif all(run.succeeded for run in (*after, *evidence.code_only)):
        if passed_before:
            return _unproven("it passes without the patch too, and gives no report of its tests")
        if failed_before and evidence.doubt:
            return _unproven(f"it now passes, but gives no report, and {evidence.doubt}")
        if failed_before:
            return Finding("passed", "it failed without the patch, and passes with it")
    return _unproven("it gives no report of its tests, and its exit code varies from run to run")


def _by_tests(evidence: Evidence) -> Finding:
    changes = _changes(evidence)
    if fault := _fault(evidence, changes):
        return Finding("failed", fault, changes=changes)
    still = f"; {_tests(changes.failing, 'still fail')}" if changes.failing else ""
    if gap := _gap(evidence, changes):
        return _unproven(gap, changes)
    if not changes.fixed and not changes.added:
        return _unproven(f"nothing got worse, and no test shows a fix{still}", changes)
    shown = [_tests(changes.fixed, "failed before and now pass")] if changes.fixed else []
    if changes.added:
        shown.append(_tests(changes.added, "that it adds fail without it and pass with it"))
    last = evidence.after[0]
    rest = "" if last.succeeded or last.failures else f"; no test explains its {last.ending}"
    # The count comes first, since a long reason is cut.
    left = len(changes.failing)
    lead = f"{left} still {'fails' if left == 1 else 'fail'}, as without the patch; " * bool(left)
    return Finding("passed", lead + "; ".join(shown) + still + rest, changes=changes)


def held_to(request: str, found: Finding) -> Finding:
    """A pass proves nothing while a test that the task's own words name still fails."""
    if found.verdict != "passed" or not (asked := _named_in(request, found.changes.failing)):
        return found
    reason = _tests(asked, "the task names still fail")
    details = found.log.partition("\n\n")[2]
    return replace(_unproven(reason, found.changes), log=f"unproven: {reason}\n\n{details}")


def _named_in(request: str, tests: Iterable[str]) -> set[str]:
    """A test's own name counts only if it cannot be an ordinary word, as `plus` could."""
    words = set(re.findall(r"\w+", request))

    def is_named(test: str) -> bool:
        if "::" not in test:
            return False
        whole = test.partition("[")[0]
        own = re.split(r"::|\.", whole)[-1]
        if f"{own}[" in request:  # It asks for only some cases.
            return own + test.removeprefix(whole) in request
        if own in words and re.search(r"_|[a-z][A-Z]", own):
            return True
        return whole in request and bool(re.search(rf"{re.escape(whole)}(?!\w)", request))

    return set(filter(is_named, tests))


def _changes(evidence: Evidence) -> Changes:
    before = evidence.before
    after = evidence.after
    code = evidence.code_only or after
    passes = _always("passed", after)
    fixed = _always("failed", before)
    if _always_failing_to_load(before) - _ever_failing_to_load(code):
        fixed |= _seen(code) - _seen(before)
    fixed &= passes & _always("passed", code)
    added = passes & _new(evidence)
    without = evidence.tests_only
    absent = added - _seen(without)
    could_not_load = _always_failing_to_load(without) - _errors(before)
    added &= _always("failed", without) | (absent if could_not_load else set())
    passed = _always("passed", _fresh(before))
    broken = passed - (_ever("passed", _fresh(after)) & _ever("passed", _fresh(code)))
    sides = (before, after, code)
    flaky = {name for runs in sides for name in _ever("passed", runs) & _ever("failed", runs)}
    return Changes(
        fixed=frozenset(name for name in fixed if _file_of(name) not in evidence.rewritten),
        added=frozenset(added),
        broken=frozenset(broken),
        flaky=frozenset(flaky - broken),
        failing=frozenset(_always_failing(before) & _always_failing(after)),
    )


def _fault(evidence: Evidence, changes: Changes) -> str | None:
    """What the patch made worse."""
    before = _fresh(evidence.before)
    after = _fresh(evidence.after)
    if all(run.tests for run in before) and not any(run.tests or run.errors for run in after):
        return f"the run ended with no report of its tests ({after[0].ending})"
    if changes.broken:
        return _tests(changes.broken, "passed before and now fail, are skipped or are missing")
    if evidence.code_only:
        propped = _always_failing(evidence.before) & _always_failing(evidence.code_only)
        if propped := propped & _always("passed", evidence.after):
            return _tests(propped, "pass only with the patch's changes to the tests")
        own = _always_failing(after) - _seen(evidence.before) - _seen(evidence.code_only)
        if own := own - _errors(evidence.before) - _errors(evidence.code_only):
            return _tests(own, "that it adds fail")
    unexplained = not any(run.succeeded or run.failures for run in after)
    if unexplained and all(run.succeeded for run in before):
        return f"it passed without the patch, and now: {after[0].ending}: {last_line(after[0])}"
    if all(run.succeeded for run in before) and (errors := _always_failing_to_load(after)):
        return f"the patch makes these fail outside any test: {some(errors)}"
    return None


def _gap(evidence: Evidence, changes: Changes) -> str | None:
    """Why what the tests show is not enough."""
    before = evidence.before
    after = evidence.after
    ran = _ever("passed", after) | _ever("failed", after)
    if hidden := _always("failed", before) - ran - _errors(after):
        return _tests(hidden, "failed before and now are skipped or missing")
    # A crash or an option can end a run early. Those that it left out may have passed before.
    if unknown := _always_failing(after) - _seen(before) - _errors(before):
        return _tests(unknown, "fail, and did not run without the patch")
    if any(run.stopped for run in after):
        return f"nothing got worse, but it was {next(r for r in after if r.stopped).ending}"
    shown = changes.fixed | changes.added
    if shown and evidence.doubt and not any("::" in name for name in shown):
        return f"only a whole file now passes, and {evidence.doubt}"
    return None


def _unproven(reason: str, changes: Changes | None = None) -> Finding:
    found = Finding("inconclusive", reason, unproven=True)
    return replace(found, changes=changes) if changes else found


def _new(evidence: Evidence) -> set[str]:
    """The tests that the patch adds, as against those that it only lets run."""
    old = _seen(evidence.before) | _seen(evidence.code_only or evidence.after)
    return _seen(evidence.after) - old


def _fresh(runs: Runs) -> Runs:
    """Many suites cannot run twice in one tree, so only these can show that a test got worse."""
    return [run for run in runs if not run.repeat]


def _never_succeeded(runs: Runs) -> bool:
    return bool(runs) and not any(run.succeeded for run in runs)


def _seen(runs: Runs) -> set[str]:
    return {name for run in runs for name in run.tests}


def _errors(runs: Runs) -> set[str]:
    return {name for run in runs for name in run.errors}


def _ever(outcome: str, runs: Runs) -> set[str]:
    return {name for run in runs for name, found in run.tests.items() if found == outcome}


def _always(outcome: str, runs: Runs) -> set[str]:
    return _in_all(_ever(outcome, [run]) for run in runs)


def _always_failing(runs: Runs) -> set[str]:
    return _in_all(run.failures for run in runs)


def _failing_to_load(run: Run) -> set[str]:
    """A run that failed before any test, as when nothing compiles, counts as one error."""
    return set(run.errors) or (set() if run.tests or run.succeeded else {"the whole suite"})


def _always_failing_to_load(runs: Runs) -> set[str]:
    return _in_all(map(_failing_to_load, runs))


def _ever_failing_to_load(runs: Runs) -> set[str]:
    return {name for run in runs for name in _failing_to_load(run)}


def _in_all(sets: Iterable[set[str]]) -> set[str]:
    first, *others = [*sets] or [set()]
    return first.intersection(*others)


def _file_of(name: str) -> str:
    return name.partition("::")[0]


def _tests(names: Iterable[str], what: str) -> str:
    listed = list(names)
    return f"tests {what if what.startswith('that ') else 'that ' + what}: {some(listed)}"


def some(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - _NAMED} more" if listed[_NAMED:] else ""
    return ", ".join(name[:100] for name in listed[:_NAMED]) + more


def last_line(run: Run) -> str:
    return run.output.strip().rpartition("\n")[2]
