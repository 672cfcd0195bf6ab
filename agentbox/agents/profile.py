"""What each agent says about itself on the relay: its profile, its relays and its status panel."""

from typing import Any

from agentbox.api.agents import AgentInfo
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core
from agentbox.governance import acsp
from agentbox.identity.did import pubkey_of
from agentbox.mesh.outbound.publisher import Forward
from agentbox.nostr.event import Event, Tags, after, encode, sign
from agentbox.nostr.kinds import INBOX_RELAYS, PROFILE, RELAY_LIST
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction

PANEL = "agent-status"
_PANEL_DEFINITION = acsp.Definition(
    title="Agent status",
    description="What answers for this agent, and whether it takes messages.",
    schema="status-board",
    layout="card-grid",
    fields=[
        acsp.Field("name", "string", "Agent"),
        acsp.Field("runtime", "string", "Runtime"),
        acsp.Field("status", "enum", "Status"),
    ],
    actions=[],
)


class Profiles:
    def __init__(self, core: Core, relay: Relay) -> None:
        self._core, self._relay = core, relay

    async def announce(self, agent: AgentInfo) -> None:
        def list_publicly(tx: Transaction) -> None:
            for indexer in core.settings.phone.indexers:
                for event in public:
                    core.jobs.put(tx, Forward(event, relay_url(indexer), key))

        core, key = self._core, pubkey_of(agent.did)
        relays = [
            relay_url(url) for url in core.settings.server.public_urls or [core.addresses.local]
        ]
        profile = {"name": agent.name, "about": "An agent in an agentbox.", "bot": True}
        public = [
            await self._state(key, PROFILE, [], profile),
            await self._state(key, RELAY_LIST, [["r", url] for url in relays]),
            await self._state(key, INBOX_RELAYS, [["relay", url] for url in relays]),
        ]
        status = "paused" if agent.paused else "ready"
        state = {"name": agent.name, "runtime": agent.runtime, "status": status}
        await self._state(key, acsp.DEFINITION, [["d", PANEL]], _PANEL_DEFINITION)
        await self._state(key, acsp.STATE, [["d", PANEL]], state)
        if core.settings.phone.indexers:
            await core.db.write(list_publicly)

    async def retire(self, key: str) -> None:
        await self._state(key, acsp.RETIRED, [["d", PANEL]])

    async def _state(self, key: str, kind: int, tags: Tags, content: Any = None) -> Event:
        """Publish a replaceable event, unless the relay has the same."""
        text = "" if content is None else encode(content).decode()
        named = {"#d": [PANEL]} if kind in acsp.KINDS else {}
        rivals = [acsp.DEFINITION, acsp.RETIRED]
        kinds = rivals if kind in rivals else [kind]
        last = await self._relay.query({"authors": [key], "kinds": kinds, "limit": 1, **named})
        if last and (last[0].kind, last[0].tags, last[0].content) == (kind, tags, text):
            return last[0]
        event = sign(self._core.signers.of(key), kind, text, tags, after(last))
        await self._relay.publish(event)
        return event
