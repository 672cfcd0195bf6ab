"""The verifier: one of its operator's checks, in the sandbox, on the patched input."""

import asyncio
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentbox.api import work_records as wire
from agentbox.errors import AgentboxError, Unprocessable
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.checks import Checks, policy_for
from agentbox.work.automation.full_disk import with_room
from agentbox.work.checkout import git
from agentbox.work.checkout.sandboxed import Checkouts
from agentbox.work.model.records import Record
from agentbox.work.model.state import Attempt, TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store.pending_steps import Handling, while_open

CHECKS_AT_ONCE = 2
_CANNOT_START = (126, 127)


class Finding(NamedTuple):
    verdict: wire.Verdict
    reason: str
    log: str = ""


@dataclass
class Verifier(WorkPart):
    checks: Checks
    artifacts: Artifacts
    checkouts: Checkouts
    _limit: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, CHECKS_AT_ONCE))

    async def verify(self, step: Handling, state: TaskState) -> None:
        def sign(tx: Transaction, _: TaskState, body: wire.Verification) -> None:
            self.log.write(tx, step.participant, body)

        attempt = state.live
        assert attempt and attempt.result
        mask = self.core.privacy.mask
        for check in dict.fromkeys(state.policy.checks):
            if check.verifier != step.participant or check in attempt.verifications:
                continue
            found = await self._examine(check.name, state.task, attempt)
            text = mask((found.log or found.reason).replace("\0", ""))
            log = await self.artifacts.put(text.encode(), step.participant)
            body = wire.Verification(
                task=state.task.id,
                result=attempt.result.id,
                check=check.name,
                verdict=found.verdict,
                reason=mask(found.reason)[:500],
                checked=state.digests(attempt.result.body),
                artifacts=(replace(log, name=f"{check.name}.log", role="log"),),
            )
            await self.core.db.write(while_open(step, partial(sign, body=body)))

    async def _examine(self, name: str, task: Record[wire.Task], attempt: Attempt) -> Finding:
        """A fault of the verifier's, or of the input, is never held against the worker."""

        async def run() -> Finding:
            scratch = ExitStack()
            try:
                folder = scratch.enter_context(self.core.sandbox.scratch_workspace())
                return await self._run(name, task, attempt, Path(folder))
            finally:
                await asyncio.to_thread(scratch.close)

        async with self._limit:
            try:
                return await with_room(self.core, run, lambda found: found.verdict == "passed")
            except AgentboxError as error:
                return Finding("inconclusive", str(error))

    async def _run(
        self, name: str, task: Record[wire.Task], attempt: Attempt, folder: Path
    ) -> Finding:
        check = self.checks.named(name)
        if attempt.patch is None:
            return Finding("failed", "the result holds no patch")
        readers.require_in_task(self.core.db.reader, task.id, [*task.body.artifacts, attempt.patch])
        await self.checkouts.unpack(task.body, folder)
        try:
            changed = await self.checkouts.apply(attempt.patch, folder)
        except Unprocessable as error:
            return Finding("failed", f"the patch does not apply: {error}")
        if touched := [path for path in changed if git.protects(task.body.protected, path)]:
            return Finding(
                "failed", f"the patch touches protected paths: {', '.join(touched[:20])}"
            )
        policy = policy_for(check, folder)
        ran = await self.core.sandbox.run(check.command, policy, timeout=check.timeout_s)
        ending = f"stopped because {ran.stopped}" if ran.stopped else f"exit code {ran.exit_code}"
        log = f"$ {shlex.join(check.command)}\n{ran.stdout}{ran.stderr}\n[{ending}]\n"
        if ran.exit_code in _CANNOT_START and ran.stderr.startswith("cannot run "):
            cure = f"Give the check an environment with `agentbox task check {name} --env DIR`"
            return Finding("inconclusive", f"{ran.stderr.strip()[:200]}. {cure}", log)
        last_line = self.core.privacy.mask(ran.stdout or ran.stderr).strip().rpartition("\n")[2]
        reason = f"{ending}: {last_line[:200]}" if last_line else ending
        passed = ran.exit_code == 0 and not ran.stopped
        return Finding("passed" if passed else "failed", reason, log)
