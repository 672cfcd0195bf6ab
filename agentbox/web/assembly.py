"""The parts of the web's tools, put together."""

from agentbox.agents.assembly import Agents
from agentbox.core.core import Core, Part
from agentbox.documents.reader import Documents
from agentbox.web.fetch import Fetcher
from agentbox.web.permission import Permissions
from agentbox.web.search import Searcher


class Web:
    def __init__(self, core: Core, agents: Agents, documents: Documents) -> None:
        self.permissions = Permissions(core, agents.registry.runtimes.settings, agents.asking)

        agents.turns.on_submitted.append(self.permissions.on_turn)

        self.parts: list[Part] = [
            Fetcher(core, self.permissions, documents),
            Searcher(core, self.permissions),
        ]
