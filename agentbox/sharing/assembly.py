"""The checks on what a turn shares, put together."""

from agentbox.agents.tools.asking import Asking
from agentbox.core.core import Core
from agentbox.core.slots.pods import Pods
from agentbox.mesh.assembly import Mesh
from agentbox.mesh.peer_pods import PeerPods
from agentbox.payments.buying.spending import Spending
from agentbox.pod.server import PodServer
from agentbox.sharing.operations import OperationGuard
from agentbox.sharing.peer_pods import PeerPodGuard
from agentbox.sharing.pod_rule import PodRule
from agentbox.sharing.pods import AskingPods
from agentbox.sharing.previews import Previews
from agentbox.web.permission import Permissions
from agentbox.work.assembly import Work


def guard_sharing(
    core: Core,
    pods: Pods,
    pod_server: PodServer,
    peer_pods: PeerPods,
    mesh: Mesh,
    asking: Asking,
    web: Permissions,
    spending: Spending,
    work: Work,
) -> Pods:
    """Gives the pods for the agents' tools and cells."""
    rule = PodRule(core, pod_server.access, mesh.peers)
    peer_guard = PeerPodGuard(core, peer_pods, web, asking)
    asking_pods = AskingPods(core, pods, pod_server, rule, asking, peer_pods, peer_guard)
    guard = OperationGuard(core, asking, mesh.peers, asking_pods, web, spending, work)

    pod_server.resources.guards.append(rule.check_request)
    core.operations.guards += [guard, peer_guard]
    peer_pods.listeners.append(peer_guard.on_listed)
    mesh.mailer.for_apps.append(Previews(core, web))
    return asking_pods
