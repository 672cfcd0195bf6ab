"""The five slots, each with the adapter that the settings choose, behind the dispatch path."""

from agentbox.adapters.backend import Backend, Landlord, Login, Nip98Login
from agentbox.adapters.beads import BeadRoutes
from agentbox.adapters.dispatch import Dispatcher, Write
from agentbox.adapters.events import EventCopies, EventRoutes, LocalEvents, as_json_ld
from agentbox.adapters.health import Health
from agentbox.adapters.hosting.operations import Tenants
from agentbox.adapters.memory.external import ExternalMemory
from agentbox.adapters.memory.local import LocalMemory, needs_extra
from agentbox.adapters.orchestrator import ExternalOrchestrator, RemoteRuns
from agentbox.adapters.pods.gateway import PodGateway
from agentbox.adapters.pods.slot import ExternalPods, LocalPods
from agentbox.adapters.pods.solid import Documents, SolidDocuments
from agentbox.agents.runtimes.base import Orchestrator
from agentbox.agents.turns.service import Turns
from agentbox.config.adapters import Slot
from agentbox.core.core import Core, Part
from agentbox.core.slots.beads import Beads
from agentbox.core.slots.events import Events
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.pod.server import PodServer
from agentbox.work.operations import beads as work

_POD_WRITE = "this write to the pod"
_BEAD_WRITES = {
    "create_epic": Write("this bead", content=1),
    "create_child": Write("this bead", content=2),
    "claim": Write("this bead", content=2),
    "close": Write("this bead", content=2),
}


class Slots:
    """Beads and the orchestrator come later than the rest, since their local sides use pods."""

    def __init__(self, core: Core, pod_server: PodServer) -> None:
        self._core, self._settings = core, core.settings.adapters
        self.health = Health(core)
        self._front = Dispatcher(core, self.health).front
        self.parts: list[Part] = []

        pods, writes = self._pods(pod_server), {"write": Write(_POD_WRITE, content=3)}
        self.pods: Pods = self._front("pods", Pods, pods, writes, even_off=["create"])
        self.records: Pods = self._front("pods", Pods, pods, even_off=["create"])
        """For the box's own copies of mail, talk and signed work, which must stay as they were."""

        writes = {"store": Write("this memory", content=3)}
        self.memory: Memory = self._front("memory", Memory, self._memory(), writes)

        writes = {"dispatch": Write("this event", content=2, encode=as_json_ld)}
        events = self._front("events", Events, LocalEvents(core), writes, even_off=["dispatch"])
        if self._settings.events == "external":
            self.parts.append(EventCopies(core, self._landlord("events"), self.health))
        self.parts += [EventRoutes(core, events), self.health]

    def serve_beads(self, local: work.Beads, turns: Turns) -> list[Part]:
        external = self._settings.beads == "external"
        adapter: Beads = self._landlord("beads").serving(Beads) if external else local
        return [
            BeadRoutes(self._core, self._front("beads", Beads, adapter, _BEAD_WRITES)),
            Tenants(self._core, local.within, self.memory, turns, self.records),
        ]

    def orchestrator(self, local: Orchestrator) -> Orchestrator:
        adapter = local
        if self._settings.orchestrator == "external":
            runs = self._landlord("orchestrator").serving(RemoteRuns)
            adapter = ExternalOrchestrator(self._core, runs)
        chosen: Orchestrator = self._front("orchestrator", Orchestrator, adapter)
        return chosen

    def _landlord(self, slot: Slot) -> Landlord:
        self.health.probes[slot] = (landlord := Landlord(self._core, slot)).probe
        return landlord

    def _pods(self, server: PodServer) -> Pods:
        if self._settings.pods == "local":
            return LocalPods(server)
        documents = self._solid() if self._settings.pods == "external" else None
        writes = {"write": Write(_POD_WRITE, content=2)}
        gateway = PodGateway(self._core, server, self._front("pods", Documents, documents, writes))
        server.resources.elsewhere = gateway.serve
        server.list_members = gateway.list_members
        return ExternalPods(server, documents) if documents else LocalPods(server)

    def _solid(self) -> SolidDocuments:
        async def root() -> str:
            return f"{url}/" if url else landlord.url + await landlord.probe()

        core, url = self._core, self._settings.solid_url
        landlord = Landlord(core, "pods")
        login: Login = Nip98Login(core)
        if url and self._settings.solid_issuer:
            from agentbox.adapters.pods.solid_login import ClientCredentials

            login = ClientCredentials(core, self._settings.solid_issuer)
        documents = SolidDocuments(core, Backend(core, "pods", login), root)
        self.health.probes["pods"] = documents.probe
        return documents

    def _memory(self) -> Memory:
        core, secret = self._core, self._settings.postgres_secret
        if self._settings.memory != "external":
            self.parts.append(local := LocalMemory(core))
            return local
        if not secret:
            return ExternalMemory(core, self._landlord("memory").serving(Memory))
        with needs_extra("postgres", "adapters.postgres_secret"):
            from agentbox.adapters.memory.postgres import PostgresMemory
        self.parts.append(postgres := PostgresMemory(core, secret))
        self.health.probes["memory"] = postgres.probe
        return ExternalMemory(core, postgres)
