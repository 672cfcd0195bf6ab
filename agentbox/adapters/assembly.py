"""The five slots, each with the adapter that the settings choose, behind the dispatch path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agentbox.adapters.backend import Backend, RemoteBox
from agentbox.adapters.beads import BeadOperations
from agentbox.adapters.dispatch import Dispatcher
from agentbox.adapters.events import EventCopies, EventRoutes, Events, EventSink
from agentbox.adapters.health import Health
from agentbox.adapters.hosting.operations import Tenants
from agentbox.adapters.memory.by_guest import MemoryByGuest
from agentbox.adapters.memory.external import ExternalMemory
from agentbox.adapters.memory.local import LocalMemory
from agentbox.adapters.orchestrator import ExternalOrchestrator, RemoteRuns
from agentbox.adapters.pods.gateway import PodGateway
from agentbox.adapters.pods.slot import PodSlot
from agentbox.adapters.pods.solid import SolidDocuments
from agentbox.agents.runtimes.base import Orchestrator
from agentbox.agents.turns.service import Turns
from agentbox.config.adapters import Slot
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.slots.beads import Beads
from agentbox.core.slots.memory import Memory
from agentbox.core.slots.pods import Pods
from agentbox.errors import Unavailable
from agentbox.pod.server import PodServer
from agentbox.work.operations import beads as work

if TYPE_CHECKING:
    from agentbox.adapters.memory.semantic import SemanticIndex

_BEAD_WRITES = {"create_epic": 1, "create_child": 2, "claim": 2, "close": 2}


class Slots:
    """Beads and the orchestrator come later than the rest, since their local sides use pods."""

    def __init__(self, core: Core, pod_server: PodServer) -> None:
        self._core = core
        self._settings = core.settings.adapters
        self.health = Health(core)
        self._wrap = Dispatcher(core, self.health).wrap
        self.parts: list[Part] = []

        solid = self._solid() if self._settings.pods == "external" else None
        if self._settings.pods != "local":
            documents = self._wrap("pods", SolidDocuments, solid, {"write": 2})
            gateway = PodGateway(pod_server, documents)
            pod_server.use_external_store(gateway)
        pods = PodSlot(pod_server, solid, lambda: not for_operator(core.grants))
        records = PodSlot(pod_server, solid)
        self.pods: Pods = self._wrap(
            "pods", Pods, pods, {"write": 3, "append": 3}, even_off=["create"]
        )
        self.records: Pods = self._wrap("pods", Pods, records, {}, even_off=["create"])
        """Unfiltered, for the box's own copies of mail, conversations and signed work."""

        self.semantic = self._semantic()
        self.all_memory: Memory = self._wrap("memory", Memory, self._memory(), {"store": 3})
        self.memory = MemoryByGuest(core.grants, self.all_memory)

        events = self._wrap("events", Events, Events(core), {"dispatch": 1}, even_off=["dispatch"])
        if self._settings.events == "external":
            remote = self._remote_box("events")
            self.parts.append(EventCopies(core, remote.url, remote.proxy(EventSink), self.health))
        self.parts += [EventRoutes(core, events), self.health]

    def serve_beads(self, local: work.Beads, turns: Turns) -> list[Part]:
        external = self._settings.beads == "external"
        adapter: Beads = self._remote_box("beads").proxy(Beads) if external else local
        return [
            BeadOperations(self._wrap("beads", Beads, adapter, _BEAD_WRITES), external),
            Tenants(self._core, local.within, self.all_memory, turns, self.records),
        ]

    def orchestrator(self, local: Orchestrator) -> Orchestrator:
        adapter = local
        if self._settings.orchestrator == "external":
            runs = self._remote_box("orchestrator").proxy(RemoteRuns)
            adapter = ExternalOrchestrator(self._core, runs)
        chosen: Orchestrator = self._wrap("orchestrator", Orchestrator, adapter, {})
        return chosen

    def _remote_box(self, slot: Slot) -> RemoteBox:
        remote = RemoteBox(self._core, slot, self._settings.external_url or "")
        if slot != "pods":  # Their probe also asks the Solid server.
            self.health.probes[slot] = remote.probe
        return remote

    def _solid(self) -> SolidDocuments:
        url = self._settings.solid_url
        remote = self._remote_box("pods")

        async def find_root() -> str:
            return f"{url}/" if url else remote.url + await remote.probe()

        backend: Backend = remote
        if url and self._settings.solid_issuer:
            from agentbox.adapters.pods.solid_login import DpopBackend

            backend = DpopBackend(self._core, self._settings.solid_issuer)
        documents = SolidDocuments(self._core, backend, find_root)
        self.health.probes["pods"] = documents.probe
        return documents

    def _memory(self) -> Memory:
        core = self._core
        external = self._settings.memory == "external"
        secret = self._settings.postgres_secret
        if external and not secret:
            return ExternalMemory(core, self._remote_box("memory").proxy(Memory))
        if external and secret:
            with _needs_extra("postgres", "adapters.postgres_secret"):
                from agentbox.adapters.memory.postgres import PostgresMemory
            postgres = PostgresMemory(core, secret, self.semantic.model if self.semantic else None)
            self.parts.append(postgres)
            self.health.probes["memory"] = postgres.probe
            return ExternalMemory(core, postgres)
        return LocalMemory(core, self.semantic)

    def _semantic(self) -> "SemanticIndex | None":
        if not (name := self._core.settings.harness.embedding_model):
            return None
        with _needs_extra("semantic", "harness.embedding_model"):
            from agentbox.adapters.memory.embedding_model import LazyModel
            from agentbox.adapters.memory.semantic import SemanticIndex
        self.parts.append(semantic := SemanticIndex(self._core.db, LazyModel(name)))
        return semantic


@contextmanager
def _needs_extra(extra: str, setting: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as missing:
        raise Unavailable(
            f"{setting} needs {missing.name}. Install agentbox with its "
            f"extra `{extra}`, or take that setting out."
        ) from None
