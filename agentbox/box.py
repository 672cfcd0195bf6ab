"""The one place that builds, wires and starts the parts of a box."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from agentbox.adapters.assembly import Slots
from agentbox.agents.assembly import agent_parts
from agentbox.config import Settings
from agentbox.config.file import ensure, load
from agentbox.console.server import Console
from agentbox.errors import Conflict
from agentbox.governance import acsp
from agentbox.governance.alerts import Alerts
from agentbox.governance.desk import Desk
from agentbox.governance.gate import Gate
from agentbox.harness.server import Harness
from agentbox.home import Home
from agentbox.host.assembly import Host
from agentbox.identity.keystore import KeyStore
from agentbox.identity.rights import Grant, Role
from agentbox.knowledge.assembly import knowledge_parts
from agentbox.management_api.access import Access
from agentbox.management_api.names import Names
from agentbox.management_api.server import listen, serving
from agentbox.management_api.system import System
from agentbox.mesh.assembly import Mesh
from agentbox.payments.assembly import payment_parts
from agentbox.pod.server import PodServer
from agentbox.relay.server import Relay
from agentbox.runtime.addresses import Addresses
from agentbox.runtime.core import Core, Part
from agentbox.storage.checks import check_database
from agentbox.storage.connection import naming_damage, opened
from agentbox.storage.database import Database
from agentbox.work.assembly import Work


class Box:
    def __init__(self, core: Core) -> None:
        self.core = core
        relay, pod_server = Relay(core), PodServer(core)
        slots = Slots(core, pod_server)
        self.pods = pods = slots.pods
        records, memory = slots.records, slots.memory

        self.mesh = mesh = Mesh(core, relay, records)
        inbox, outbox, post = mesh.inbox, mesh.outbox, mesh.post

        gate, alerts = Gate(core, post), Alerts(core, post, outbox)
        gate.listeners.append(alerts.on_approval)
        desk = Desk(core, gate, relay, inbox)
        relay.hooks |= {acsp.REQUEST: desk.on_request, acsp.RESPONSE: desk.on_response}
        host = Host(core, inbox, memory)
        self.work = work = Work(core, records, gate, mesh.peers, post, inbox, outbox)
        slots.serve_beads(work.beads)

        # They start in this order and stop in reverse, so the inbox is last: it calls on the rest.
        self.parts: Sequence[Part] = [
            System(core, slots.health),
            Names(core),
            Console(core),
            Access(core),
            relay,
            pod_server,
            *slots.parts,
            *mesh.sending,
            gate,
            desk,
            *payment_parts(core, gate, mesh.peers, pod_server),
            *host.parts,
            *knowledge_parts(core, pods, memory, host, gate, outbox),
            Harness(core, pods, host.memory, outbox),
            *agent_parts(core, records, relay, inbox, post, gate, alerts, slots.orchestrator),
            *work.parts,
            *mesh.receiving,
        ]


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
        box = await stack.enter_async_context(_built(home, settings, addresses))
        for part in box.parts:
            await stack.enter_async_context(part.running())
        stack.enter_context(home.announced(addresses.local))
        await stack.enter_async_context(serving(box.core, box.parts, listener))
        yield box


@asynccontextmanager
async def prepared(home: Home) -> AsyncIterator[Box]:
    """A box with all that a first run makes, which neither listens nor works."""
    with home.held(), naming_damage():
        server = (settings := load(home.config)).server
        addresses = Addresses(server.host, server.port, server.public_urls)
        async with _built(home, settings, addresses) as box:
            yield box


@asynccontextmanager
async def _built(home: Home, settings: Settings, addresses: Addresses) -> AsyncIterator[Box]:
    _check_home(home)
    ensure(home.config)
    KeyStore(home).ensure_operator()
    async with AsyncExitStack() as stack:
        stack.push_async_callback((db := Database(home.database)).close)
        core = Core(home, settings, addresses, db)
        stack.push_async_callback(core.outbound.close)
        stack.push_async_callback(core.sandbox.close)
        await _enrol_operator(core)
        box = Box(core)
        for part in box.parts:
            if core.hold:
                await db.write(part.restored)
            await part.prepare()
        yield box


def _check_home(home: Home) -> None:
    """Before anything is made, migrated or swept."""
    if (stamp := check_database(home)) is None:
        return
    with opened(home.database) as db:
        if faults := KeyStore(home).faults(db):
            raise Conflict(faults[0])
    if stamp.commits and not home.stamp.exists():  # Like a backup, it may be of any age.
        home.hold.touch(0o600)


async def _enrol_operator(core: Core) -> None:
    if not core.grants.active(Role.OPERATOR):
        grant = Grant.starting_now(core.operator, Role.OPERATOR)
        await core.db.write(lambda tx: core.give(tx, core.operator, grant))
