"""The kernel operations."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from agentbox.api import harness as api
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound, Unprocessable
from agentbox.harness import wire
from agentbox.harness.kernels.policy import policy_for
from agentbox.harness.kernels.pool import Kernels, SessionId
from agentbox.harness.kernels.session import Session
from agentbox.harness.learning.find_repairs import Repairs
from agentbox.harness.learning.lessons import Lessons
from agentbox.identity.urn import Urn
from agentbox.sandbox.supervisor.paths import site_folders

LOOK_SECONDS, INSTALL_SECONDS = 10, 300


@dataclass
class KernelOperations(Part):
    core: Core
    kernels: Kernels
    lessons: Lessons

    @api.KernelExec.handler
    async def _execute(self, caller: str, wanted: api.KernelExec, workspace: str) -> api.CellResult:
        async def execute(session: Session, repairs: Repairs) -> api.CellResult:
            cell = await session.execute(wanted.code.removeprefix("\ufeff"), wanted.timeout_s)
            cell.result.lessons = await self.lessons.learn_from(caller, cell, repairs)
            for listener in self.core.on_plots if cell.result.images else ():
                listener(caller, workspace, wanted.code, cell.result.images)
            return cell.result

        return await self.kernels.use(SessionId(caller, workspace, wanted.session), execute)

    @api.KernelListVars.handler
    async def _list_vars(
        self, caller: str, wanted: api.KernelListVars, workspace: str
    ) -> api.Variables:
        answer = await self._query(SessionId(caller, workspace, wanted.session), wire.ListVars())
        return api.Variables(answer.variables)

    @api.KernelInspect.handler
    async def _inspect(
        self, caller: str, wanted: api.KernelInspect, workspace: str
    ) -> api.Inspection:
        answer = await self._query(
            SessionId(caller, workspace, wanted.session), wire.Inspect(wanted.name)
        )
        if answer.inspection is None:
            raise NotFound(f"The kernel has nothing named {wanted.name!r}. List its variables.")
        return answer.inspection

    async def _query(self, session: SessionId, request: wire.Request) -> wire.Answer:
        if self.kernels.session(session) is None:
            return wire.Answer()
        answer = await self.kernels.use(session, lambda s, _: s.ask(request, LOOK_SECONDS))
        if error := answer.error:
            raise Unprocessable(f"Showing a value failed with {error.type}: {error.message}")
        return answer

    @api.KernelReset.handler
    async def _reset(self, caller: str, wanted: api.KernelReset, workspace: str) -> api.Done:
        if session := await self.kernels.reset(SessionId(caller, workspace, wanted.session)):
            await self._record(caller, "reset", session.trajectory.urn)
        return api.Done()

    @api.KernelInterrupt.handler
    async def _interrupt(
        self, caller: str, wanted: api.KernelInterrupt, workspace: str
    ) -> api.Done:
        session = self.kernels.session(SessionId(caller, workspace, wanted.session))
        return api.Done(ok=session is not None and session.interrupt())

    @api.KernelInstallPkg.handler
    async def _install(
        self, caller: str, wanted: api.KernelInstallPkg, workspace: str
    ) -> api.Installed:
        core = self.core
        wheelhouse = self.core.settings.harness.wheelhouse
        if wheelhouse is None:
            return api.Installed(False, None, f"No packages are on offer. {_OFFER}")
        command = [sys.executable, "-PSm", "pip", "install", "--isolated", "--no-index"]
        command += ["--no-cache-dir", "--disable-pip-version-check", "--only-binary", ":all:"]
        command += ["--find-links", wheelhouse, "--upgrade", "--target", wire.PACKAGES]
        # Without -S, pip would trip over editable projects, which the sandbox cannot list.
        packages = ":".join(site_folders())
        policy = policy_for(
            core, core.workspace(caller, workspace), Path(wheelhouse), PYTHONPATH=packages
        )
        done = await core.sandbox.run(
            [*command, wanted.name.strip()], policy, timeout=INSTALL_SECONDS
        )
        name = re.sub(r"[-_.]+", "[-_.]+", wanted.name.strip())
        found = re.search(
            rf"^Successfully installed (?:.* )?{name}-(\d\S*)", done.stdout, re.I | re.M
        )
        if found is None:
            return api.Installed(False, None, f"{done.failure}. {_OFFER}")
        await self._record(caller, "install", str(Urn.named("thing", f"{wanted.name}-{found[1]}")))
        return api.Installed(True, found[1], None)

    async def _record(self, caller: str, verb: str, target: str) -> None:
        await self.core.db.write(lambda tx: self.core.activity.record(tx, caller, verb, target))


_OFFER = (
    "The operator can offer one with `pip download --dest FOLDER NAME`. The first time, also run "
    "`agentbox config set harness.wheelhouse FOLDER`."
)
