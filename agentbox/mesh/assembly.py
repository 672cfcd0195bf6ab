"""The parts of the mesh, put together."""

from agentbox.mesh.arrivals import Arrivals
from agentbox.mesh.channels import Channels
from agentbox.mesh.devices import Devices
from agentbox.mesh.filing import Filing
from agentbox.mesh.handlers import EnvelopeHandler, KnowledgeLinks, Moderation, Pings
from agentbox.mesh.inbox import Inbox
from agentbox.mesh.indexers import Indexers
from agentbox.mesh.links import Links
from agentbox.mesh.messaging import Messaging
from agentbox.mesh.outbox import Outbox
from agentbox.mesh.peers import Peers
from agentbox.mesh.pod_outbox import PodOutbox
from agentbox.mesh.post import Post
from agentbox.mesh.reception import Reception
from agentbox.mesh.routes import Routes
from agentbox.mesh.sent import SentMail
from agentbox.mesh.shares import Shares
from agentbox.mesh.tools import Tools
from agentbox.nostr.kinds import GIFT_WRAP
from agentbox.relay.server import Relay
from agentbox.runtime.core import Core, Part
from agentbox.runtime.slots.pods import Pods


class Mesh:
    def __init__(self, core: Core, relay: Relay, pods: Pods) -> None:
        self.inbox, self.outbox = inbox, outbox = Inbox(core.db), Outbox(core.db, core.hold)
        self.peers = peers = Peers(core)
        filing = Filing(core, pods, peers, outbox)
        arrivals = Arrivals(core, peers, inbox, filing)
        self.sent = sent = SentMail(core, peers, arrivals)
        self.post = post = Post(core, relay, outbox, sent)

        routes = Routes(relay, links := Links(core, relay, peers))
        channels = Channels(core, peers, arrivals, sent, routes)
        devices = Devices(core, relay, post)
        shares = Shares(core, pods, peers)
        reception = Reception(core, peers, devices, arrivals, channels, relay, shares)
        relay.hooks[GIFT_WRAP] = reception.on_wrap
        inbox.handlers |= {
            "tool_invoke": Tools(core, peers, post, inbox),
            "tool_result": EnvelopeHandler(core, peers, post),
            "knowledge_link": KnowledgeLinks(core, peers, post),
            "moderation": Moderation(core, peers, post),
            "mesh_ping": Pings(core, peers, post),
        }

        self.sending: list[Part] = [
            outbox,
            sent,
            channels,
            devices,
            Indexers(core, relay),
            Messaging(core, peers, post, sent, filing, routes),
            PodOutbox(core, pods, peers, post, sent),
        ]
        """These start ahead of the features that send."""
        self.receiving: list[Part] = [inbox, links]
        """These start last, since mail calls on every feature."""
