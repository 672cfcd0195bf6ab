"""The Ray cluster that runs the checks, in words."""

from agentbox.api.work_cluster import ClusterInfo, ClusterNode, GetCluster
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.terminal import paragraphs, table

commands = Group()

NO_CLUSTER = "checks run on the box, since ray.address named no cluster when it started"
NO_NODE = "No node of the cluster has a CPU. Add one with `ray start --address HEAD:6379`."


@commands.calls("cluster", GetCluster, "--after --limit")
def cluster(found: ClusterInfo) -> str:
    """Show the Ray cluster's nodes, and whether each can run the checks."""
    if found.address is None:
        return f"{NO_CLUSTER.capitalize()}."
    rows = [
        (node.id[:8], node.host, f"{node.cpus:g} CPUs", f"{node.memory_mb} MB", _state(node))
        for node in found.nodes
    ]
    more = f"{found.more} more follow. Add --after {found.nodes[-1].id}" if found.more else ""
    return paragraphs(
        table(rows, ["NODE", "HOST", "CPUS", "MEMORY", "STATE"]), "\n".join(faults_of(found)), more
    )


def is_usable(found: ClusterInfo) -> bool:
    """Whether each check has a node that can run it."""
    lacks = [set(node.cannot_run) for node in found.nodes if not node.problem]
    return bool(lacks) and not set.intersection(*lacks)


def faults_of(found: ClusterInfo) -> list[str]:
    lines = [] if found.nodes else [NO_NODE]
    for node in found.nodes:
        name = f"{node.host} ({node.id[:8]})"
        if node.problem:
            lines.append(f"{name}: {node.problem}")
        lines += [f"{name}, for {check}: {why}" for check, why in node.cannot_run.items()]
    return lines


def _state(node: ClusterNode) -> str:
    if node.problem:
        return "runs no check"
    return f"cannot run {', '.join(node.cannot_run)}" if node.cannot_run else "ready"
