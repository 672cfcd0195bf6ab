"""The parts of accountable work, put together."""

from agentbox.agents.assembly import Agents
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.governance.gate import Gate
from agentbox.mesh.assembly import Mesh
from agentbox.payments.buying.payouts import Payouts
from agentbox.pod.access.mandates import Mandates
from agentbox.work.actions import Acts
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.acceptance import Acceptance
from agentbox.work.automation.assignment import Services
from agentbox.work.automation.checks import Checks
from agentbox.work.automation.steps import Clerk
from agentbox.work.automation.verifier import Verifier
from agentbox.work.automation.worker import Shifts
from agentbox.work.checkout.sandboxed import Bench
from agentbox.work.names import Directory
from agentbox.work.operations.beads import Beads
from agentbox.work.operations.intents import Intents
from agentbox.work.operations.spaces import Spaces
from agentbox.work.operations.tasks import Desk
from agentbox.work.operations.traces import Evidence
from agentbox.work.operations.views import Views
from agentbox.work.signers import Ring
from agentbox.work.store.pending_steps import Handlings
from agentbox.work.store.pod_copies import Copies
from agentbox.work.store.task_index import Board
from agentbox.work.store.writer import Log
from agentbox.work.sync.artifact_transfer import Transfer
from agentbox.work.sync.receive import Intake
from agentbox.work.sync.send import Exchange


class Work:
    def __init__(
        self,
        core: Core,
        pods: Pods,
        gate: Gate,
        mesh: Mesh,
        mandates: Mandates,
        payouts: Payouts,
        agents: Agents,
    ) -> None:
        peers, mailer, inbox = mesh.peers, mesh.mailer, mesh.inbox
        ring = Ring(core)
        log, directory = Log(core, ring), Directory(core, ring, peers)
        board, artifacts = Board(log, directory), Artifacts(core, ring, directory)
        log.on_record.append(artifacts.note_use)
        copies = Copies(core, ring, log, artifacts, pods)

        exchange = Exchange(core, ring, board, directory, mailer)
        transfer = Transfer(core, directory, exchange, artifacts, copies, mandates)
        inbox.handlers["record"] = Intake(core, ring, log, directory, exchange, transfer)

        spaces, checks = Spaces(core, ring, log, directory, exchange), Checks(core)
        acts, handlings = Acts(ring, log, directory, spaces, checks), Handlings(board, directory)

        clerk, bench = Clerk(core, handlings), Bench(core, artifacts)
        shifts = Shifts(core, acts, artifacts, bench, clerk, agents)
        Services(ring, log, acts, clerk)
        Verifier(core, log, checks, artifacts, bench, clerk)
        Acceptance(core, log, directory, acts, clerk, gate, payouts)

        self.beads = Beads(core, directory, acts)
        self.parts: list[Part] = [
            artifacts,
            copies,
            spaces,
            checks,
            Desk(core, ring, log, directory, acts, artifacts, handlings, exchange, shifts),
            Views(core, directory, artifacts, shifts),
            Intents(core, log, acts, artifacts, bench, shifts),
            Evidence(core, ring, log, directory, spaces, artifacts),
            clerk,
            shifts,
        ]
