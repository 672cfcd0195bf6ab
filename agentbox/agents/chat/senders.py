"""Who may wake an agent, and which conversation their message joins."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentbox.agents.turns.request import FilePart, TextPart, TurnRequest
from agentbox.api.files import PendingFile
from agentbox.core.core import Core
from agentbox.core.sources import current_sources
from agentbox.errors import Forbidden
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Right, Role


def agents_open_to(grants: Grants, sender: str) -> dict[str, Grant]:
    """The grants of the agents that a key may talk to, by name. With none, `Forbidden`."""
    may_command = grants.allows(sender, Right.COMMAND)
    found = {
        agent.scope: agent
        for agent in grants.active(Role.AGENT)
        if may_command or grants.in_force(sender, Role.CALLER, agent.scope)
    }
    if not found or grants.holds(sender, Role.BANNED):
        raise Forbidden(
            "This credential may talk to no agent. "
            "Make one that may with `agentbox token create AGENT --chat`."
        )
    return found


def chat_request(
    core: Core, sender: str, agent: str, text: str, files: Sequence[FilePart | PendingFile] = ()
) -> TurnRequest:
    """The turn for a message, or `Forbidden`.

    The operator and their devices share one conversation with each agent, and may give commands.
    A key with only a caller's grant has a conversation of its own, and gives none.
    """
    grants = core.grants
    if (name := core.agent_name(agent)) is None:
        raise Forbidden("that agent has been removed")
    may_command = grants.allows(sender, Right.COMMAND)
    caller = grants.in_force(sender, Role.CALLER, name)
    if caller and not may_command and not grants.holds(sender, Role.BANNED):
        needed = [caller, grants.in_force(sender, Role.MEMBER)]
    else:
        needed = [grants.require(sender, Right.COMMAND)]
    needed.append(grants.in_force(agent, Role.AGENT, name))
    sources = {*current_sources.get(), *(grant.term for grant in needed if grant)}
    return TurnRequest(
        agent=agent,
        sender=sender,
        sources=tuple(sorted(sources)),
        content=(TextPart(text, by_operator=may_command), *files),
        conversation=core.operator if may_command else sender,
        may_command=may_command,
        goes_stale=may_command,  # Only they can confirm it with /retry.
    )


def single_turn_request(
    core: Core, sender: str, agent: str, text: str, files: Sequence[FilePart] = ()
) -> TurnRequest:
    """The same, in a conversation of its own, and with no commands."""
    return replace(
        chat_request(core, sender, agent, text, files), conversation=None, may_command=False
    )
