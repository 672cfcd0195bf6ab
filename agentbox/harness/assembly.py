"""The harness as a part of the box."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentbox.api.harness import ExecutionTrace, GetSubmission, GetTrace
from agentbox.api.harness_learning import GetLesson
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.harness import memory as memory_api
from agentbox.harness.history import History
from agentbox.harness.kernels.box_calls import Bridge
from agentbox.harness.kernels.operations import Cells
from agentbox.harness.kernels.pool import Kernels
from agentbox.harness.kernels.traces import Traces, readable_by
from agentbox.harness.learning.lessons import Lessons
from agentbox.harness.learning.pod_events import Announcer
from agentbox.harness.learning.skills import Skills
from agentbox.harness.workspace.operations import Aci
from agentbox.identity.urn import Urn


class Harness(Part):
    def __init__(self, core: Core, pods: Pods, memory: Memory) -> None:
        self._core, self._traces = core, Traces(core)
        announcer = Announcer(core)
        self._kernels = Kernels(core, self._traces, Bridge(core, pods))
        core.grants.listeners.append(lambda _: self._kernels.kill_unauthorised())
        core.on_side_workspace_end.append(self._kernels.side_workspace_ended)
        self._lessons = Lessons(core, memory, self._traces, announcer)
        self._aci = Aci(core, self._traces)
        self._skills = Skills(core, memory, self._traces, self._kernels, announcer)
        self.parts: list[Part] = [
            self,
            self._lessons,
            self._aci,
            self._skills,
            Cells(core, self._kernels, self._lessons),
            memory_api.MemoryApi(core, memory),
            History(core),
        ]

    def resolve_urn(self, urn: Urn) -> str | None:
        resolvers = {
            "skill": self._skills.place,
            "memory": self._place_memory,
            "activity": self._place_trace,
            "receipt": self._place_submission,
        }
        return resolvers[urn.kind](urn) if urn.kind in resolvers else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._core.sandbox.start()
        try:
            async with self._kernels.running():
                yield
        finally:
            await self._core.sandbox.close()

    async def hang_up(self) -> None:
        await self._kernels.stop()

    @GetTrace.handler
    async def _trace(self, caller: str, wanted: GetTrace) -> ExecutionTrace:
        return self._traces.of(readable_by(self._core, caller), wanted.urn)

    def _place_memory(self, urn: Urn) -> str | None:
        if self._lessons.find(str(urn)):
            return GetLesson(str(urn)).to_http()[0]
        return memory_api.place(urn)

    def _place_trace(self, urn: Urn) -> str | None:
        return GetTrace(str(urn)).to_http()[0] if self._traces.find(urn) else None

    def _place_submission(self, urn: Urn) -> str | None:
        return GetSubmission(str(urn)).to_http()[0] if self._aci.submission(urn) else None
