"""The parts of recall, put together."""

from agentbox.adapters.assembly import Slots
from agentbox.agents.conversations import records
from agentbox.core.core import Core, Part
from agentbox.recall.context import TurnContext
from agentbox.recall.index import Index
from agentbox.recall.operations import RecallOperations
from agentbox.recall.origins import Origins


class Recall:
    def __init__(self, core: Core, slots: Slots) -> None:
        origins = Origins(core, slots.records, slots.all_memory)
        index = Index(core, origins, slots.semantic)
        self.context = TurnContext(core, origins, index)

        slots.memory.listeners.append(index.on_memory_changed)
        for container in (records.NOTES, records.SESSIONS):
            slots.records.watch(container, index.on_pod_changed, deletions=True)
        core.grants.listeners.append(index.on_grant_changed)
        self.parts: list[Part] = [
            index,
            RecallOperations(core, slots.records, slots.memory, origins, index),
        ]
