"""The settings in agentbox.toml. `timing.py` says when a change to each applies."""

from msgspec import field

from agentbox.config.adapters import AdapterSettings
from agentbox.config.agents import AGENT_NAME, AGENT_NAME_RULE, AgentSettings
from agentbox.config.blossom import BlossomSettings
from agentbox.config.disk import DiskSettings
from agentbox.config.federation import FederationSettings
from agentbox.config.harness import HarnessSettings, LinkedDataSettings, PrivacyFilterSettings
from agentbox.config.host import HostSettings
from agentbox.config.operator import OperatorSettings
from agentbox.config.payments import PaymentSettings
from agentbox.config.phone import PhoneSettings
from agentbox.config.pod import PodSettings
from agentbox.config.ray import RaySettings
from agentbox.config.relay import RelaySettings
from agentbox.config.section import BadSetting, Section
from agentbox.config.server import ServerSettings
from agentbox.config.voice import VoiceSettings
from agentbox.config.web import WebSettings
from agentbox.config.work import WorkSettings


class Settings(Section, frozen=True):
    operator: OperatorSettings = field(default_factory=OperatorSettings)
    server: ServerSettings = field(default_factory=ServerSettings)
    relay: RelaySettings = field(default_factory=RelaySettings)
    pod: PodSettings = field(default_factory=PodSettings)
    federation: FederationSettings = field(default_factory=FederationSettings)
    adapters: AdapterSettings = field(default_factory=AdapterSettings)
    phone: PhoneSettings = field(default_factory=PhoneSettings)
    blossom: BlossomSettings = field(default_factory=BlossomSettings)
    voice: VoiceSettings = field(default_factory=VoiceSettings)
    payments: PaymentSettings = field(default_factory=PaymentSettings)
    harness: HarnessSettings = field(default_factory=HarnessSettings)
    privacy_filter: PrivacyFilterSettings = field(default_factory=PrivacyFilterSettings)
    linked_data: LinkedDataSettings = field(default_factory=LinkedDataSettings)
    host: HostSettings = field(default_factory=HostSettings)
    work: WorkSettings = field(default_factory=WorkSettings)
    ray: RaySettings = field(default_factory=RaySettings)
    web: WebSettings = field(default_factory=WebSettings)
    disk: DiskSettings = field(default_factory=DiskSettings)
    agents: dict[str, AgentSettings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (external := self.adapters.external) and self.federation.mode != "client":
            problem = 'can be "external" only once federation.mode is "client"'
            raise BadSetting(f"adapters.{external[0]}", problem)
        for name in self.agents:
            if not AGENT_NAME.fullmatch(name):
                raise BadSetting(f"agents.{name}", f"is no agent name; use {AGENT_NAME_RULE}")
