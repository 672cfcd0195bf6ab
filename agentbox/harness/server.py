"""The harness as a part of the box."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentbox.api.harness import ExecutionTrace, GetSubmission, GetTrace
from agentbox.api.harness_learning import GetLesson
from agentbox.harness import memory as memory_api
from agentbox.harness.aci import Aci
from agentbox.harness.announce import Announcer
from agentbox.harness.bridge import Bridge
from agentbox.harness.cells import Cells
from agentbox.harness.history import serve_history
from agentbox.harness.kernels import Kernels
from agentbox.harness.lessons import Lessons
from agentbox.harness.skills import Skills
from agentbox.harness.traces import Traces, readable_by
from agentbox.identity.urn import Urn
from agentbox.mesh.outbox import Outbox
from agentbox.runtime.core import Core, Part
from agentbox.runtime.slots.memory import Memory
from agentbox.runtime.slots.pods import Pods


class Harness(Part):
    def __init__(self, core: Core, pods: Pods, memory: Memory, outbox: Outbox) -> None:
        self._core, self._traces = core, Traces(core)
        announcer = Announcer(core, pods, outbox)
        self._kernels = Kernels(core, self._traces, Bridge(core, pods))
        self._lessons = Lessons(core, memory, self._traces, announcer)
        self._aci = Aci(core, self._traces)
        skills = Skills(core, memory, self._traces, self._kernels, announcer)
        Cells(core, self._kernels, self._lessons)
        memory_api.MemoryApi(core, memory)
        serve_history(core)
        core.operations.serve(GetTrace, self._trace)
        core.places["skill"].append(skills.place)
        core.places["memory"].append(self._place_memory)
        core.places["activity"].append(self._place_trace)
        core.places["receipt"].append(self._place_submission)

    async def prepare(self) -> None:
        self._core.sandbox.sweep()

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
