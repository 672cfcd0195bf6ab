"""The parts of recall, put together."""

from agentbox.adapters.assembly import Slots
from agentbox.agents.conversations import records
from agentbox.agents.conversations.erasure import Erasure
from agentbox.core.core import Core, Part
from agentbox.recall.context import TurnContext
from agentbox.recall.correcting import Corrections
from agentbox.recall.exchanges import Exchanges
from agentbox.recall.index import Index
from agentbox.recall.operations import RecallOperations
from agentbox.recall.origins import Origins


class Recall:
    def __init__(self, core: Core, slots: Slots) -> None:
        self._core, self._slots = core, slots
        self._origins = origins = Origins(core, slots.records, slots.all_memory)
        self.index = index = Index(core, origins, slots.semantic)
        self.context = TurnContext(core, origins, index)

        slots.memory.listeners.append(index.on_memory_changed)
        for container in (records.NOTES, records.SESSIONS):
            slots.records.watch(container, index.on_pod_changed, deletions=True)
        core.grants.listeners.append(index.on_grant_changed)

    def parts(self, erasure: Erasure) -> list[Part]:
        """They come later than `context`, which the agents need before they have an `erasure`."""
        core, pods, memory = self._core, self._slots.records, self._slots.memory
        exchanges = Exchanges(core, pods, erasure)
        operations = RecallOperations(core, pods, memory, self._origins, self.index, exchanges)
        return [self.index, exchanges, operations, Corrections(core, pods, memory)]
