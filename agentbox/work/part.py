"""What every piece of this package works with."""

from dataclasses import dataclass

from agentbox.core.core import Core, Part
from agentbox.mesh.peers import Peers
from agentbox.work.access import Access
from agentbox.work.names import Names
from agentbox.work.signers import OwnKeys
from agentbox.work.store.writer import WorkLog


@dataclass
class WorkPart(Part):
    core: Core
    peers: Peers
    keys: OwnKeys
    access: Access
    names: Names
    log: WorkLog
