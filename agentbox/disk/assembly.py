"""Every kind of thing that the home holds, put together."""

from functools import partial

from agentbox.agents import kept as agents
from agentbox.agents.files.store import ChatFiles
from agentbox.core.core import Core
from agentbox.core.kept import Kept
from agentbox.disk import own
from agentbox.disk.operations import Disk
from agentbox.governance import kept as governance
from agentbox.harness import kept as harness
from agentbox.mesh import kept as mesh
from agentbox.payments import kept as payments
from agentbox.pod.kept import PODS, PodPruning
from agentbox.pod.store import Store
from agentbox.recall import kept as recall
from agentbox.recall.index import Index
from agentbox.relay import kept as relay
from agentbox.triggers import kept as triggers
from agentbox.work import kept as work


def disk_part(core: Core, store: Store, files: ChatFiles, index: Index) -> Disk:
    disk = Disk(core, partial(_kinds, core, PodPruning(store), files, index))
    core.jobs.on_clock_set_back.append(disk.on_clock_set_back)
    return disk


def _kinds(core: Core, pods: PodPruning, files: ChatFiles, index: Index) -> list[Kept]:
    return [
        *agents.kept(core, files, pods),
        *work.kept(core, pods),
        PODS,
        *harness.kept(core),
        *relay.kept(core),
        *mesh.kept(core),
        *governance.kept(core),
        *payments.kept(),
        *triggers.kept(),
        *recall.kept(index),  # After conversations, whose words it holds.
        *own.kept(core),
    ]
