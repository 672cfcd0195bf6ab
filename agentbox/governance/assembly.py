"""The parts of governance, put together."""

from agentbox.core.core import Core, Part
from agentbox.governance import acsp
from agentbox.governance.alerts import Alerts
from agentbox.governance.gate import Gate
from agentbox.governance.operations import GovernanceOperations
from agentbox.mesh.assembly import Mesh
from agentbox.relay.server import Relay


class Governance:
    def __init__(self, core: Core, relay: Relay, mesh: Mesh) -> None:
        self.gate = Gate(core)
        self.alerts = Alerts(core, mesh.mailer)
        operations = GovernanceOperations(core, self.gate, relay, mesh.inbox)

        self.gate.listeners.append(self.alerts.on_approval)
        core.grants.listeners.append(self.gate.on_grant_changed)
        relay.hooks[acsp.REQUEST] = operations.on_request
        relay.hooks[acsp.RESPONSE] = operations.on_response
        self.parts: list[Part] = [self.gate, self.alerts, operations]
