"""The runs that it takes to judge a patch. Like a single run, they need no box."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import file_digest
from pathlib import Path

from msgspec import structs

from agentbox.config.work import CheckSettings
from agentbox.core.workspaces import SIDE_HOME
from agentbox.errors import Unprocessable
from agentbox.sandbox.launcher import Sandbox
from agentbox.work.checking import files, protection
from agentbox.work.checking.definers import definers
from agentbox.work.checking.protection import Edit, Review
from agentbox.work.checking.run import Run, run_check
from agentbox.work.checking.verdict import Evidence, Finding, judge, some

QUICK_SECONDS = 10
_LONGEST_TEXT_BYTES = 8 << 20

Part = Mapping[str, str | None]
"""Some of a patch's paths. One that has text gets that, and not the patch's version."""
Apply = Callable[[Path, Collection[str] | None], Awaitable[Sequence[str]]]
"""Applies all of a patch, or only some paths of it. Gives all the paths that it changes."""


@dataclass(frozen=True)
class Bench:
    """One check, and the snapshot that it runs on."""

    sandbox: Sandbox
    check: CheckSettings
    unpack: Callable[[Path], Awaitable[None]]

    @asynccontextmanager
    async def tree(self) -> AsyncIterator[Path]:
        tree = self.sandbox.new_workspace().resolve()
        try:
            await self.unpack(tree)
            yield tree
        finally:
            await self.sandbox.discard(tree)

    async def run(self, tree: Path, *, repeat: bool = False) -> Run:
        return structs.replace(await run_check(self.sandbox, self.check, tree), repeat=repeat)


def times_to_run(run: Run) -> int:
    """How often a change must be seen before it is believed. Tests flake."""
    return 3 if run.tests and run.seconds < QUICK_SECONDS else 2


async def baseline(bench: Bench, on_first: Callable[[Run], object]) -> list[Run]:
    """The runs without a patch. Only failures can earn a worker anything, so those are repeated."""
    async with bench.tree() as tree:
        runs = [first := await bench.run(tree)]
        on_first(first)
        while _has_failures(runs[-1]) and not first.stopped and len(runs) < times_to_run(first):
            runs.append(await bench.run(tree, repeat=True))
    return runs


async def examine(
    bench: Bench, apply: Apply, protected: Sequence[str], before: Sequence[Run]
) -> Finding:
    async with AsyncExitStack() as trees:
        tree = await trees.enter_async_context(bench.tree())
        defining = await asyncio.to_thread(definers, bench.check.command, tree)
        try:
            edits = await _apply_and_compare(apply, tree)
        except Unprocessable as error:
            return Finding("failed", f"the patch does not apply: {error}")
        review = await asyncio.to_thread(protection.review, protected, edits)
        if review.refused:
            rule = "It may add tests, but may not change them or what runs them"
            paths = some(review.refused)
            return Finding("failed", f"the patch touches protected paths: {paths}. {rule}")
        evidence = Evidence(
            before,
            [await bench.run(tree)],
            rewritten=frozenset(review.rewritten),
            definers=sorted(defining.intersection(review.code)),
            aware=review.aware,
            doubt=review.doubt,
        )
        trial = _Trial(bench, apply, review, evidence, tree)
        await trial.separate_the_tests()
        await trial.confirm_failure()
        await trial.confirm_pass()
    found = judge(trial.evidence)
    return replace(found, log=_log(bench.check, trial.evidence, found))


@dataclass
class _Trial:
    bench: Bench
    apply: Apply
    review: Review
    evidence: Evidence
    tree: Path
    """The one with the whole patch."""

    async def separate_the_tests(self) -> None:
        """A patch's own tests run in the same process as the old ones, and could prop them up."""
        if not self.review.tests:
            return
        await self._add_run("code_only", self.review.code)
        if self.evidence.after[0].tests.keys() - self.evidence.code_only[0].tests.keys():
            await self._add_run("tests_only", self.review.tests)

    async def confirm_failure(self) -> None:
        """In new trees, and without the patch too: the machine may have changed since."""
        sides: dict[str, Part | None] = {"after": None, "before": {}}
        if self.review.tests:
            sides["code_only"] = self.review.code
        for _ in range(1, times_to_run(self.evidence.after[0])):
            for side, part in sides.items():
                found = judge(self.evidence)
                if found.verdict != "failed" or found.unproven:
                    return
                await self._add_run(side, part)

    async def confirm_pass(self) -> None:
        """In the tree that is built already. This can only take a pass away."""
        if self._passes() and all(run.stopped for run in self.evidence.before):
            await self._add_run("before", {})  # The machine may just have been busy.
        times = times_to_run(self.evidence.after[0])
        while self._passes() and len(self.evidence.after) < times:
            again = await self.bench.run(self.tree, repeat=True)
            self.evidence = replace(self.evidence, after=[*self.evidence.after, again])
        while self._rests_on_new_tests() and len(self.evidence.tests_only) < times:
            await self._add_run("tests_only", self.review.tests)

    def _passes(self) -> bool:
        return judge(self.evidence).verdict == "passed"

    def _rests_on_new_tests(self) -> bool:
        found = judge(self.evidence)
        return found.verdict == "passed" and bool(found.changes.added) and not found.changes.fixed

    async def _add_run(self, side: str, part: Part | None) -> None:
        async with self.bench.tree() as tree:
            if part is None or part:
                await self.apply(tree, part)
            for path, text in (part or {}).items():
                if text is not None and files.is_direct(tree / path) and (tree / path).is_file():
                    files.write(tree / path, text.encode(errors="surrogateescape"))
            _move_go_cache(self.tree, tree)
            runs = [*getattr(self.evidence, side), await self.bench.run(tree)]
            _move_go_cache(tree, self.tree)
        self.evidence = replace(self.evidence, **{side: runs})  # type: ignore[arg-type]


def _move_go_cache(source: Path, target: Path) -> None:
    """Or Go would build its standard library for each run. The cache goes by content."""
    cache = source / SIDE_HOME / ".cache/go-build"
    with suppress(OSError):
        if files.is_direct(cache) and cache.is_dir():
            caches = files.make_folder(files.make_folder(target / SIDE_HOME) / ".cache")
            cache.rename(caches / cache.name)


def _has_failures(run: Run) -> bool:
    return bool(run.failures) or not run.succeeded


async def _apply_and_compare(apply: Apply, tree: Path) -> list[Edit]:
    def texts() -> list[str | None]:
        return [_text(tree / path) for path in paths]

    paths = await apply(tree, ())
    before = await asyncio.to_thread(texts)
    await apply(tree, None)
    return list(map(Edit, paths, before, await asyncio.to_thread(texts)))


def _text(path: Path) -> str | None:
    """A link, or a file that is long or binary, is one line that changes when it does."""
    if not files.is_direct(path.parent):
        return None
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return None
    data = files.read(path, _LONGEST_TEXT_BYTES)
    if data is None or b"\0" in data:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()
    return data.decode(errors="surrogateescape")


def transcript(check: CheckSettings, run: Run) -> str:
    return f"$ {shlex.join(check.command)}\n{run.output}\n[{run.ending}]\n"


def _log(check: CheckSettings, evidence: Evidence, found: Finding) -> str:
    changes = found.changes
    lists = {
        "Passed without the patch, and not with it": changes.broken,
        "Failed without the patch, and pass with it": changes.fixed,
        "New, and fail without the rest of the patch": changes.added,
        "Fail with the patch and without": changes.failing,
        "Flaky, and not counted": changes.flaky,
    }
    verdict = "unproven" if found.unproven and found.verdict != "failed" else found.verdict
    parts = [f"{verdict}: {found.reason}"]
    parts += ["\n  ".join([f"{title}:", *sorted(names)]) for title, names in lists.items() if names]
    parts.append(f"With the patch:\n{transcript(check, evidence.after[0])}")
    if found.verdict == "failed" and evidence.code_only:
        code_only = transcript(check, evidence.code_only[0])
        parts.append(f"With the patch, less its changes to the tests:\n{code_only}")
    return "\n\n".join(parts)
