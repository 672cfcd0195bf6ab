"""The parts of the mesh, put together."""

from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.mesh.blossom.download import Downloads
from agentbox.mesh.blossom.sending import FileSender
from agentbox.mesh.blossom.server import BlossomServer
from agentbox.mesh.blossom.store import SharedFiles
from agentbox.mesh.inbound.admit import Admission
from agentbox.mesh.inbound.archive import Archive
from agentbox.mesh.inbound.envelopes import EnvelopeHandler, KnowledgeLinks, Moderation, Pings
from agentbox.mesh.inbound.inbox import Inbox
from agentbox.mesh.inbound.peer_limits import PeerShares
from agentbox.mesh.inbound.tool_calls import ToolCalls
from agentbox.mesh.inbound.unwrap import Unwrapper
from agentbox.mesh.operations import MailOperations
from agentbox.mesh.outbound.last_heard import LastHeard
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.outbound.peer_channels import PeerChannels
from agentbox.mesh.outbound.pod_drafts import DRAFTS, PodDrafts
from agentbox.mesh.outbound.publisher import Publisher
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.phone.chat_log import ChatLog
from agentbox.mesh.phone.inbox_relays import InboxRelays
from agentbox.mesh.phone.old_apps import OldApps
from agentbox.mesh.phone.pairing import Pairings
from agentbox.mesh.relays.connections import RelayConnections
from agentbox.nostr.kinds import GIFT_WRAP, OLD_MESSAGE
from agentbox.relay.server import Relay


class Mesh:
    def __init__(self, core: Core, relay: Relay, pods: Pods) -> None:
        self.inbox = inbox = Inbox(core)
        self.peers = peers = Peers(core)
        peers.load()
        self.archive = archive = Archive(core, pods, peers)
        admission = Admission(core, peers, inbox, archive)
        sent = SentMail(core, peers, admission)
        self.mailer = mailer = Mailer(core, sent, ChatLog(core))
        inboxes = InboxRelays(core, relay)
        publisher = Publisher(core, relay, inboxes)
        drafts = PodDrafts(core, relay, pods, peers, sent)
        connections = RelayConnections(core, relay, peers)
        routes = Routes(relay, connections)
        heard = LastHeard(core.db)
        self.channels = channels = PeerChannels(core, peers, admission, sent, routes, heard)
        self.pairings = pairings = Pairings(core, relay, mailer, inboxes)
        self.shared = shared = SharedFiles(core)
        self.download = Downloads(core, shared, peers).download
        shares = PeerShares(core, pods, peers)
        unwrapper = Unwrapper(core, relay, peers, pairings, admission, channels, shares)
        tool_calls = ToolCalls(core, peers, mailer)
        moderation = Moderation(core, peers, mailer)

        relay.hooks[GIFT_WRAP] = unwrapper.on_wrap
        relay.hooks[OLD_MESSAGE] = OldApps(core, inbox).on_message
        relay.on_guest_inbox_list.append(inboxes.hold)
        inbox.handlers |= {
            "tool_invoke": tool_calls,
            "tool_result": EnvelopeHandler(core, peers, mailer),
            "knowledge_link": KnowledgeLinks(core, peers, mailer),
            "moderation": moderation,
            "mesh_ping": Pings(core, peers, mailer),
        }
        pods.watch(DRAFTS, drafts.on_written)
        core.jobs.on_give_up.append(publisher.on_job_given_up)
        core.grants.listeners += [connections.on_grant, channels.on_grant, inboxes.on_grant]
        peers.listeners += [connections.replan, channels.follow_peers]
        peers.on_removal += [admission.forget_senders, sent.give_up_on, heard.forget]
        archive.on_reply.append(sent.announce)
        admission.on_verdict.append(channels.on_verdict)
        sent.on_queued.append(channels.on_queued)
        connections.on_up.append(channels.on_link_up)

        operations = MailOperations(core, peers, mailer, sent, archive, routes)
        self.sending: list[Part] = [peers, inbox, tool_calls, moderation, publisher, sent]
        """These start ahead of the features that send."""
        self.sending += [channels, pairings, inboxes, operations, drafts]
        self.sending += [
            shared,
            BlossomServer(core, shared),
            FileSender(core, pods, shared, mailer),
        ]
        self.receiving: list[Part] = [connections]
        """These start last, since mail calls on every feature."""
