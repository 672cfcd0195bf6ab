"""The parts of accountable work, put together."""

from functools import partial

from agentbox.agents.assembly import Agents
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.documents.reader import Documents
from agentbox.governance.assembly import Governance
from agentbox.mesh.assembly import Mesh
from agentbox.payments.buying.payouts import Payouts
from agentbox.pod.access.mandates import Mandates
from agentbox.work.access import Access
from agentbox.work.actions import Actions
from agentbox.work.artifacts.pieces import Pieces
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.artifacts.uploads import SnapshotUploads
from agentbox.work.automation.acceptance import Acceptance
from agentbox.work.automation.assignment import Services
from agentbox.work.automation.baselines import Baselines
from agentbox.work.automation.checks import Checks
from agentbox.work.automation.heir import Heir
from agentbox.work.automation.review import Reviews
from agentbox.work.automation.step_job import ByMove, StepHandler
from agentbox.work.automation.verifier import Verifier
from agentbox.work.automation.watch import Watch
from agentbox.work.automation.worker import Worker, can_wake
from agentbox.work.checkout.sandboxed import Checkouts
from agentbox.work.cluster.dispatch import Cluster
from agentbox.work.editing import Editor
from agentbox.work.guide import Guide
from agentbox.work.names import Names
from agentbox.work.notices import TaskNotices
from agentbox.work.operations.beads import Beads
from agentbox.work.operations.board import Board
from agentbox.work.operations.intents import Intents
from agentbox.work.operations.review import ReviewOperations
from agentbox.work.operations.spaces import Spaces
from agentbox.work.operations.tasks import TaskOperations
from agentbox.work.operations.traces import TraceOperations
from agentbox.work.operations.views import Views
from agentbox.work.operations.waiting import Waiting
from agentbox.work.signers import OwnKeys
from agentbox.work.stalls import Stalls
from agentbox.work.store.pending_steps import PendingSteps
from agentbox.work.store.pod_copies import PodRecords
from agentbox.work.store.task_index import TaskIndex
from agentbox.work.store.writer import WorkLog
from agentbox.work.sync.artifact_transfer import Transfer
from agentbox.work.sync.catch_up import CatchUp
from agentbox.work.sync.receive import Receiver
from agentbox.work.sync.send import Sender
from agentbox.work.workers import Workers


class Work:
    def __init__(
        self,
        core: Core,
        pods: Pods,
        governance: Governance,
        mesh: Mesh,
        mandates: Mandates,
        payouts: Payouts,
        agents: Agents,
        documents: Documents,
    ) -> None:
        keys = OwnKeys(core)
        access = Access(core, keys)
        log = WorkLog(core, keys)
        common = core, mesh.peers, keys, access, Names(core, mesh.peers, keys, access), log

        artifacts = Artifacts(*common, Pieces(core))
        self.sender = sender = Sender(*common, mesh.mailer)
        catch_up = CatchUp(*common, sender)
        transfer = Transfer(*common, sender, artifacts, pods, mandates)
        receiver = Receiver(*common, sender, transfer, catch_up)
        spaces = Spaces(*common, sender)
        checks = Checks(core)
        workers = Workers(*common, lambda name: agents.registry.runtimes.settings[name])
        actions = Actions(*common, spaces, checks, workers)
        stalls = Stalls(*common, workers)
        guide = Guide(*common, workers, stalls, checks)

        steps = PendingSteps(*common, partial(can_wake, core, agents.registry))
        checkouts = Checkouts(core, artifacts)
        cluster = Cluster(core, artifacts)
        baselines = Baselines(*common, checks, checkouts, cluster)
        worker = Worker(*common, actions, artifacts, checkouts, baselines, steps, agents.turns)
        self.worker = worker
        services = Services(*common, actions, workers)
        reviews = Reviews(*common, artifacts)
        acceptance = Acceptance(*common, actions, governance.gate, payouts, reviews)
        notices = TaskNotices(*common, governance.alerts)
        watch = Watch(*common, actions, workers, stalls, notices, catch_up)
        editor = Editor(*common, actions, workers)
        tasks = TaskOperations(
            *common,
            actions,
            artifacts,
            steps,
            sender,
            catch_up,
            editor,
            stalls,
            guide,
            mesh.channels,
        )
        by_move: ByMove = {
            "inherit": Heir(*common, artifacts, checkouts).inherit,
            "bid": worker.bid,
            "rank": services.take,
            "assign": services.take,
            "work": worker.work,
            "verify": Verifier(*common, baselines, artifacts, checkouts, notices).verify,
            "judge": acceptance.judge,
            "pay": acceptance.pay,
            "stamp": services.take,
            "label": services.take,
        }

        log.on_record += [artifacts.note_use, PodRecords(*common).queue]
        log.on_record += [receiver.ask_for_input, acceptance.on_record, watch.on_record]
        log.on_change.append(baselines.on_change)
        index = TaskIndex(*common, [sender.share, steps.update, watch.on_change])
        log.on_change.append(index.update)
        spaces.on_leaving.append(watch.on_leaving_space)
        steps.on_opened.append(notices.on_step_opened)
        steps.on_closed.append(notices.on_step_closed)
        agents.commands.handlers["tasks"] = notices.list_in_chat
        mesh.inbox.handlers["record"] = receiver
        mesh.mailer.sent.on_refused.append(sender.on_mail_refused)
        mesh.peers.on_removal += [spaces.on_peer_removed, catch_up.on_peer_removed]
        core.jobs.on_give_up.append(steps.on_job_given_up)
        core.grants.listeners += [worker.on_grant_changed, watch.on_grant_changed]
        agents.registry.on_configured += [worker.on_agent_changed, watch.on_workers_changed]

        self.beads = Beads(*common, actions)
        self.parts: list[Part] = [
            artifacts,
            SnapshotUploads(core, artifacts),
            transfer,
            catch_up,
            spaces,
            checks,
            cluster,
            baselines,
            tasks,
            Board(*common, tasks, stalls, guide),
            ReviewOperations(*common, artifacts, documents),
            Waiting(*common, stalls),
            watch,
            Views(*common, artifacts, worker),
            Intents(*common, actions, artifacts, checkouts, worker),
            TraceOperations(*common, spaces, artifacts),
            StepHandler(*common, steps, catch_up, by_move),
            acceptance,
            worker,
        ]
