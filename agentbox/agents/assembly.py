"""The parts of the agents' feature, put together."""

from collections import defaultdict
from collections.abc import Callable

from agentbox.agents.chat.commands import Commands
from agentbox.agents.chat.deletions import Deletions
from agentbox.agents.chat.loop_guard import LoopGuard
from agentbox.agents.chat.mail import ChatMail
from agentbox.agents.chat.reactions import Reactions
from agentbox.agents.conversations.catalogue import Catalogue
from agentbox.agents.conversations.erasure import Erasure
from agentbox.agents.conversations.expiry import ConversationExpiry
from agentbox.agents.conversations.history import History
from agentbox.agents.conversations.store import Conversations
from agentbox.agents.files.incoming import Incoming
from agentbox.agents.files.outgoing import Outgoing, ScreenArchive
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.files.turn_files import TurnFiles
from agentbox.agents.files.viewer import Viewer
from agentbox.agents.files.voice import Voice
from agentbox.agents.gateway.chatgpt import ChatGptSignIn
from agentbox.agents.gateway.server import Gateway
from agentbox.agents.mcp.adding import PastedServers
from agentbox.agents.mcp.operations import McpOperations
from agentbox.agents.mcp.pool import McpServers
from agentbox.agents.network.proxy import Proxy
from agentbox.agents.network.running import RunningPrograms
from agentbox.agents.profile import Profiles
from agentbox.agents.registry import Registry
from agentbox.agents.runtimes.base import Orchestrator
from agentbox.agents.runtimes.pool import Runtimes
from agentbox.agents.setup.operations import AgentSetup
from agentbox.agents.skills.library import SkillLibrary
from agentbox.agents.skills.uploads import SkillUploads
from agentbox.agents.tools.asking import Asking
from agentbox.agents.tools.search import ToolSearch
from agentbox.agents.turns.delivery import Delivery
from agentbox.agents.turns.handler import TurnHandler
from agentbox.agents.turns.operations import TurnOperations
from agentbox.agents.turns.runtime_call import AddContext, RuntimeCalls
from agentbox.agents.turns.sending import Sending
from agentbox.agents.turns.service import Turns
from agentbox.agents.usage.meter import Meter
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.governance.assembly import Governance
from agentbox.mesh.assembly import Mesh
from agentbox.mesh.protocol.message import DELETED, REACTED
from agentbox.nostr.kinds import DELETION
from agentbox.pod.access.mandates import Mandates
from agentbox.relay.server import Relay


class Agents:
    def __init__(
        self,
        core: Core,
        pods: Pods,
        mandates: Mandates,
        relay: Relay,
        mesh: Mesh,
        governance: Governance,
        choose_orchestrator: Callable[[Orchestrator], Orchestrator],
        add_context: AddContext,
        screen_archive: ScreenArchive,
    ) -> None:
        """`choose_orchestrator` is given the local one, and gives the one to use."""
        settings = defaultdict(AgentSettings, core.settings.agents)
        self.meter = Meter(core, governance.alerts, settings)
        conversations = Conversations(core, pods)
        programs = RunningPrograms(core)
        skills = SkillLibrary(core)
        self.files = files = ChatFiles(core, pods)
        viewer, outgoing = Viewer(core, files), Outgoing(core, files, screen_archive)
        runtimes = Runtimes(core, settings, self.meter, conversations, programs, skills, viewer)
        self.orchestrator = orchestrator = choose_orchestrator(runtimes)
        self.registry = Registry(core, pods, mandates, runtimes, Profiles(core, relay))

        delivery = Delivery(core, mesh.mailer)
        self.turns = Turns(core, orchestrator, delivery)
        self.asking = Asking(core, governance.gate, self.turns)
        self.expiry = expiry = ConversationExpiry(core, runtimes, conversations)
        self.commands = Commands(core, pods, self.registry, self.turns, governance.gate, self.meter)
        turn_files = TurnFiles(core, files, outgoing, Voice(core, files), self.meter, delivery)
        calls = RuntimeCalls(
            core, runtimes, orchestrator, governance.gate, delivery, add_context, turn_files
        )
        servers = McpServers(core, settings, runtimes.logs, programs, self.asking)
        incoming = Incoming(files, mesh.download)

        self.commands.handlers["usage"] = self.meter.list_in_chat
        guard, log = LoopGuard(core, governance.alerts), mesh.mailer.log
        self.erasure = erasure = Erasure(core, relay, conversations, runtimes, files)
        deletions = Deletions(core, mesh.inbox, log, guard, self.turns, erasure, mesh.shared)
        mesh.inbox.handlers["chat"] = ChatMail(core, self.turns, guard, log)
        mesh.inbox.handlers[REACTED] = Reactions(core, mesh.mailer, governance.gate, guard)
        mesh.inbox.handlers[DELETED] = deletions
        relay.hooks[DELETION] = deletions.on_open_deletion
        self.registry.on_configured.append(servers.stop_outdated)
        core.on_plots.append(outgoing.on_plots)
        core.message_at_work = outgoing.message_at_work
        sending = Sending(core, self.turns, files)
        core.on_erasure.append(sending.erase_steps)
        core.jobs.on_give_up.append(self.turns.on_job_given_up)
        core.jobs.on_failure.append(self.turns.on_job_failed)
        self.parts: list[Part] = [
            self.meter,
            Proxy(core, programs),
            Gateway(core, programs, self.meter, ChatGptSignIn(core)),
            servers,
            McpOperations(core, servers),
            PastedServers(core),
            skills,
            SkillUploads(core),
            ToolSearch(core, servers, skills),
            viewer,
            outgoing,
            runtimes,
            self.registry,
            AgentSetup(core, self.registry, runtimes, self.meter),
            conversations,
            expiry,
            deletions,
            self.asking,
            self.turns,
            TurnHandler(core, self.turns, conversations, expiry, self.commands, calls, incoming),
            TurnOperations(core, self.turns, files),
            sending,
            History(core, Catalogue(core, pods), conversations, self.turns),
        ]
