"""Which grants a trigger ends with, and when."""

from agentbox.core.sources import current_sources
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Right, Role, Terms


def new_sources(grants: Grants, agent: str, *others: str) -> Terms:
    """For a trigger that the present call or turn makes."""
    inherited = _past_sessions(grants, current_sources.get())
    return tuple(sorted({*inherited, *others, grants.require(agent, Right.ACT).term}))


def _past_sessions(grants: Grants, sources: Terms) -> set[str]:
    """A person's session is only how they signed in, so the grants behind it take its place."""
    found = set()
    for term in sources:
        grant = next(grants.lineage((term,)))
        is_token = grant and grant.role is Role.TOKEN and grants.stand((term,))
        if grant and is_token and grants.allows(grant.key, Right.COMMAND):
            found |= _past_sessions(grants, grant.sources)
        else:
            found.add(term)
    return found


def is_lasting(grants: Grants, sources: Terms) -> bool:
    """Whether it came from nobody but the operator and its agent."""
    return all(
        grant and grant.role in (Role.OPERATOR, Role.AGENT) for grant in grants.lineage(sources)
    )


def expiry(grants: Grants, sources: Terms) -> float | None:
    """When the first of these grants ends, unless it is renewed."""
    lineage = filter(None, grants.lineage(sources))
    return min((grant.expires_at for grant in lineage if grant.expires_at), default=None)
