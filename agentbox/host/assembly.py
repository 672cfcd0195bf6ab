"""The parts of the host link, put together."""

from agentbox.agents.turns.service import Turns
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.host.actions import salt_of
from agentbox.host.bc20 import Bridge
from agentbox.host.events import AgentEvents
from agentbox.host.forum import Forum
from agentbox.host.link import HostLink
from agentbox.host.memory_flash import FlashingMemory
from agentbox.host.prompts import LinksByMail, Prompts
from agentbox.host.session import Session
from agentbox.identity.did import parse_key
from agentbox.mesh.inbound.inbox import Inbox


class Host:
    def __init__(self, core: Core, inbox: Inbox, turns: Turns, memory: Memory) -> None:
        settings = core.settings.host
        salt = salt_of(core)
        self.session = Session(core, settings.url)
        self.bridge = Bridge(core.db.reader, core.metrics)
        prompts = Prompts(core, turns, self.bridge)
        link = HostLink(core, self.session, self.bridge, prompts, salt)
        events = AgentEvents(core, link, salt)
        self.parts: list[Part] = [self.bridge, prompts, Forum(core), link, events]
        self.memory = memory
        """The slot as agents use it."""
        if settings.url and settings.memory_flash:
            self.memory = flashing = FlashingMemory(core, self.session, memory)
            self.parts.append(flashing)
        if settings.url and settings.key:
            links = LinksByMail(core, prompts, inbox.handlers["knowledge_link"])
            inbox.sender_handlers["knowledge_link", parse_key(settings.key)] = links
