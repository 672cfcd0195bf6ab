"""Builds and wires the harness: kernels, workspace tools, memory, lessons and skills."""

from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.harness.browsing import Browsing
from agentbox.harness.history import History
from agentbox.harness.kernels.box_calls import BoxCalls
from agentbox.harness.kernels.operations import KernelOperations
from agentbox.harness.kernels.pool import Kernels
from agentbox.harness.kernels.traces import Traces
from agentbox.harness.learning.lessons import Lessons
from agentbox.harness.learning.skills import Skills
from agentbox.harness.memory import MemoryOperations
from agentbox.harness.workspace.operations import WorkspaceTools


class Harness:
    def __init__(self, core: Core, pods: Pods, memory: Memory) -> None:
        traces = Traces(core)
        kernels = Kernels(core, traces, BoxCalls(core, pods))
        lessons = Lessons(core, memory, traces)

        core.grants.listeners.append(lambda _: kernels.kill_unauthorised())
        core.on_side_workspace_end.append(kernels.side_workspace_ended)
        core.on_erasure.append(traces.erase)

        self.parts: list[Part] = [
            traces,
            kernels,
            KernelOperations(core, kernels, lessons),
            WorkspaceTools(core, traces),
            lessons,
            Skills(core, memory, traces, kernels),
            MemoryOperations(core, memory),
            History(core),
            Browsing(core),
        ]
