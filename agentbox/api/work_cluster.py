"""The Ray cluster on which a box runs its checks."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right


class ClusterNode(Struct):
    id: str
    host: str
    cpus: float
    memory_mb: int
    sandbox: str = ""
    problem: Annotated[str, Meta(description="Why it can run no check, and the cure.")] = ""
    cannot_run: Annotated[
        dict[str, str], Meta(description="The same, for each check that it lacks something for.")
    ] = {}


class ClusterInfo(Struct):
    address: Annotated[str | None, Meta(description="With none, checks run on the box.")]
    nodes: Annotated[list[ClusterNode], Meta(description="Those with CPUs, in order of id.")] = []
    more: Annotated[int, Meta(description="How many nodes follow these.")] = 0


class GetCluster(Operation[ClusterInfo]):
    """Ask each node of the Ray cluster whether it can run this box's checks."""

    route = Route("GET", "/v1/work/cluster", Right.OPERATE)
    after: Annotated[str, Meta(description="The id of the last node that you have seen.")] = ""
    limit: Annotated[int, Meta(ge=1, le=256, description="Of nodes.")] = 64
