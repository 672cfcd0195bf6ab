"""The parts of governance, put together."""

from agentbox.core.core import Core, Part
from agentbox.governance import acsp
from agentbox.governance.alert_causes import AlertCauses
from agentbox.governance.alerts import Alerts
from agentbox.governance.gate import Gate
from agentbox.governance.operations import GovernanceOperations
from agentbox.mesh.assembly import Mesh
from agentbox.relay.server import Relay


class Governance:
    def __init__(self, core: Core, relay: Relay, mesh: Mesh) -> None:
        self.gate = Gate(core)
        self.alerts = Alerts(core, mesh.mailer)
        causes = AlertCauses(core, self.alerts, mesh.peers)
        operations = GovernanceOperations(core, self.gate, relay, mesh.inbox)

        self.gate.listeners.append(causes.on_approval)
        mesh.archive.on_mail.append(causes.on_mail)
        core.jobs.on_give_up.append(causes.on_job_given_up)
        core.grants.listeners.append(self.gate.on_grant_changed)
        relay.hooks[acsp.REQUEST] = operations.on_request
        relay.hooks[acsp.RESPONSE] = operations.on_response
        self.parts: list[Part] = [self.gate, self.alerts, operations]
