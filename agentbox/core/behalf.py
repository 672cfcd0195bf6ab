"""On whose behalf a turn or call runs: the operator's, or someone else's.

It follows from the grants that the work came from (`sources.py`). So the answer is the same in a
turn, in its cells, in its programs' calls, and in whatever it stores with its sources for later.
"""

from agentbox.core.sources import current_sources
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Role, Terms

_OPERATORS_ROLES = frozenset({Role.OPERATOR, Role.DEVICE, Role.AGENT, Role.TOKEN})
_UNKNOWN = "unknown"


def for_operator(grants: Grants, sources: Terms | None = None) -> bool:
    """Whether the operator or a paired device set this going, and nobody else had a hand in it.

    With no `sources`, it is about the turn or call under way.
    """
    return not guest(grants, sources)


def guest(grants: Grants, sources: Terms | None = None) -> str:
    """Names whoever else the work is for, by their keys. It is empty for the operator's work."""
    lineage = grants.lineage(current_sources.get() if sources is None else sources)
    keys = {
        grant.key if grant else _UNKNOWN
        for grant in lineage
        if grant is None or grant.role not in _OPERATORS_ROLES
    }
    return " ".join(sorted(keys))
