"""The parts of the knowledge graph, put together."""

from agentbox.governance.gate import Gate
from agentbox.host.assembly import Host
from agentbox.knowledge.concepts import Concepts
from agentbox.knowledge.elevation import Elevation
from agentbox.knowledge.index import Index
from agentbox.knowledge.scan import Scanner
from agentbox.mesh.outbox import Outbox
from agentbox.runtime.core import Core, Part
from agentbox.runtime.slots.memory import Memory
from agentbox.runtime.slots.pods import Pods


def knowledge_parts(
    core: Core, pods: Pods, memory: Memory, host: Host, gate: Gate, outbox: Outbox
) -> list[Part]:
    index, elevation = Index(core, pods), Elevation(core, host, gate, outbox)
    Scanner(core, index, memory, elevation)
    return [index, elevation, Concepts(core, pods, elevation)]
