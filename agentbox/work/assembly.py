"""The parts of accountable work, put together."""

from agentbox.governance.gate import Gate
from agentbox.mesh.inbox import Inbox
from agentbox.mesh.outbox import Outbox
from agentbox.mesh.peers import Peers
from agentbox.mesh.post import Post
from agentbox.runtime.core import Core, Part
from agentbox.runtime.slots.pods import Pods
from agentbox.work.acceptance import Acceptance
from agentbox.work.acts import Acts
from agentbox.work.artifacts import Artifacts
from agentbox.work.beads import Beads
from agentbox.work.bench import Bench
from agentbox.work.board import Board
from agentbox.work.checks import Checks
from agentbox.work.clerk import Clerk
from agentbox.work.copies import Copies
from agentbox.work.desk import Desk
from agentbox.work.directory import Directory
from agentbox.work.evidence import Evidence
from agentbox.work.exchange import Exchange
from agentbox.work.handlings import Handlings
from agentbox.work.intake import Intake
from agentbox.work.intents import Intents
from agentbox.work.log import Log
from agentbox.work.ring import Ring
from agentbox.work.services import Services
from agentbox.work.shifts import Shifts
from agentbox.work.spaces import Spaces
from agentbox.work.transfer import Transfer
from agentbox.work.verifier import Verifier
from agentbox.work.views import Views


class Work:
    def __init__(
        self,
        core: Core,
        pods: Pods,
        gate: Gate,
        peers: Peers,
        post: Post,
        inbox: Inbox,
        outbox: Outbox,
    ) -> None:
        ring = Ring(core)
        log, directory = Log(core, ring), Directory(core, ring, peers)
        board, artifacts = Board(log, directory), Artifacts(core, ring, directory)
        log.on_record.append(artifacts.note_use)
        copies = Copies(core, ring, log, artifacts, pods, outbox)

        exchange = Exchange(core, ring, board, directory, post)
        transfer = Transfer(core, directory, exchange, artifacts, copies)
        inbox.handlers["record"] = Intake(core, ring, log, directory, exchange, transfer)

        spaces, checks = Spaces(core, ring, log, directory, exchange), Checks(core)
        acts, handlings = Acts(ring, log, directory, spaces, checks), Handlings(board, directory)

        clerk, bench = Clerk(core, handlings), Bench(core, artifacts)
        shifts = Shifts(core, acts, artifacts, bench, clerk)
        Services(ring, log, acts, clerk)
        Verifier(core, log, checks, artifacts, bench, clerk)
        Acceptance(core, log, directory, acts, clerk, gate)

        Desk(core, ring, log, directory, acts, artifacts, handlings, exchange, shifts)
        Views(core, directory, artifacts, shifts)
        Intents(core, log, acts, artifacts, bench, shifts)
        evidence = Evidence(core, ring, log, directory, spaces, artifacts)

        self.beads = Beads(core, directory, acts)
        self.parts: list[Part] = [artifacts, evidence, clerk, shifts]
