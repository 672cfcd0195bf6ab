"""The parts of the knowledge graph, put together."""

from agentbox.api.knowledge import CONTAINER
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.governance.gate import Gate
from agentbox.host.assembly import Host
from agentbox.knowledge.concepts import Concepts
from agentbox.knowledge.elevation.scan import Scanner
from agentbox.knowledge.elevation.service import Elevation
from agentbox.knowledge.readiness import Readiness
from agentbox.knowledge.sparql.index import Index


def knowledge_parts(core: Core, pods: Pods, memory: Memory, host: Host, gate: Gate) -> list[Part]:
    index = Index(core, pods)
    elevation = Elevation(core, host.session, host.bridge, gate)
    pods.watch(CONTAINER, index.on_change, deletions=True)
    gate.listeners.append(elevation.on_approval)
    scanner = Scanner(core, index, memory, elevation)
    readiness = Readiness(core, index)
    pods.watch(CONTAINER, readiness.on_concept_change, deletions=True)
    core.grants.listeners.append(readiness.on_grant_change)
    return [index, elevation, scanner, Concepts(core, pods, index, elevation), readiness]
