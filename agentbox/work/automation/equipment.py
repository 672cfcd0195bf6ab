"""A worker gets what its task's checks get: their environment, and the tests that fail."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agentbox.config.work import CheckSettings
from agentbox.core.workspaces import SIDE_HOME
from agentbox.errors import AgentboxError
from agentbox.sandbox.launcher import Equipment
from agentbox.work.automation.baselines import Baselines
from agentbox.work.checking import files, protection
from agentbox.work.checking.causes import cannot_run
from agentbox.work.checking.environment import equip, folders_of
from agentbox.work.checking.examine import transcript
from agentbox.work.checking.run import Run
from agentbox.work.model.state import TaskState

_NAMED_TESTS = 20


@asynccontextmanager
async def equipped(
    baselines: Baselines, state: TaskState, folder: Path
) -> AsyncIterator[list[str]]:
    """Gives the lines of the worker's briefing that are about the checks.

    Where the verifier is on another box, this box's check of the same name stands in.
    """
    core = baselines.core
    names = sorted({check.name for check in state.policy.checks})
    lines = [f"Another party will then run: {', '.join(names)}."] if names else []
    checks = []
    for name in names:
        with suppress(AgentboxError):
            check = baselines.checks.named(name)
            folders_of(check)
            checks.append(check)  # Even if the cluster that would run it is down.
            run = await baselines.first(state, name)
            log = "\n".join([*sorted(run.failures), "", transcript(check, run)]).lstrip()
            path = files.make_folder(folder / SIDE_HOME) / f"{name}.before.log"
            files.write(path, core.privacy.mask(log).encode())
            lines += map(core.privacy.mask, _about(name, check, run))
    if checks:
        baselines.prepare_for_result(state)
    if names:
        lines.append(
            "Your work counts if a test that failed passes, or if a test that you add fails "
            "without your change and passes with it. No test may get worse."
        )
    growing, frozen = protection.sorted_out(state.task.body.protected)
    if growing:
        lines.append("You may add tests, in new files or old. Changing or removing one fails.")
    if frozen:
        lines.append(f"A patch that adds, changes or removes these fails: {' '.join(frozen)}")
    equipment = await asyncio.to_thread(equip, folder, checks) if checks else Equipment()
    core.sandbox.equipment[folder] = equipment
    try:
        yield lines
    finally:
        del core.sandbox.equipment[folder]


def _about(name: str, check: CheckSettings, run: Run) -> Iterator[str]:
    yield f"To run {name} yourself: {shlex.join(check.command)}"
    failing = sorted(run.failures)
    log = f"{SIDE_HOME}/{name}.before.log"
    if cause := cannot_run(run, name):
        yield f"It cannot run as the files stand ({log}): {cause}"
    elif failing:
        more = f" and {len(failing) - _NAMED_TESTS} more" if failing[_NAMED_TESTS:] else ""
        named = ", ".join(test[:200] for test in failing[:_NAMED_TESTS])
        yield f"These fail as the files stand ({log}): {named}{more}"
    else:
        yield f"It {'passes' if run.succeeded else 'fails'} as the files stand ({log})."
