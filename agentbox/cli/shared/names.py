"""The key that someone means by a name."""

import re
from contextlib import suppress

from agentbox.client import Client
from agentbox.errors import Invalid, NotFound
from agentbox.identity.did import parse_key, pubkey_of

_NAME = re.compile(r"(?!n(?:pub|profile|sec|cryptsec)1)[\w-]{1,32}(/[\w-]{1,32})?")


def named_key(typed: str) -> str:
    """The hex key for an agent's name, a peer's ALIAS or ALIAS/AGENT, or a key in any form."""
    name = typed.strip().lower()
    if not _NAME.fullmatch(name):
        return parse_key(typed)
    from agentbox.api.agents import ListAgents
    from agentbox.api.mesh import ResolveAddress

    with Client.local() as box:
        agents = {agent.name: pubkey_of(agent.did) for agent in box(ListAgents())}
        with suppress(NotFound):
            key = box(ResolveAddress(name))
            if agents.get(name, key) != key:
                raise Invalid(f"{name} is both an agent and a peer. Give the npub that you mean.")
            return key
    raise NotFound(
        f"{name!r} is not a public key, and names no agent or peer. "
        "`agentbox agent list` and `agentbox peer list` show the names."
    )
