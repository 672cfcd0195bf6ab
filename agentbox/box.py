"""The one place that builds, wires and starts the parts of a box."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from agentbox.adapters.assembly import Slots
from agentbox.adapters.filtering import WriteFilter
from agentbox.agents.assembly import Agents
from agentbox.agents.tools.pod import PodTools
from agentbox.config import Settings
from agentbox.config.file import ensure, load
from agentbox.console.assembly import console_parts
from agentbox.console.attention import Attention
from agentbox.console.lately import Lately
from agentbox.console.pod_browser import PodBrowser
from agentbox.console.pod_downloads import PodDownloads
from agentbox.console.rendering.operations import Rendering
from agentbox.core.addresses import Addresses
from agentbox.core.core import Core, Part
from agentbox.core.pod_copies import PodCopies
from agentbox.disk.assembly import disk_part
from agentbox.documents.reader import Documents
from agentbox.errors import Conflict
from agentbox.front_doors.assembly import front_door_parts
from agentbox.governance.assembly import Governance
from agentbox.handlers import handlers_of
from agentbox.harness.assembly import Harness
from agentbox.home import Home
from agentbox.host.assembly import Host
from agentbox.identity.keystore import KeyStore
from agentbox.identity.rights import Grant, Role
from agentbox.jobs.job import Job
from agentbox.jobs.store import mark_all_acted
from agentbox.knowledge.assembly import knowledge_parts
from agentbox.management_api.access import Access
from agentbox.management_api.jobs import JobOperations
from agentbox.management_api.names import Names
from agentbox.management_api.secrets import SecretOperations
from agentbox.management_api.server import listen, serving
from agentbox.management_api.settings import SettingsOperations
from agentbox.management_api.system import System
from agentbox.mesh.assembly import Mesh
from agentbox.mesh.peer_pods import PeerPods
from agentbox.payments.assembly import Payments
from agentbox.pod.server import PodServer
from agentbox.recall.assembly import Recall
from agentbox.relay.server import Relay
from agentbox.sharing.assembly import guard_sharing
from agentbox.solid_apps.assembly import solid_app_parts
from agentbox.storage.checks import check_database
from agentbox.storage.connection import naming_damage, opened
from agentbox.storage.database import Database
from agentbox.storage.zeroed import READ_AT_START
from agentbox.triggers.assembly import trigger_parts
from agentbox.web.assembly import Web
from agentbox.work.artifacts import secret_scan
from agentbox.work.assembly import Work


class Box:
    def __init__(self, core: Core) -> None:
        self.core = core
        relay, pod_server = Relay(core), PodServer(core)
        slots = Slots(core, pod_server)
        self.pods = pods = slots.pods
        records, memory = slots.records, slots.memory
        mandates = pod_server.mandates
        documents = Documents(core)

        self.mesh = mesh = Mesh(core, relay, records)
        pod_server.holders.name_of = mesh.peers.name_of
        pod_server.shares.resolve = mesh.peers.resolve
        governance = Governance(core, relay, mesh)
        gate = governance.gate
        recall = Recall(core, slots)
        agents = Agents(
            core,
            records,
            mandates,
            relay,
            mesh,
            governance,
            slots.orchestrator,
            recall.context.add_to,
            secret_scan.screen,
        )
        payments = Payments(core, gate, mesh.peers, pod_server)
        host = Host(core, mesh.inbox, agents.turns, memory)
        self.work = work = Work(
            core, records, governance, mesh, mandates, payments.payouts, agents, documents
        )
        web = Web(core, agents, documents)
        peer_pods = PeerPods(core, mesh.peers, pod_server, WriteFilter(core).apply)
        pod_server.holders.locate = pod_server.shares.locate = peer_pods.locate_here
        for_tools = guard_sharing(
            core,
            pods,
            pod_server,
            peer_pods,
            mesh,
            agents.asking,
            web.permissions,
            payments.spending,
            work,
        )
        pod_tools = PodTools(core, for_tools, peer_pods, mandates, documents, agents.asking)
        gate.listeners.append(pod_tools.on_approval)

        self.parts: Sequence[Part] = [
            System(core, slots.health),
            Names(core),
            *console_parts(core),
            Rendering(core),
            Attention(core, gate, agents.meter.settings),
            Lately(core, work.worker.names),
            PodBrowser(core, pod_server, pods, peer_pods, documents),
            PodDownloads(core, pod_server, pods),
            Access(core),
            JobOperations(core),
            SecretOperations(core),
            SettingsOperations(core),
            *relay.parts,
            *pod_server.parts,
            *slots.parts,
            PodCopies(records, core.blobs),
            *mesh.sending,
            *governance.parts,
            *solid_app_parts(core, pod_server, gate),
            *payments.parts,
            *host.parts,
            *knowledge_parts(core, pods, memory, host, gate),
            *Harness(core, for_tools, host.memory).parts,
            documents,
            peer_pods,
            pod_tools,
            *web.parts,
            *recall.parts(agents.erasure),
            *agents.parts,
            *trigger_parts(core, records, mesh.mailer, governance.alerts, agents),
            *front_door_parts(core, agents),
            *work.parts,
            *slots.serve_beads(work.beads, agents.turns),
            disk_part(core, pod_server.store, agents.files, recall.index),
            *mesh.receiving,
        ]
        """They start in this order, and stop in reverse."""


def _register(core: Core, part: Part) -> None:
    for kind, handler in handlers_of(part):
        registry = core.jobs if issubclass(kind, Job) else core.operations
        registry.add_handler(kind, handler)
    core.urn_resolvers.append(part.resolve_urn)
    core.on_settings.append(part.settings_changed)


@asynccontextmanager
async def running(home: Home, port: int | None = None) -> AsyncIterator[Box]:
    """Serve the box in a home until the block ends. A first run makes all that it needs."""
    async with AsyncExitStack() as stack:
        stack.enter_context(home.held())
        stack.enter_context(naming_damage())
        settings = load(home.config)
        server = settings.server
        listener = stack.enter_context(listen(server.host, server.port if port is None else port))
        addresses = Addresses(server.host, listener.getsockname()[1], server.public_urls)
        _check_home(home, READ_AT_START)
        box = await stack.enter_async_context(_built(home, settings, addresses))
        for part in box.parts:
            await stack.enter_async_context(part.running())
        await stack.enter_async_context(box.core.jobs.running())  # Last, as jobs call on any part.
        stack.enter_context(home.announced(addresses.local))
        await stack.enter_async_context(serving(box.core, box.parts, listener))
        yield box


@asynccontextmanager
async def prepared(home: Home) -> AsyncIterator[Box]:
    """A box with all that a first run makes, which neither listens nor works."""
    with home.held(), naming_damage():
        server = (settings := load(home.config)).server
        addresses = Addresses(server.host, server.port, server.public_urls)
        _check_home(home)
        async with _built(home, settings, addresses) as box:
            yield box


@asynccontextmanager
async def _built(home: Home, settings: Settings, addresses: Addresses) -> AsyncIterator[Box]:
    ensure(home.config)
    KeyStore(home).ensure_operator()
    async with AsyncExitStack() as stack:
        stack.push_async_callback((db := Database(home.database)).close)
        core = Core(home, settings, addresses, db)
        stack.push_async_callback(core.outbound.close)
        stack.push_async_callback(core.sandbox.close)
        await _enrol_operator(core)
        box = Box(core)
        if core.restore_pause:  # Any job may have been done since the backup was made.
            await db.write(mark_all_acted)
        for part in box.parts:
            _register(core, part)
            if core.restore_pause:
                await db.write(part.restored)
            await part.prepare()
        yield box


def _check_home(home: Home, tables: Sequence[str] | None = None) -> None:
    """Before anything is made, migrated or swept."""
    if (stamp := check_database(home, tables)) is None:
        return
    with opened(home.database) as db:
        if faults := KeyStore(home).faults(db):
            raise Conflict(faults[0])
    if stamp.commits and not home.stamp.exists():  # Like a backup, it may be of any age.
        home.hold.touch(0o600)


async def _enrol_operator(core: Core) -> None:
    if not core.grants.active(Role.OPERATOR):
        grant = Grant.starting_now(core.operator, Role.OPERATOR)
        await core.db.write(lambda tx: core.grant(tx, core.operator, grant))
