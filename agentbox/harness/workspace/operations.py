"""The agent-computer interface: view, edit, search, test and submit, in the caller's workspace."""

import asyncio
import shlex
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from agentbox.api import harness as api
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound
from agentbox.harness.kernels.policy import policy_for
from agentbox.harness.kernels.traces import Run, Traces, Trajectory, readable_by
from agentbox.harness.wire import PACKAGES
from agentbox.harness.workspace.files import Workspace
from agentbox.identity.did import did
from agentbox.identity.urn import Urn
from agentbox.sandbox.launcher import Equipment, base_env, python_module
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

SEARCH_SECONDS = 30
MAX_RUNS = 4


class WorkspaceTools(Part):
    def __init__(self, core: Core, traces: Traces) -> None:
        self._core = core
        self._traces = traces
        self._open: dict[str, Trajectory | None] = {}
        """Each caller's session, or `None` from its submission until the next piece of work."""
        self._editing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._runs: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(MAX_RUNS)
        )

    def resolve_urn(self, urn: Urn) -> str | None:
        known = urn.kind == "receipt" and self._submission(urn)
        return api.GetSubmission(str(urn)).to_http()[0] if known else None

    def _submission(self, urn: Urn) -> api.Submission | None:
        sql = "SELECT record FROM submissions WHERE urn = ?"
        record = self._core.db.reader.execute(sql, (str(urn),)).get
        return msgspec.json.decode(record, type=api.Submission) if record else None

    @api.AciViewFile.handler
    async def _view(self, caller: str, wanted: api.AciViewFile, workspace: str) -> api.FileView:
        files = await self._files(caller, workspace)
        view = await asyncio.to_thread(files.view, wanted)
        await self._record(caller, "view", wanted.path)
        return view

    @api.AciEditFile.handler
    async def _edit(self, caller: str, wanted: api.AciEditFile, workspace: str) -> api.FileEdit:
        async with self._editing[caller]:
            files = await self._files(caller, workspace)
            edit = await asyncio.to_thread(files.edit, wanted)
        if edit.exit_kind == "ok":
            await self._record(caller, "edit", wanted.path)
        return edit

    @api.AciSearchRepo.handler
    async def _search(self, caller: str, wanted: api.AciSearchRepo, workspace: str) -> api.Hits:
        core = self._core
        command = python_module("agentbox.harness.child.search")
        policy = policy_for(core, core.workspace(caller, workspace))
        request = msgspec.json.encode(wanted)
        async with self._runs[caller]:
            done = await core.sandbox.run(command, policy, timeout=SEARCH_SECONDS, stdin=request)
        try:
            hits = msgspec.json.decode(done.stdout, type=api.Hits)
        except msgspec.DecodeError:
            raise Invalid(
                f"The search failed: {done.failure}. Change query or path_glob."
            ) from None
        await self._record(caller, "search", wanted.path_glob)
        return hits

    @api.AciRunTests.handler
    async def _test(
        self, caller: str, wanted: api.AciRunTests, workspace: str
    ) -> api.CommandResult:
        core = self._core
        session = self._session(caller)
        folder = core.workspace(caller, workspace)
        checks = core.sandbox.equipment.get(folder, Equipment()).commands
        command = allowed_command(wanted.command, core.settings.harness.test_commands, checks)
        paths = filter(None, [str(folder / PACKAGES), base_env().get("PYTHONPATH")])
        path = f"{folder / PACKAGES}/bin:{base_env()['PATH']}"
        policy = policy_for(core, folder, PYTHONPATH=":".join(paths), PATH=path)
        async with self._runs[caller]:
            run = Run(wanted.command)
            done = await core.sandbox.run(command, policy, timeout=wanted.timeout_s)
        run.stdout = done.stdout
        run.stderr = done.stderr + (f"\nStopped, because {done.stopped}." if done.stopped else "")
        if done.exit_code:
            run.outcome = "timeout" if done.exit_code == -1 else "exception"
        trace = await self._traces.record(session, "test", run)
        return api.CommandResult(
            run.stdout,
            run.stderr,
            done.exit_code,
            trace.duration_ms,
            trace.trace_urn,
            core.sandbox.status,
        )

    @api.AciSubmit.handler
    async def _submit(self, caller: str, wanted: api.AciSubmit) -> api.Submission:
        if caller in self._open and self._open[caller] is None:
            raise Conflict("This work was already submitted. The next aci call begins new work.")
        session = self._session(caller)
        self._open[caller] = None
        summary = self._core.privacy.mask(wanted.summary)
        now = timestamp(time.time())
        urn = Urn.of("receipt", caller, {"session_urn": session.urn, "summary": summary})
        submission = api.Submission(urn.local, str(urn), session.urn, did(caller), summary, now)

        def submit(tx: Transaction) -> None:
            row = (str(urn), msgspec.json.encode(submission))
            tx.execute("INSERT INTO submissions (urn, record) VALUES (?, ?)", row)
            self._core.activity.record(tx, caller, "submit", session.urn, evidence=[str(urn)])

        await self._core.db.write(submit)
        return submission

    @api.GetSubmission.handler
    async def _get_submission(self, caller: str, wanted: api.GetSubmission) -> api.Submission:
        urn = Urn.parse(wanted.urn)
        found = self._submission(urn)
        if found and readable_by(self._core, caller) in (None, urn.scope):
            return found
        raise NotFound(f"You have no submission {urn}. Use the receipt_urn that it returned.")

    def _session(self, caller: str) -> Trajectory:
        session = self._open.get(caller) or self._traces.trajectory(caller, "aci", digits=12)
        self._open[caller] = session
        return session

    async def _files(self, caller: str, workspace: str) -> Workspace:
        await self._core.sandbox.backend()  # Where no code can run, there is no workspace either.
        return Workspace(self._core.workspace(caller, workspace), self._core.home.path.resolve())

    async def _record(self, caller: str, verb: str, path: str) -> None:
        core = self._core
        session = self._session(caller)
        path = core.privacy.mask(path)
        await core.db.write(
            lambda tx: core.activity.record(tx, caller, verb, session.urn, path=path)
        )


def allowed_command(
    text: str, allowed: list[str], checks: Sequence[Sequence[str]] = ()
) -> list[str]:
    try:
        command = shlex.split(text)
    except ValueError as error:
        raise Invalid(f"Cannot split the command into words: {error}.") from None
    starts = [*map(str.split, allowed), *map(list, checks)]
    if not any(command[: len(start)] == start for start in starts):
        raise Forbidden(
            f"A test command must start with one of: {', '.join(allowed)}. "
            "The operator can add others to harness.test_commands."
        )
    return command
