"""The verifier: one of its operator's checks, in the sandbox, on the patched input."""

import asyncio
import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentbox.api import work_records as said
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unprocessable
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.checks import Checks, policy_for
from agentbox.work.automation.steps import Clerk
from agentbox.work.checkout import git
from agentbox.work.checkout.sandboxed import Bench
from agentbox.work.model.records import Record
from agentbox.work.model.state import Attempt, Story
from agentbox.work.store.pending_steps import Handling
from agentbox.work.store.writer import Log

CHECKS_AT_ONCE = 2
_CANNOT_START = (126, 127)


class Finding(NamedTuple):
    verdict: said.Verdict
    reason: str
    log: str = ""


class Verifier:
    def __init__(
        self, core: Core, log: Log, checks: Checks, artifacts: Artifacts, bench: Bench, clerk: Clerk
    ) -> None:
        self._core, self._log, self._checks = core, log, checks
        self._artifacts, self._bench, self._clerk = artifacts, bench, clerk
        self._places = asyncio.Semaphore(CHECKS_AT_ONCE)
        clerk.duties["verify"] = self._verify

    async def _verify(self, handling: Handling, story: Story) -> None:
        def sign(tx: Transaction, _: Story, body: said.Verification) -> None:
            self._log.write(tx, handling.participant, body)

        if (attempt := story.live) is None or (result := attempt.result) is None:
            return
        mask = self._core.privacy.mask
        for check in dict.fromkeys(story.policy.checks):
            if check.verifier != handling.participant or check in attempt.verifications:
                continue
            found = await self._examine(check.name, story.task, attempt)
            text = mask((found.log or found.reason).replace("\0", ""))
            log = await self._artifacts.put(text.encode(), handling.participant)
            body = said.Verification(
                task=story.task.id,
                result=result.id,
                check=check.name,
                verdict=found.verdict,
                reason=mask(found.reason)[:500],
                checked=story.digests(result.body),
                artifacts=(replace(log, name=f"{check.name}.log", role="log"),),
            )
            await self._clerk.make(handling, partial(sign, body=body))

    async def _examine(self, name: str, task: Record[said.Task], attempt: Attempt) -> Finding:
        """A fault of the verifier's, or of the input, is never held against the worker."""

        async def run() -> Finding:
            scratch = ExitStack()
            try:
                folder = scratch.enter_context(self._core.sandbox.scratch_workspace())
                return await self._run(name, task, attempt, Path(folder))
            finally:
                await asyncio.to_thread(scratch.close)

        async with self._places:
            try:
                return await self._clerk.with_room(run, lambda found: found.verdict == "passed")
            except AgentboxError as error:
                return Finding("inconclusive", str(error))

    async def _run(
        self, name: str, task: Record[said.Task], attempt: Attempt, folder: Path
    ) -> Finding:
        check = self._checks.named(name)
        if attempt.patch is None:
            return Finding("failed", "the result holds no patch")
        readers.require_in_task(
            self._core.db.reader, task.id, [*task.body.artifacts, attempt.patch]
        )
        await self._bench.unpack(task.body, folder)
        try:
            changed = await self._bench.apply(attempt.patch, folder)
        except Unprocessable as error:
            return Finding("failed", f"the patch does not apply: {error}")
        if touched := [path for path in changed if git.protects(task.body.protected, path)]:
            return Finding(
                "failed", f"the patch touches protected paths: {', '.join(touched[:20])}"
            )
        policy = policy_for(check, folder)
        ran = await self._core.sandbox.run(check.command, policy, timeout=check.timeout_s)
        ending = f"stopped because {ran.stopped}" if ran.stopped else f"exit code {ran.exit_code}"
        log = f"$ {shlex.join(check.command)}\n{ran.stdout}{ran.stderr}\n[{ending}]\n"
        if ran.exit_code in _CANNOT_START and ran.stderr.startswith("cannot run "):
            cure = f"Give the check an environment with `agentbox task check {name} --env DIR`"
            return Finding("inconclusive", f"{ran.stderr.strip()[:200]}. {cure}", log)
        last_words = self._core.privacy.mask(ran.stdout or ran.stderr).strip().rpartition("\n")[2]
        reason = f"{ending}: {last_words[:200]}" if last_words else ending
        return Finding(
            "passed" if ran.exit_code == 0 and not ran.stopped else "failed", reason, log
        )
