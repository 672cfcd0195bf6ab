"""The parts of the mesh, put together."""

from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.mesh.inbound.admit import Arrivals
from agentbox.mesh.inbound.archive import Filing
from agentbox.mesh.inbound.envelopes import EnvelopeHandler, KnowledgeLinks, Moderation, Pings
from agentbox.mesh.inbound.inbox import Inbox
from agentbox.mesh.inbound.peer_limits import Shares
from agentbox.mesh.inbound.tool_calls import Tools
from agentbox.mesh.inbound.unwrap import Reception
from agentbox.mesh.operations import Messaging
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.outbound.peer_channels import Channels
from agentbox.mesh.outbound.pod_drafts import PodOutbox
from agentbox.mesh.outbound.publisher import Publisher
from agentbox.mesh.outbound.routes import Routes
from agentbox.mesh.outbound.sent_store import SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.phone.indexers import Indexers
from agentbox.mesh.phone.pairing import Devices
from agentbox.mesh.relays.connections import Links
from agentbox.nostr.kinds import GIFT_WRAP
from agentbox.relay.server import Relay


class Mesh:
    def __init__(self, core: Core, relay: Relay, pods: Pods) -> None:
        self.inbox = inbox = Inbox(core)
        self.peers = peers = Peers(core)
        filing = Filing(core, pods, peers)
        arrivals = Arrivals(core, peers, inbox, filing)
        self.sent = sent = SentMail(core, peers, arrivals)
        self.mailer = mailer = Mailer(core, sent)

        routes = Routes(relay, links := Links(core, relay, peers))
        channels = Channels(core, peers, arrivals, sent, routes)
        devices = Devices(core, relay, mailer)
        shares = Shares(core, pods, peers)
        reception = Reception(core, peers, devices, arrivals, channels, relay, shares)
        relay.hooks[GIFT_WRAP] = reception.on_wrap
        tools, moderation = Tools(core, peers, mailer), Moderation(core, peers, mailer)
        inbox.handlers |= {
            "tool_invoke": tools,
            "tool_result": EnvelopeHandler(core, peers, mailer),
            "knowledge_link": KnowledgeLinks(core, peers, mailer),
            "moderation": moderation,
            "mesh_ping": Pings(core, peers, mailer),
        }

        self.sending: list[Part] = [
            peers,
            inbox,
            tools,
            moderation,
            Publisher(core, relay),
            sent,
            channels,
            devices,
            Indexers(core, relay),
            Messaging(core, peers, mailer, sent, filing, routes),
            PodOutbox(core, pods, peers, mailer, sent),
        ]
        """These start ahead of the features that send."""
        self.receiving: list[Part] = [links]
        """These start last, since mail calls on every feature."""
